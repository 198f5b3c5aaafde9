"""Deleting takes data and models. The ledger, the list of what was tried and any final result stay."""

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from lastlook.actions.lookups import find_dataset, find_experiment
from lastlook.errors import ConflictError
from lastlook.protocol.task import ACTIVE
from lastlook.store.columns import now
from lastlook.store.models import (
    Artifact,
    Experiment,
    Final,
    FinalPredictions,
    Fit,
    Job,
    OutsideAnswer,
    Run,
    Segment,
    uses,
)
from lastlook.store.space import delete_and_free
from lastlook.store.workspace import Workspace


def delete_experiment(workspace: Workspace, experiment_id: int) -> None:
    def remove(session: Session) -> None:
        experiment = find_experiment(session, experiment_id)
        tested = [experiment, *session.scalars(select(Experiment).filter_by(cohort_of=experiment_id))]
        ids = [each.id for each in tested]
        if session.scalar(select(Job.id).where(Job.experiment_id.in_(ids), Job.kind == "final")):
            raise ConflictError("The final evaluation is under way. Wait for its result, then delete.")
        for each in tested:
            each.deleted_at = now()
        its_fits = select(Fit.id).join(Fit.run).where(Run.experiment_id == experiment_id)
        under_way = update(Run).where(Run.experiment_id == experiment_id, Run.status.in_(ACTIVE))
        session.execute(under_way.values(status="stopped"))
        session.execute(delete(Job).filter_by(experiment_id=experiment_id))
        session.execute(delete(Artifact).where(Artifact.fit_id.in_(its_fits)))
        session.execute(delete(Segment).where(Segment.fit_id.in_(its_fits)))
        session.execute(delete(FinalPredictions).where(FinalPredictions.experiment_id.in_(ids)))
        its_finals = select(Final.id).where(Final.experiment_id.in_(ids))
        session.execute(delete(OutsideAnswer).where(OutsideAnswer.final_id.in_(its_finals)))

    delete_and_free(workspace, remove)


def delete_dataset(workspace: Workspace, dataset_id: int) -> None:
    def remove(session: Session) -> None:
        dataset = find_dataset(session, dataset_id)
        if user := session.scalar(select(Experiment.name).where(uses(dataset_id)).filter_by(deleted_at=None)):
            raise ConflictError(f"The experiment “{user}” uses this dataset. Delete the experiment first.")
        dataset.deleted_at, dataset.columns, dataset.reading = now(), [], {}

    delete_and_free(workspace, remove)
