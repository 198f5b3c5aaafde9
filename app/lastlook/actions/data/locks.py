"""The state and freshness of each experiment's test set, wherever experiments are listed."""

from sqlalchemy import func, select
from sqlalchemy.orm import Session, joinedload

from lastlook.actions.final import unlocking
from lastlook.actions.lookups import IS_VISIBLE, find_final, lock_state
from lastlook.actions.training.budgets import fits_spent
from lastlook.protocol.metrics import METRICS
from lastlook.schemas.responses import ExperimentName, ExperimentSummary, LockView
from lastlook.schemas.results import LedgerEntry
from lastlook.store.ledger import Ledger
from lastlook.store.models import IS_STANDING, Dataset, Experiment, Final, Run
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


def list_experiments(workspace: Workspace) -> list[ExperimentSummary]:
    """From bare columns, since there may be thousands."""
    its_runs = (Run.experiment_id == Experiment.id, IS_VISIBLE)
    runs = select(func.count()).where(*its_runs).scalar_subquery().label("runs")
    lowest, highest = (
        select(end(Run.score)).where(*its_runs, ~Run.archived).scalar_subquery()
        for end in (func.min, func.max)
    )
    schema = [
        func.json_extract(Experiment.schema, f"$.{name}").label(name) for name in ("target", "task", "metric")
    ]
    query = (
        select(Experiment.id, Experiment.name, Experiment.dataset_id, Experiment.created_at, *schema, runs)
        .add_columns(Dataset.name.label("dataset_name"), Dataset.lineage, Final.stage, Final.freshness)
        .add_columns(lowest.label("lowest"), highest.label("highest"))
        .join(Experiment.dataset)
        .outerjoin(Final, (Final.experiment_id == Experiment.id) & IS_STANDING)
        .where(Experiment.deleted_at.is_(None), Experiment.cohort_of.is_(None))
        .order_by(Experiment.id.desc())
    )
    with workspace.read() as session:
        found, ledgers = session.execute(query).all(), Ledger.all(session, workspace.files)
        return [
            ExperimentSummary(
                **row._asdict(),
                best_score=row.highest if METRICS[row.metric].higher_is_better else row.lowest,
                state=lock_state(row.stage),
                fresh=row.freshness.fresh if row.stage else ledgers[row.lineage].is_fresh(row.id),
            )
            for row in found
        ]


def ledger_entries(workspace: Workspace) -> list[LedgerEntry]:
    with workspace.read() as session:
        found = session.scalars(_WITH_DATASETS.order_by(Experiment.id)).all()
        ledgers = Ledger.all(session, workspace.files)
        return [_entry(session, ledgers[experiment.dataset.lineage], experiment) for experiment in found]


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
