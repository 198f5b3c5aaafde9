"""Trains one stack of fits, a slice at a time. Each slice is one commit: checkpoints with their epochs."""

import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from threading import current_thread, main_thread
from typing import TypeAlias

from sqlalchemy import select
from sqlalchemy.orm import Session, joinedload

from lastlook.errors import DamagedError
from lastlook.families.predictor import Model, Predictor
from lastlook.families.registry import family_of
from lastlook.store import progress, queue
from lastlook.store.files import Files, pack
from lastlook.store.models import Experiment, Fit, Run
from lastlook.store.progress import NO_EPOCHS, FitUpdate
from lastlook.store.rows import load_fold
from lastlook.store.scoring import Predicted, add_scores
from lastlook.versions import package_versions
from lastlook_worker import engine
from lastlook_worker.jobs.loading import load_development, load_experiment, load_prepared
from lastlook_worker.preparation import Prepared

Advance: TypeAlias = Callable[[Sequence[engine.FitTask], float], list[engine.Progress]]

# Short enough that curves feel live and Stop is prompt. Slices grow only where committing them is costly.
SHORTEST_SLICE = 0.08
LONGEST_SLICE = 0.6
WORK_PER_COMMIT = 8
WORK_PER_RESUME = 4

DIVERGED = (
    "Training diverged before it had weights to keep: the loss was not finite. Lower the learning rate."
)


@dataclass
class Trainee:
    stored: Fit
    prepared: Prepared
    fit: engine.FitTask


def train(lease: queue.Lease, advance: Advance, leaving: Callable[[], bool]) -> None:
    """Until every fit has ended, another job's turn has come, or the worker is leaving."""
    files = lease.workspace.files
    experiment, trainees, stopping = _load(lease)
    allowance, turn_ends = SHORTEST_SLICE, None
    resumed = any(each.fit.state is not None for each in trainees)
    while True:
        if stopping:
            updates = [_stopped(each) for each in trainees if each.stored.run_id in stopping]
            seconds = 0.0
        else:
            with _abandoned_if_lost(lease):
                updates, seconds = _advance(trainees, advance, allowance)
        if turn_ends is None:
            # Boosting resumes by replaying all its trees, and a turn must be long enough to repay that.
            turn_ends = time.monotonic() + resumed * WORK_PER_RESUME * (seconds - allowance)
        by_id = {each.stored.id: each for each in trainees}
        run_ids = {by_id[update.columns["id"]].stored.run_id for update in updates}
        for update in updates:
            if update.columns["ending"]:
                _conclude(files, experiment, by_id.pop(update.columns["id"]), update)
        trainees = list(by_id.values())

        with lease.write() as (session, job):
            started = time.perf_counter()
            progress.record(session, updates)
            progress.summarise(session, run_ids, versions=package_versions())
            if not trainees:
                session.delete(job)
                return
            queue.charge(job, seconds)
            stopping = _asked_to_stop(session, [each.stored for each in trainees])
            takes_turns = family_of(trainees[0].fit.settings).resumes_cheaply and not job.payload.get(
                "in_order"
            )
            is_due = lease.is_due_to_yield(
                session, job, to_own_launch=takes_turns, only_urgent=time.monotonic() < turn_ends
            )
            if leaving() or (is_due and not stopping):
                job.worker, job.urgent = None, bool(stopping)
                return
        allowance = min(max(SHORTEST_SLICE, WORK_PER_COMMIT * (time.perf_counter() - started)), LONGEST_SLICE)


@contextmanager
def _abandoned_if_lost(lease: queue.Lease) -> Iterator[None]:
    """A linear fit is one slice however long it takes, so a timer breaks it off once it is not wanted."""
    # Only the main thread gets signals. Runners in other threads just wait for a cluster.
    if current_thread() is not main_thread():
        yield
        return

    def look(*_: object) -> None:
        lease.check()
        signal.setitimer(signal.ITIMER_VIRTUAL, LONGEST_SLICE)

    signal.signal(signal.SIGVTALRM, look)
    signal.setitimer(signal.ITIMER_VIRTUAL, LONGEST_SLICE)
    try:
        yield
    finally:
        signal.signal(signal.SIGVTALRM, signal.SIG_IGN)


