"""Gathers an experiment's report. Before the unlock, nothing in it depends on a test row's values."""

import hashlib
from statistics import fmean

import numpy as np
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from lastlook.actions.data import experiments
from lastlook.actions.data.earlier_splits import find_precedents
from lastlook.actions.final import cohorts, exports, unlocking
from lastlook.actions.lookups import find_experiment
from lastlook.actions.training import budgets, comparison, curves, ranking, searches
from lastlook.export.bundle import Source
from lastlook.families.registry import FAMILIES
from lastlook.protocol.metrics import METRICS
from lastlook.protocol.task import Array
from lastlook.report.methods import methods
from lastlook.schemas.report import EarlyExport, RelatedExperiment, Report, ReportData, RunCurves, TriedRun
from lastlook.schemas.responses import Attempt, ExperimentView
from lastlook.schemas.results import FinalView
from lastlook.store.columns import now
from lastlook.store.files import Files
from lastlook.store.identities import identities_of
from lastlook.store.ledger import ledger_of
from lastlook.store.models import ROWS, Experiment, Export, Fit, Run
from lastlook.store.rows import load_split
from lastlook.store.workspace import Workspace

CURVE_RUNS, CURVE_FITS, CURVE_POINTS = 4, 10, 160


def get(workspace: Workspace, experiment_id: int) -> Report:
    # Hashing the table can take seconds, for which no writer should wait.
    with workspace.read() as session:
        source = exports.source(session, workspace.files, find_experiment(session, experiment_id))
    with workspace.snapshot() as frozen:
        return _gather(frozen, experiment_id, source)


def _gather(workspace: Workspace, experiment_id: int, source: Source) -> Report:
    view = experiments.get(workspace, experiment_id)
    result = None if view.test.state == "locked" else unlocking.get(workspace, experiment_id)
    standing = comparison.standing(workspace, experiment_id)
    all_searches = searches.list_all(workspace, experiment_id)
    with workspace.read() as session:
        experiment = find_experiment(session, experiment_id)
        early = select(Export).filter_by(experiment_id=experiment_id, before_unlock=True).order_by(Export.id)
        exported = [EarlyExport.model_validate(export) for export in session.scalars(early)]
        taken = [each.created_at for each in exported if each.format == ROWS]
        runs = _runs(session, experiment_id, ranking.history(workspace, experiment_id))
        sets = load_split(workspace.files, experiment).sets
        devices = select(Fit.device).join(Fit.run).where(Run.experiment_id == experiment_id).distinct()
        baseline = [fit.val_loss[0] for fit in curves.get(workspace, view.baseline_id) if fit.epoch]
        record = ReportData(
            generated_at=now(),
            experiment=view,
            source=source,
            split_sha256=hashlib.sha256(sets.astype(np.int8).tobytes()).hexdigest(),
            related=_related(session, workspace.files, experiment, sets),
            budgets=budgets.get(workspace, experiment_id),
            searches=all_searches,
            runs=runs,
            standing=standing,
            curves=_curves(workspace, view, runs, result),
            baseline_loss=fmean(losses) if (losses := [x for x in baseline if x is not None]) else None,
            exports_before_unlock=[each for each in exported if each.format != ROWS],
            rows_downloaded_at=min(taken, default=None),
            cohorts=cohorts.list_all(workspace, experiment_id),
            final=result,
            withdrawal=unlocking.withdrawal(workspace, experiment_id),
            versions=_versions([*(run.versions for run in runs), result.versions if result else {}]),
            devices=sorted(filter(None, session.scalars(devices))),
        )
    return Report(**dict(record), headline=_headline(view, result), methods=methods(record))


def _headline(experiment: ExperimentView, result: FinalView | None) -> str:
    freshness = experiment.test.message
    if result:
        return f"{result.headline} {freshness}" if result.fresh else result.headline
    warning = "" if experiment.test.fresh else "It is not fresh. "
    return f"The test set is locked, so there is no result yet. {warning}{freshness}"


def _runs(session: Session, experiment_id: int, history: list[Attempt]) -> list[TriedRun]:
    columns = (Run.search_id, Run.settings, Run.seeds, Run.fit_count, Run.spread, Run.note, Run.error)
    query = (
        select(Run.id, (Run.role == "baseline").label("baseline"), Run.created_at, Run.versions, *columns)
        .add_columns(func.min(Fit.best_epoch).label("least"), func.max(Fit.best_epoch).label("greatest"))
        .join(Run.fits)
        .where(Run.experiment_id == experiment_id)
        .group_by(Run.id)
    )
    details = {
        row.id: row._asdict() | {"kept_epochs": [row.least, row.greatest] if row.least else []}
        for row in session.execute(query)
    }
    return [TriedRun.model_validate(vars(attempt) | details[attempt.run_id]) for attempt in history]


def _related(session: Session, files: Files, experiment: Experiment, sets: Array) -> list[RelatedExperiment]:
    ledger = ledger_of(session, files, experiment)
    identities = identities_of(files, experiment.dataset, experiment.test_dataset)
    found = find_precedents(session, ledger, identities, ledger.sharing(ledger.entries[experiment.id]))
    return [
        RelatedExperiment(
            id=other.id,
            name=other.name,
            target=other.schema.target,
            created_at=other.created_at,
            earlier=other.id < experiment.id,
            deleted=other.deleted_at is not None,
            abandoned=ledger.is_abandoned(each.entry),
            opened=each.entry.opened,
            shared_rows=each.known_rows,
            same_set=int(np.count_nonzero(each.sets == sets)),
            fits_spent=budgets.fits_spent(session, other.id).total(),
        )
        for each in sorted(found, key=lambda each: each.experiment.id)
        for other in [each.experiment]
    ]


def _curves(
    workspace: Workspace, experiment: ExperimentView, runs: list[TriedRun], result: FinalView | None
) -> list[RunCurves]:
    """The plan's runs, then the best of the others. Only some families have epochs to draw."""
    planned = [entrant.run_id for entrant in result.plan.entrants] if result else []
    sign = -1 if METRICS[experiment.metric].higher_is_better else 1
    drawable = [run for run in runs if FAMILIES[run.model].iterative and run.score is not None]
    drawable.sort(key=lambda run: (run.run_id not in planned, run.after_test, sign * (run.score or 0)))
    return [
        RunCurves(run_id=run.run_id, fits=curves.get(workspace, run.run_id, CURVE_POINTS)[:CURVE_FITS])
        for run in drawable[:CURVE_RUNS]
    ]


def _versions(used: list[dict[str, str]]) -> dict[str, list[str]]:
    """A package has several if it was upgraded during the experiment."""
    versions: dict[str, list[str]] = {}
    for package, version in dict.fromkeys(pair for each in used for pair in each.items()):
        versions.setdefault(package, []).append(version)
    return versions
