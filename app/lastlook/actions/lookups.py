"""Finding things by id, with a plain message when they are not there."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from lastlook.errors import ConflictError, NotFoundError
from lastlook.families.family import Shape
from lastlook.protocol.task import Kind
from lastlook.schemas.responses import LockState
from lastlook.store.models import IS_STANDING, Dataset, Experiment, Final, Run, Search

# Nested and refit runs serve an estimate or a plan, and are never listed, compared or chosen.
VISIBLE_ROLES = ("baseline", "candidate")
IS_VISIBLE = Run.role.in_(VISIBLE_ROLES)


def _missing(kind: str, id: int) -> NotFoundError:
    return NotFoundError(f"There is no {kind} {id}. Check the number; it may have been deleted.")


def find_dataset(session: Session, id: int) -> Dataset:
    dataset = session.get(Dataset, id)
    if dataset is None or dataset.deleted_at:
        raise _missing("dataset", id)
    return dataset


def find_tested(session: Session, id: int) -> Experiment:
    """An experiment or a later cohort: whatever can have a final evaluation."""
    experiment = session.get(Experiment, id)
    if experiment is None or experiment.deleted_at:
        raise _missing("experiment", id)
    return experiment


def find_experiment(session: Session, id: int) -> Experiment:
    if (experiment := find_tested(session, id)).cohort_of:
        raise _missing("experiment", id)
    return experiment


def find_cohort(session: Session, id: int) -> Experiment:
    cohort = session.get(Experiment, id)
    if cohort is None or cohort.deleted_at or not cohort.cohort_of:
        raise _missing("cohort", id)
    return cohort


def find_search(session: Session, id: int) -> Search:
    search = session.get(Search, id)
    if search is None:
        raise _missing("search", id)
    find_experiment(session, search.experiment_id)
    return search


def find_run(session: Session, id: int, within: Experiment | None = None) -> Run:
    run = session.get(Run, id)
    if run is None or run.role not in VISIBLE_ROLES or run.experiment.deleted_at:
        raise _missing("run", id)
    if within and run.experiment_id != within.id:
        raise NotFoundError(f"Run {id} belongs to another experiment. Choose a run of “{within.name}”.")
    return run


def find_outside_run(session: Session, id: int) -> Run:
    if not (run := find_run(session, id)).family.outside:
        raise ConflictError(f"“{run.name}” is not trained outside Lastlook.")
    return run


def find_scored_run(session: Session, id: int, within: Experiment | None = None) -> Run:
    """A run that has ended with a model for every seed and fold."""
    run = find_run(session, id, within)
    if run.score is None:
        advice = {
            "failed": f"It failed: {run.error}",
            "stopped": "It was stopped before every fit had a model. Resume it.",
            "interrupted": "Its script was interrupted. Run the script again.",
        }.get(run.status, "Wait until it has finished, or stop it.")
        raise ConflictError(f"“{run.name}” has no finished model. {advice}")
    return run


def find_baseline(session: Session, experiment_id: int) -> Run:
    return session.scalars(
        select(Run).where(Run.experiment_id == experiment_id, Run.role == "baseline")
    ).one()


def find_final(session: Session, experiment_id: int) -> Final | None:
    return session.scalar(select(Final).where(Final.experiment_id == experiment_id, IS_STANDING))


def lock_state(stage: str | None) -> LockState:
    return "locked" if stage is None else "opened" if stage == "scored" else "opening"


def shape_of(experiment: Experiment) -> Shape:
    return Shape(experiment.rows["train"], experiment.width, len(experiment.schema.classes))


def fold_count(experiment: Experiment) -> int:
    return experiment.schema.folds * experiment.schema.repeats


def column_kinds(dataset: Dataset) -> dict[str, Kind]:
    return {column["name"]: column["kind"] for column in dataset.columns}
