"""The unlock, and the one result that comes of it."""

import time

from sqlalchemy import delete, func, select, update
from sqlalchemy.orm import Session

from lastlook.actions import consent
from lastlook.actions.final import plans
from lastlook.actions.lookups import find_baseline, find_experiment, find_final, find_tested
from lastlook.actions.training import launching
from lastlook.errors import ConflictError, LastlookError, NotFoundError
from lastlook.families.candidates import Candidate
from lastlook.protocol.comparison import against, against_constant
from lastlook.protocol.formatting import joined, show_estimate, show_number
from lastlook.protocol.metrics import METRICS
from lastlook.protocol.plan import Entrant, show_test_rows
from lastlook.protocol.task import ACTIVE
from lastlook.schemas.requests import UnlockRequest
from lastlook.schemas.results import FinalView
from lastlook.store import ledger, queue
from lastlook.store.files import Files
from lastlook.store.models import Experiment, Final, Fit, Job, Run
from lastlook.store.rows import NO_ROWS, FoldRows, load_split, save_folds
from lastlook.store.workspace import Workspace
from lastlook.tables.design.held_out import refuse_other_labels

BASELINE_SECONDS = 600


def unlock(workspace: Workspace, experiment_id: int, request: UnlockRequest) -> tuple[FinalView, bool]:
    """One transaction freezes the plan, records the opening and queues the job. True if this call did."""
    _wait_for_baseline(workspace, experiment_id)
    with workspace.write() as session:
        experiment = find_experiment(session, experiment_id)
        if request.confirm.strip() != experiment.name:
            raise LastlookError(f"To unlock, type the experiment's name: {experiment.name}", "confirm")
        if final := find_final(session, experiment_id):
            _repeat(session, workspace.files, experiment, final, request)
        else:
            _freeze(session, workspace, experiment, request)
    return get(workspace, experiment_id), final is None


def _wait_for_baseline(workspace: Workspace, experiment_id: int) -> None:
    """Nobody launched it, so a script cannot be expected to have waited for it."""
    deadline = time.monotonic() + BASELINE_SECONDS
    while workspace.heartbeats.alive() and time.monotonic() < deadline:
        with workspace.read() as session:
            if find_baseline(session, find_experiment(session, experiment_id).id).status not in ACTIVE:
                return
        time.sleep(0.05)


def _repeat(
    session: Session, files: Files, experiment: Experiment, final: Final, request: UnlockRequest
) -> None:
    is_same = (
        request.run_id == final.plan.chosen.run_id
        and request.digest in (None, plans.digest(final.plan, final.freshness))
        and plans.draw_up(session, files, experiment, request).choices == final.plan.choices
    )
    if not is_same:
        raise ConflictError(
            "The test set was already opened, for another plan. Its result stands for good.", "opened"
        )
    retry(session, final)


def cancel(workspace: Workspace, experiment_id: int) -> None:
    """Withdraw a plan whose test rows are still unread."""
    with workspace.write() as session:
        final = find_final(session, find_experiment(session, experiment_id).id)
        if final is None or final.stage != "preparing":
            raise ConflictError(
                "There is no plan to cancel." if final is None else "The test rows are open already."
            )
        final.stage, final.error = "withdrawn", "It was cancelled."
        launches = select(Job.launch).filter_by(experiment_id=experiment_id, kind="final")
        session.execute(delete(Job).where(Job.launch.in_(session.scalars(launches).all())))
        refits = (
            update(Run).filter_by(experiment_id=experiment_id, role="refit").where(Run.status.in_(ACTIVE))
        )
        session.execute(refits.values(status="stopped"))


def retry(session: Session, final: Final) -> None:
    if final.error:
        final.error = None
        queue.enqueue(session, [scoring_job(final)])


def _freeze(session: Session, workspace: Workspace, experiment: Experiment, request: UnlockRequest) -> None:
    plan = plans.draw_up(session, workspace.files, experiment, request)
    consent.refuse_if_replaced(session, workspace.files, experiment)
    freshness = ledger.freshness(session, workspace.files, experiment)
    if request.digest not in (None, plans.digest(plan, freshness)):
        raise ConflictError(
            "The plan or the test rows' freshness has changed since it was shown. Read it again.", "digest"
        )
    plans.refuse_unrepeated(session, plan)
    if experiment.schema.split.method == "column" and experiment.schema.classes:
        split = load_split(workspace.files, experiment)
        refuse_other_labels(experiment.schema, split.sets, split.strata)
    fits = [_fits(session, workspace, experiment, entrant, plan.refit) for entrant in plan.entrants]
    fit_ids = [[fit.id for fit in its_fits] for its_fits in fits]
    final = Final(experiment_id=experiment.id, plan=plan, fit_ids=fit_ids, freshness=freshness)
    session.add(final)
    session.flush()
    refits = [fit for its_fits in fits for fit in its_fits if fit.run.role == "refit"]
    launching.queue_fits(session, workspace, experiment, refits, then=scoring_job(final))


