"""The state and freshness of each experiment's test set, wherever experiments are listed."""

from collections.abc import Callable
from functools import cache, partial

from sqlalchemy import func, select
from sqlalchemy.orm import Session, joinedload

from lastlook.actions.final import unlocking
from lastlook.actions.lookups import IS_VISIBLE, find_final, lock_state
from lastlook.actions.training.budgets import fits_spent
from lastlook.actions.training.ranking import best_first, visible_runs
from lastlook.schemas.responses import ExperimentName, ExperimentSummary, LockView
from lastlook.schemas.results import LedgerEntry
from lastlook.store.ledger import Ledger
from lastlook.store.models import Experiment, Run
from lastlook.store.workspace import Workspace

_WITH_DATASETS = select(Experiment).options(joinedload(Experiment.dataset))


def lock_view(session: Session, ledger: Ledger, experiment_id: int) -> LockView:
    """What others do with the rows after the unlock cannot touch the result, so freshness ends there."""
    entry = ledger.entries[experiment_id]
    final = find_final(session, experiment_id) if entry.opened else None
    freshness = final.freshness if final else ledger.freshness(experiment_id)
    successor = ledger.replacements.get(entry)
    return LockView(
        **freshness.model_dump(),
        state=lock_state(final.stage if final else None),
        fresh=freshness.fresh,
        message=freshness.describe(),
        replaced_by=ExperimentName.model_validate(successor) if successor else None,
    )


def _ledgers(session: Session, workspace: Workspace) -> Callable[[int], Ledger]:
    return cache(partial(Ledger, session, workspace.files))


def list_experiments(workspace: Workspace) -> list[ExperimentSummary]:
    runs = select(func.count()).where(Run.experiment_id == Experiment.id, IS_VISIBLE).scalar_subquery()
    query = (
        _WITH_DATASETS.filter_by(deleted_at=None, cohort_of=None)
        .add_columns(runs)
        .order_by(Experiment.id.desc())
    )
    with workspace.read() as session:
        found, ledger = session.execute(query).all(), _ledgers(session, workspace)
        return [
            ExperimentSummary(
                id=experiment.id,
                name=experiment.name,
                dataset_id=experiment.dataset_id,
                dataset_name=experiment.dataset.name,
                target=experiment.schema.target,
                task=experiment.schema.task,
                created_at=experiment.created_at,
                runs=run_count,
                metric=experiment.schema.metric,
                best_score=session.scalar(
                    visible_runs(experiment.id)
                    .filter_by(archived=False)
                    .with_only_columns(Run.score)
                    .order_by(best_first(experiment))
                    .limit(1)
                ),
                state=(lock := lock_view(session, ledger(experiment.dataset.lineage), experiment.id)).state,
                fresh=lock.fresh,
            )
            for experiment, run_count in found
        ]


def ledger_entries(workspace: Workspace) -> list[LedgerEntry]:
    with workspace.read() as session:
        found, ledger = (
            session.scalars(_WITH_DATASETS.order_by(Experiment.id)).all(),
            _ledgers(session, workspace),
        )
        return [_entry(session, ledger(experiment.dataset.lineage), experiment) for experiment in found]


def _entry(session: Session, ledger: Ledger, experiment: Experiment) -> LedgerEntry:
    entry, final = ledger.entries[experiment.id], find_final(session, experiment.id)
    return LedgerEntry(
        experiment_id=experiment.id,
        cohort_of=experiment.cohort_of,
        test_dataset_name=experiment.test_dataset.name if experiment.test_dataset else None,
        name=experiment.name,
        dataset_name=experiment.dataset.name,
        target=experiment.schema.target,
        created_at=experiment.created_at,
        deleted_at=experiment.deleted_at,
        abandoned=ledger.is_abandoned(entry),
        rows=experiment.rows,
        fits_spent=fits_spent(session, experiment.id).total(),
        test=lock_view(session, ledger, experiment.id),
        shares_rows_with=[ExperimentName.model_validate(other) for other in ledger.sharing(entry)],
        final=unlocking.view(session, experiment, final) if final else None,
    )