def _load(lease: queue.Lease) -> tuple[Experiment, list[Trainee], set[int]]:
    with lease.workspace.read() as session:
        experiment = load_experiment(session, lease.job.experiment_id)
        unfinished = select(Fit).where(Fit.job_id == lease.job.id, Fit.ending.is_(None)).order_by(Fit.id)
        fits = session.scalars(unfinished.options(joinedload(Fit.run))).all()
        stopping = _asked_to_stop(session, fits)
        try:
            checkpoints = progress.read_artifacts(session, [fit.id for fit in fits], "checkpoint")
        except DamagedError:
            _fail_damaged(lease, fits)
            return _load(lease)
    trainees = []
    for fit in fits:
        prepared = load_prepared(lease.workspace.files, experiment, fit)
        state = engine.load_state(checkpoints[fit.id]) if fit.id in checkpoints else None
        trainee = engine.FitTask(fit.run.settings, fit.seed, prepared.rows, fit.run.fixed_epochs, state)
        trainees.append(Trainee(fit, prepared, trainee))
    return experiment, trainees, stopping


def _fail_damaged(lease: queue.Lease, fits: Sequence[Fit]) -> None:
    """Only those whose own checkpoint is damaged; the rest of the stack goes on."""
    with lease.write() as (session, _):
        for fit in fits:
            try:
                progress.read_artifacts(session, [fit.id], "checkpoint")
            except DamagedError as error:
                failure = {"id": fit.id, "ending": "failed", "error": str(error)}
                progress.record(session, [FitUpdate(failure, NO_EPOCHS)])
                progress.summarise(session, [fit.run_id])


def _asked_to_stop(session: Session, fits: Sequence[Fit]) -> set[int]:
    run_ids = {fit.run_id for fit in fits}
    return set(session.scalars(select(Run.id).where(Run.id.in_(run_ids), Run.stop_requested)))


def _advance(trainees: list[Trainee], advance: Advance, allowance: float) -> tuple[list[FitUpdate], float]:
    if not trainees:
        return [], 0.0
    started = time.perf_counter()
    steps = advance([each.fit for each in trainees], allowance)
    seconds = time.perf_counter() - started
    updates = []
    for trainee, step in zip(trainees, steps, strict=True):
        trainee.fit.state = step.state
        trainee.stored.seconds += seconds / len(trainees)
        columns = {
            "id": trainee.stored.id,
            "epochs_run": step.epochs_run,
            "within_epoch": step.within_epoch,
            "best_epoch": step.best_epoch,
            "stale": step.stale,
            "seconds": trainee.stored.seconds,
            "device": step.device,
            "ending": step.ending,
        }
        update = FitUpdate(columns, step.curve)
        if not step.ending:
            update.artifacts["checkpoint"] = engine.dump_state(step.state)
        updates.append(update)
    return updates, seconds


def _stopped(trainee: Trainee) -> FitUpdate:
    """A stopped fit keeps its checkpoint, to be resumed from."""
    update = FitUpdate({"id": trainee.stored.id, "ending": "stopped"}, NO_EPOCHS)
    if trainee.fit.state is not None:
        update.artifacts["checkpoint"] = engine.dump_state(trainee.fit.state)
    return update


def _conclude(files: Files, experiment: Experiment, trainee: Trainee, update: FitUpdate) -> None:
    """Add the kept weights and their scores to a fit's last update."""
    schema, fit, rows = experiment.schema, trainee.fit, trainee.prepared.rows
    ending = update.columns["ending"]
    weights = None if fit.state is None else engine.kept_weights(fit.state)
    # A refit that diverged has not run the epochs that its plan promises.
    if weights is None or (fit.fixed_epochs and ending == "diverged"):
        if ending != "stopped":
            update.columns |= {"ending": "failed", "error": DIVERGED}
        return
    update.artifacts["weights"] = pack(weights)
    update.artifacts["preprocessing"] = trainee.prepared.preprocessing.model_dump_json().encode()
    if fit.fixed_epochs:
        return

    held_out = None
    if trainee.stored.run.role == "nested":
        numbers = load_fold(files, trainee.stored.run.folds_file, trainee.stored.fold).held_out
        outer = load_development(files, experiment).take(numbers)
        model = Model(fit.settings, trainee.prepared.preprocessing, weights)
        held_out = Predicted(outer.y, Predictor.mean_of(model).predict(outer.features))
        # Nothing ever predicts with these models.
        del update.artifacts["weights"], update.artifacts["preprocessing"]
    validation = Predicted(rows.y_val, engine.predict(fit.settings, weights, rows.x_val))
    add_scores(update, schema, validation, held_out)