def scoring_job(final: Final) -> Job:
    return Job(kind="final", experiment_id=final.experiment_id, payload={"final_id": final.id}, urgent=True)


def _fits(
    session: Session, workspace: Workspace, experiment: Experiment, entrant: Entrant, refit: bool
) -> list[Fit]:
    """The fits that an entrant averages, in the order of its parts. A refit's are new."""
    parts = [(session.get_one(Run, part.run_id), part) for part in entrant.parts]
    if not refit or entrant.outside:
        return [fit for run, part in parts for fit in run.fits if fit.seed in part.seeds]
    everything = FoldRows(load_split(workspace.files, experiment).development, NO_ROWS, NO_ROWS)
    folds = launching.Folds(save_folds(workspace.files, [everything]), 1)
    again = [
        Candidate(run.settings, part.seeds, f"{run.name}, refitted", part.refit_epochs) for run, part in parts
    ]
    refits = launching.add_runs(session, experiment, again, role="refit", folds=folds)
    session.flush()
    return [fit for run in refits for fit in run.fits]


def get(workspace: Workspace, experiment_id: int) -> FinalView:
    with workspace.read() as session:
        experiment = find_experiment(session, experiment_id)
        if final := find_final(session, experiment_id):
            return view(session, experiment, final)
    reason = withdrawal(workspace, experiment_id)
    raise NotFoundError(f"The test set is still locked. {reason or 'Choose a run and unlock it.'}")


def withdrawal(workspace: Workspace, experiment_id: int) -> str | None:
    """Why the latest plan came to nothing, if it did."""
    with workspace.read() as session:
        last = session.scalar(select(Final).filter_by(experiment_id=experiment_id).order_by(Final.id.desc()))
    if last is None or last.stage != "withdrawn":
        return None
    return f"The last plan was withdrawn before any test row was read. {last.error}"


def view(session: Session, experiment: Experiment, final: Final) -> FinalView:
    status = (
        "finished" if final.result else "failed" if final.error else "waiting" if final.awaited else "running"
    )
    progress = None
    if final.plan.refit and final.stage == "preparing":
        done = select(func.avg((Fit.epochs_run + Fit.within_epoch) / Run.fixed_epochs)).join(Fit.run)
        progress = session.scalar(done.where(Fit.id.in_(final.fit_ids[0])))
    return FinalView(
        **dict(final.result or {}),
        status=status,
        awaited=final.awaited,
        created_at=final.created_at,
        plan=final.plan,
        steps=plans.steps(session, experiment, final.plan),
        fresh=final.freshness.fresh,
        freshness=final.freshness,
        headline=_headline(session, experiment, final),
        caveat=_doubt(session, experiment, final).partition(":")[0] or None,
        error=final.error,
        refit_progress=progress,
        can_cancel=final.stage == "preparing",
        test_rows=show_test_rows(experiment.schema.split, experiment.rows["test"], final.plan.units),
        units=final.plan.units,
    )


def _headline(session: Session, experiment: Experiment, final: Final) -> str:
    warning = "" if final.freshness.fresh else f"Not a fresh test. {final.freshness.describe()} "
    if final.error:
        return f"{warning}Scoring failed. {final.error} Unlock again with the same plan to retry it."
    if awaited := [f"“{session.get_one(Run, id).name}”" for id in final.awaited]:
        return f"{warning}The test rows were opened, and {joined(awaited)} has not answered yet."
    if final.result is None:
        return f"{warning}The plan is frozen and is being scored."
    metric, result = experiment.schema.metric, final.result
    name = session.get_one(Run, final.plan.chosen.run_id).name
    if (estimate := result.results[0].metrics.get(metric)) is None:
        return f"{warning}“{name}” was scored, but its {METRICS[metric].label} is undefined on the test rows."
    floor = result.floor[metric].value if metric in result.floor else None
    doubt = _doubt(session, experiment, final)
    outside = ", trained outside Lastlook," * final.plan.chosen.outside
    headline = (
        f"{warning}{doubt}“{name}”{outside} has test {METRICS[metric].label} {show_estimate(estimate)}."
    )
    if final.plan.baseline and metric in result.differences:
        rival = session.get_one(Run, final.plan.baseline.run_id).name
        headline += f" It {against(metric, f'“{rival}”', result.differences[metric])}"
    return headline if doubt or floor is None else f"{headline} A constant guess has {show_number(floor)}."


def _doubt(session: Session, experiment: Experiment, final: Final) -> str:
    metric, result = experiment.schema.metric, final.result
    if result is None or metric not in result.floor:
        return ""
    name = session.get_one(Run, final.plan.chosen.run_id).name
    return against_constant(metric, name, result.over_floor, result.floor[metric].value)


def find_scored_final(session: Session, experiment_id: int) -> Final:
    find_tested(session, experiment_id)
    final = find_final(session, experiment_id)
    if final is None or final.result is None:
        raise NotFoundError("There is no final result yet. Unlock the test set first.")
    return final
