"""Nested cross-validation: a search is repeated without each outer fold, and its choice scored on that fold.

Neither early stopping nor the choice sees the outer fold. These fits cannot be chosen and spend no budget.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from statistics import fmean
from threading import Condition
from typing import Any

import numpy as np
from cachetools import LRUCache, cached
from sqlalchemy import Row, select
from sqlalchemy.orm import Session

from lastlook.actions.lookups import find_baseline, find_experiment, find_search
from lastlook.actions.training import blends, launching, runs
from lastlook.errors import ConflictError
from lastlook.families.candidates import Candidate
from lastlook.protocol.folds import constant_score, make_nested
from lastlook.protocol.formatting import joined, show_number
from lastlook.protocol.metrics import METRICS
from lastlook.protocol.task import ACTIVE
from lastlook.schemas.requests import NestedRequest
from lastlook.schemas.responses import NestedView, OuterFold
from lastlook.store.files import Files
from lastlook.store.models import Experiment, Fit, Run, Search
from lastlook.store.progress import overall_status
from lastlook.store.rows import FoldRows, load_fold, load_split, read_development_rows, save_folds
from lastlook.store.workspace import Workspace, plain_storage_errors
from lastlook.tables.design.features import targets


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
            if not any(run.baseline for run in repeated):
                baseline = find_baseline(session, experiment.id)
                launch_again([Candidate(baseline.settings, baseline.seeds, baseline.name)])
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


def view(session: Session, files: Files, search: Search) -> NestedView | None:
    if search.outer_folds is None:
        return None
    query = select(Fit.run_id, Fit.fold, Fit.ending, Fit.score, Fit.held_out_score, Run.status).join(Fit.run)
    fits = session.execute(
        query.where(Run.search_id == search.id, Run.role == "nested").order_by(Fit.id)
    ).all()
    status = overall_status([fit.status for fit in fits])
    experiment = find_experiment(session, search.experiment_id)
    metric = METRICS[experiment.schema.metric]
    # The copies follow their originals in order. A baseline that is no part of the search comes last.
    run_ids, baseline = (
        [run.id for run in _repeated(session, search.id)],
        find_baseline(session, experiment.id),
    )
    originals = dict(zip(dict.fromkeys(fit.run_id for fit in fits), [*run_ids, baseline.id], strict=False))
    entries = _entries(fits, search.outer_folds, originals) if status == "finished" else []
    eligible = [[entry for entry in outer if entry.run_id in run_ids] for outer in entries]
    best = max if metric.higher_is_better else min
    folds = [best(outer, key=lambda entry: entry.inner_score) for outer in eligible] if all(eligible) else []
    score = inner_score = baseline_score = floor = None
    if folds:
        score, inner_score = fmean(f.outer_score for f in folds), fmean(f.inner_score for f in folds)
        baselines = [entry.outer_score for outer in entries for entry in outer if entry.run_id == baseline.id]
        baseline_score = fmean(baselines) if len(baselines) == len(folds) else None
        floor = _floor(files, experiment, session.get_one(Run, fits[0].run_id))
        message = _message(experiment, score, inner_score, baseline_score, floor)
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
        baseline_score=baseline_score,
        floor=floor,
        folds=folds,
        message=message,
    )


def _entries(
    fits: Sequence[Row[*tuple[Any, ...]]], outer_folds: int, originals: dict[int, int]
) -> list[list[OuterFold]]:
    """For each outer fold, the runs that have both scores."""
    inner_folds = (max(fit.fold for fit in fits) + 1) // outer_folds
    groups = defaultdict(list)
    for fit in fits:
        groups[fit.fold // inner_folds, originals[fit.run_id]].append(fit)
    entries: list[list[OuterFold]] = [[] for _ in range(outer_folds)]
    for (outer, run_id), group in groups.items():
        if all(fit.score is not None and fit.held_out_score is not None for fit in group):
            inner, held_out = fmean(fit.score for fit in group), fmean(fit.held_out_score for fit in group)
            entries[outer].append(OuterFold(run_id=run_id, inner_score=inner, outer_score=held_out))
    return entries


@cached(LRUCache(256), key=lambda files, experiment, run: run.folds_file, condition=Condition())
def _floor(files: Files, experiment: Experiment, run: Run) -> float | None:
    schema = experiment.schema
    numbers, frame = read_development_rows(files, experiment, [schema.target])
    y, folds = (
        targets(frame, schema),
        (load_fold(files, run.folds_file, fit.fold) for fit in run.fits_of("first")),
    )
    return constant_score(
        schema,
        [[y[np.searchsorted(numbers, rows)] for rows in (fold.train, fold.held_out)] for fold in folds],
    )


def _message(
    experiment: Experiment, score: float, inner: float, baseline: float | None, floor: float | None
) -> str:
    metric = METRICS[experiment.schema.metric]
    rivals = {
        name: value
        for name, value in {"the baseline": baseline, "a constant guess": floor}.items()
        if value is not None
    }
    message = f"On rows that it never saw, this search's choice has {metric.label} {show_number(score, 4)}. "
    if rivals:
        scores = joined(f"{name} has {show_number(value, 4)}" for name, value in rivals.items())
        message += f"On the same rows, {scores}. "
    message += f"On the rows that chose it, it seemed to have {show_number(inner, 4)}. "
    if experiment.schema.split.in_order:
        message += "The first outer folds train on few rows, so compare these figures with each other only. "
    unbeaten = [
        name for name, value in rivals.items() if abs(value - metric.perfect) <= abs(score - metric.perfect)
    ]
    if "a constant guess" in unbeaten:
        return message + "Nothing was learned: look for better features or more rows before you unlock."
    if unbeaten:
        return message + "The search does not improve on the baseline, so prefer the baseline."
    return message + "The search's choice does better, so go on with it." * (baseline is not None)
