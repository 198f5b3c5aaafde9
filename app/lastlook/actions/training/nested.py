"""Nested cross-validation: a search is repeated without each outer fold, and its choice scored on that fold.

Neither early stopping nor the choice sees the outer fold. These fits cannot be chosen and spend no budget.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from statistics import fmean
from typing import Any

from sqlalchemy import Row, select
from sqlalchemy.orm import Session

from lastlook.actions.lookups import find_experiment, find_search
from lastlook.actions.training import blends, launching, runs
from lastlook.errors import ConflictError
from lastlook.families.candidates import Candidate
from lastlook.protocol.folds import make_nested
from lastlook.protocol.formatting import show_number
from lastlook.protocol.metrics import METRICS
from lastlook.protocol.task import ACTIVE
from lastlook.schemas.requests import NestedRequest
from lastlook.schemas.responses import NestedView, OuterFold
from lastlook.store.models import Experiment, Fit, Run, Search
from lastlook.store.progress import overall_status
from lastlook.store.rows import FoldRows, load_split, save_folds
from lastlook.store.workspace import Workspace, plain_storage_errors


def launch(workspace: Workspace, search_id: int, request: NestedRequest) -> None:
    """A search gets one estimate. Asking again resumes it, if it was stopped."""
    with workspace.read() as session:
        search = find_search(session, search_id)
        experiment = find_experiment(session, search.experiment_id)
    folds = None if search.outer_folds else _make_folds(workspace, experiment, request.outer_folds)
    with workspace.write() as session:
        search = find_search(session, search_id)
        members = session.scalars(select(Run).filter_by(search_id=search_id).order_by(Run.id)).all()
        if search.outer_folds is None:
            search.outer_folds = request.outer_folds
            launch_again = partial(
                launching.launch,
                session,
                workspace,
                experiment,
                role="nested",
                search_id=search_id,
                folds=folds,
            )
            repeated = _repeated(session, search_id)
            trained = [run for run in repeated if not run.member_ids]
            copies = launch_again([Candidate(run.settings, run.seeds, run.name) for run in trained])
            for blend in repeated[len(trained) :]:
                launch_again([blends.candidate((run.id for run in copies), blend.name)])
        elif stopped := [run for run in members if run.role == "nested" and run.status == "stopped"]:
            runs.resume_runs(session, workspace, experiment, stopped)
        else:
            raise ConflictError("This search has its nested estimate already. Read it from the search.")


def _repeated(session: Session, search_id: int) -> Sequence[Run]:
    """The search's runs, with the earlier ones that its blend takes. The blend comes last."""
    own = session.scalars(select(Run).filter_by(search_id=search_id, role="candidate")).all()
    ids = {id for run in own for id in (run.id, *run.member_ids)}
    return session.scalars(select(Run).where(Run.id.in_(ids)).order_by(Run.id)).all()


def _make_folds(workspace: Workspace, experiment: Experiment, outer_folds: int) -> launching.Folds:
    split = load_split(workspace.files, experiment)
    nests = make_nested(experiment.schema, split.sets, split.units, split.strata, outer_folds)
    folds = [FoldRows(fold.train, fold.validation, held_out) for held_out, inner in nests for fold in inner]
    with plain_storage_errors():
        return launching.Folds(save_folds(workspace.files, folds), len(folds))


def view(session: Session, search: Search) -> NestedView | None:
    if search.outer_folds is None:
        return None
    run_ids = [run.id for run in _repeated(session, search.id)]
    query = select(Fit.run_id, Fit.fold, Fit.ending, Fit.score, Fit.held_out_score, Run.status).join(Fit.run)
    fits = session.execute(
        query.where(Run.search_id == search.id, Run.role == "nested").order_by(Fit.id)
    ).all()
    status = overall_status([fit.status for fit in fits])
    experiment = find_experiment(session, search.experiment_id)
    metric = METRICS[experiment.schema.metric]
    folds = (
        _choices(fits, search.outer_folds, run_ids, metric.higher_is_better) if status == "finished" else []
    )
    score = inner_score = None
    if folds:
        score, inner_score = fmean(f.outer_score for f in folds), fmean(f.inner_score for f in folds)
        floor = (
            "" if experiment.floor is None else f" A constant guess scores {show_number(experiment.floor)}."
        )
        message = (
            f"On rows that it never saw, this search's choice has {metric.label} {show_number(score, 4)}. "
            f"On the rows that chose it, it seemed to have {show_number(inner_score, 4)}.{floor}"
        )
    elif status in ACTIVE:
        message = "The search is being repeated inside each outer fold."
    elif status == "stopped":
        message = "Stopped before the end. Start it again to resume."
    else:
        status, message = (
            "failed",
            "In at least one outer fold no run could be scored, so there is no estimate.",
        )
    return NestedView(
        status=status,
        outer_folds=search.outer_folds,
        fits=len(fits),
        fits_done=sum(fit.ending is not None for fit in fits),
        score=score,
        inner_score=inner_score,
        folds=folds,
        message=message,
    )


def _choices(
    fits: Sequence[Row[*tuple[Any, ...]]], outer_folds: int, run_ids: Sequence[int], higher_is_better: bool
) -> list[OuterFold]:
    """Each outer fold's best run by inner score, or nothing if some outer fold has none."""
    originals = dict(zip(dict.fromkeys(fit.run_id for fit in fits), run_ids, strict=True))
    inner_folds = (max(fit.fold for fit in fits) + 1) // outer_folds
    groups = defaultdict(list)
    for fit in fits:
        groups[fit.fold // inner_folds, originals[fit.run_id]].append(fit)
    entries = defaultdict(list)
    for (outer, run_id), group in groups.items():
        if all(fit.score is not None and fit.held_out_score is not None for fit in group):
            inner, held_out = fmean(fit.score for fit in group), fmean(fit.held_out_score for fit in group)
            entries[outer].append(OuterFold(run_id=run_id, inner_score=inner, outer_score=held_out))
    if len(entries) < outer_folds:
        return []
    best = max if higher_is_better else min
    return [best(entries[outer], key=lambda entry: entry.inner_score) for outer in range(outer_folds)]
