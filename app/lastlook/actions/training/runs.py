"""Launching, reading, annotating, stopping and resuming runs."""

from collections.abc import Collection, Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session, selectinload

from lastlook.actions.lookups import VISIBLE_ROLES, find_experiment, find_final, find_run, shape_of
from lastlook.actions.training import blends, launching
from lastlook.errors import ConflictError, LastlookError
from lastlook.families.candidates import Candidate
from lastlook.families.registry import FAMILIES, trained_families
from lastlook.protocol.task import ACTIVE
from lastlook.schemas.requests import RunChange, RunRequest, given_settings
from lastlook.schemas.responses import RunForm, RunView
from lastlook.store import progress
from lastlook.store.models import Experiment, Run
from lastlook.store.workspace import Workspace
from lastlook.tables.samples import SAMPLES


def launch(workspace: Workspace, experiment_id: int, request: RunRequest) -> RunView:
    with workspace.write() as session:
        experiment = find_experiment(session, experiment_id)
        family = FAMILIES[request.model]
        settings = family.resolve(given_settings(request), shape_of(experiment))
        candidate = Candidate(settings, family.declared_seeds(request.seeds), request.name)
        launching.check(session, workspace.files, experiment, [candidate])
        [run] = launching.launch(session, workspace, experiment, [candidate])
        return RunView.model_validate(run)


def forms(workspace: Workspace, experiment_id: int) -> dict[str, RunForm]:
    """Each family's defaults for this experiment. A sample's own settings come filled in."""
    with workspace.read() as session:
        experiment = find_experiment(session, experiment_id)
        sample = SAMPLES.get(experiment.dataset.sample or "")
    given = {sample.run["model"]: sample.run} if sample and sample.run else {}
    return {
        name: RunForm(
            settings=family.resolve(given.get(name, {}), shape_of(experiment)), seeds=family.declared_seeds()
        )
        for name, family in trained_families().items()
    }


def get(workspace: Workspace, run_id: int) -> RunView:
    with workspace.read() as session:
        return RunView.model_validate(find_run(session, run_id))


def get_many(workspace: Workspace, run_ids: Collection[int]) -> list[RunView]:
    """For ids that have been looked up before."""
    with workspace.read() as session:
        query = select(Run).where(Run.id.in_(run_ids)).order_by(Run.id).options(selectinload(Run.fits))
        return [RunView.model_validate(run) for run in session.scalars(query).all()]


def change(workspace: Workspace, run_id: int, request: RunChange) -> RunView:
    with workspace.write() as session:
        run = find_run(session, run_id)
        if request.archived and run.baseline:
            raise ConflictError("The baseline is always shown, so it cannot be archived.", "archived")
        if request.threshold is not None:
            check_threshold(run.experiment)
        for name, value in request.model_dump(exclude_none=True).items():
            setattr(run, name, value)
    return get(workspace, run_id)


def check_threshold(experiment: Experiment) -> None:
    if len(experiment.schema.classes) != 2:
        raise LastlookError("A decision threshold needs exactly two classes. Leave it out.", "threshold")


def stop(workspace: Workspace, run_id: int) -> RunView:
    with workspace.write() as session:
        stop_runs(session, [find_run(session, run_id)])
    return get(workspace, run_id)


def stop_runs(session: Session, runs: Sequence[Run]) -> None:
    """Fits that have saved nothing end here. The others need a worker, which restores their kept weights."""
    active = [run for run in runs if run.status in ACTIVE]
    for run in active:
        run.stop_requested = True
        for fit in run.fits:
            if fit.ending or fit.job is None:
                continue
            if fit.seconds == 0:
                # Its worker may be deep in a linear fit, so the lease is taken away and not waited for.
                fit.ending, fit.job.worker = "stopped", None
            else:
                fit.job.urgent = True
    session.flush()
    progress.summarise(session, [run.id for run in active])


def resume(workspace: Workspace, run_id: int) -> RunView:
    with workspace.write() as session:
        run = find_run(session, run_id)
        if obstacle := resume_obstacle(session, run):
            raise ConflictError(obstacle)
        resume_runs(session, workspace, run.experiment, [run])
    return get(workspace, run_id)


def can_resume(workspace: Workspace, run_id: int) -> bool:
    with workspace.read() as session:
        return resume_obstacle(session, find_run(session, run_id)) is None


def resume_obstacle(session: Session, run: Run) -> str | None:
    if run.family.outside:
        return f"“{run.name}” is trained outside Lastlook. Run its script again."
    if run.status != "stopped" and not (run.status == "failed" and _was_interrupted(session, run)):
        return f"“{run.name}” is {run.status}. Only a stopped run can be resumed."
    if blend := blends.resting_on(session, run):
        return f"“{run.name}” is part of the blend “{blend.name}”. Clone it to train further."
    final = find_final(session, run.experiment_id)
    if final and run.id in (entrant.run_id for entrant in final.plan.entrants):
        return f"“{run.name}” is part of the frozen plan. Clone it to train further."
    return None


def _was_interrupted(session: Session, run: Run) -> bool:
    """Failed for an outside cause, such as a damaged file. A fit that fails by itself has no checkpoint."""
    begun = [fit.id for fit in run.fits if fit.ending == "failed" and fit.epochs_run]
    return len(progress.read_artifacts(session, begun, "checkpoint")) == len(begun)


def resume_runs(session: Session, workspace: Workspace, experiment: Experiment, runs: Sequence[Run]) -> None:
    if find_final(session, experiment.id):
        for run in runs:
            run.after_test = run.role in VISIBLE_ROLES
    fits = [fit for run in runs for fit in run.fits if fit.ending in ("stopped", "failed")]
    for fit in fits:
        fit.ending, fit.error, fit.score, fit.metrics = None, None, None, {}
        fit.run.status, fit.run.error, fit.run.score, fit.run.spread = "queued", None, None, None
    launching.queue_fits(session, workspace, experiment, fits)
