"""Runs that a user's script trains, or whose predictions come as a file."""

import math
from typing import BinaryIO

import numpy as np
from sqlalchemy import update
from sqlalchemy.orm import Session

from lastlook.actions.lookups import find_experiment, find_outside_run
from lastlook.actions.outside.prediction_files import PredictionFile
from lastlook.actions.training import launching, validation
from lastlook.errors import ConflictError, LastlookError, NotFoundError
from lastlook.families.candidates import Candidate
from lastlook.families.outside import OutsideSettings
from lastlook.families.registry import family_of
from lastlook.protocol.outside import checked, curve_loss
from lastlook.protocol.settings import StoppingSettings
from lastlook.protocol.stopping import Stopping
from lastlook.protocol.task import ACTIVE, Array
from lastlook.schemas.outside import FitReport, OutsideRequest, ScriptOrders, ScriptReport
from lastlook.schemas.responses import RunView
from lastlook.store import progress
from lastlook.store.files import Files, pack, unpack
from lastlook.store.models import Experiment, Fit, Run
from lastlook.store.progress import NO_EPOCHS, FitUpdate
from lastlook.store.scoring import Predicted, add_scores
from lastlook.store.workspace import Workspace, plain_storage_errors

DIVERGED = "Its first predictions were not finite."


def _add(session: Session, files: Files, experiment: Experiment, candidate: Candidate) -> Run:
    launching.check(session, files, experiment, [candidate])
    [run] = launching.add_runs(session, experiment, [candidate], role="candidate")
    run.status = "running"
    session.flush()
    return run


def register(workspace: Workspace, experiment_id: int, request: OutsideRequest) -> RunView:
    """Seeds and budget are settled before the script trains."""
    seeds = family_of(request.settings).declared_seeds(request.seeds)
    with workspace.write() as session:
        experiment = find_experiment(session, experiment_id)
        run = _add(session, workspace.files, experiment, Candidate(request.settings, seeds, request.name))
        workspace.scripts.beat(str(run.id))
        return RunView.model_validate(run)


def add_file(
    workspace: Workspace, experiment_id: int, content: BinaryIO, name: str | None, description: str
) -> RunView:
    with workspace.read() as session:
        experiment = find_experiment(session, experiment_id)
        truth = validation.truth(workspace.files, experiment)
    by_seed = PredictionFile(workspace, experiment.schema, content).for_validation(truth.fold_rows)
    candidate = Candidate(OutsideSettings(description=description), list(by_seed), name)
    with workspace.write() as session:
        run = _add(session, workspace.files, find_experiment(session, experiment_id), candidate)
        updates = [_advance(session, truth, fit, [(None, by_seed[fit.seed][fit.fold])]) for fit in run.fits]
        progress.record(session, updates)
        progress.summarise(session, [run.id])
        session.expire_all()
        return RunView.model_validate(run)


def report(workspace: Workspace, run_id: int, report: ScriptReport) -> ScriptOrders:
    with workspace.read() as session:
        run = find_outside_run(session, run_id)
        truth = validation.truth(workspace.files, run.experiment)
    if run.status not in (*ACTIVE, "interrupted"):
        return ScriptOrders(stop=run.status != "finished")
    with plain_storage_errors():
        workspace.scripts.beat(str(run_id))
    if report.fits or report.error or run.status == "interrupted":
        with workspace.write() as session:
            run = find_outside_run(session, run_id)
            for each in report.fits:
                _record(session, truth, run, each)
            if report.error:
                unfinished = update(Fit).where(Fit.run_id == run_id, Fit.ending.is_(None))
                session.execute(unfinished.values(ending="failed", error=report.error))
            orders = ScriptOrders(stop=run.stop_requested)
            progress.summarise(session, [run_id])
            session.execute(update(Run).filter_by(id=run_id, status="interrupted").values(status="running"))
            return orders
    return ScriptOrders(stop=run.stop_requested)


def _record(session: Session, truth: validation.Truth, run: Run, report: FitReport) -> None:
    fit = session.get(Fit, report.fit_id, populate_existing=True)
    if fit is None or fit.run_id != run.id:
        raise NotFoundError(f"“{run.name}” has no fit {report.fit_id}.")
    if fit.ending:
        return
    if report.first_epoch > fit.epochs_run + 1:
        raise ConflictError(f"The fit has {fit.epochs_run} epochs, so the next is not {report.first_epoch}.")
    schema, ids = run.experiment.schema, truth.fold_rows[fit.fold]
    try:
        epochs = [
            (
                each.train_loss,
                None if each.prediction is None else checked(schema, np.array(each.prediction), ids),
            )
            for each in report.epochs[fit.epochs_run + 1 - report.first_epoch :]
        ]
    except ValueError:
        raise LastlookError("The rows of a prediction differ in length.") from None
    ending = {"done": "max_epochs", "stopped": "stopped", None: None}[report.ending]
    update = _advance(session, truth, fit, epochs, ending)
    update.columns["seconds"] = max(fit.seconds, report.seconds)
    progress.record(session, [update])


def _advance(
    session: Session,
    truth: validation.Truth,
    fit: Fit,
    epochs: list[tuple[float | None, Array | None]],
    ending: str | None = None,
) -> FitUpdate:
    """Apply the stopping rule to further epochs. The checkpoint is the kept epoch's loss and predictions."""
    settings, y = fit.run.settings, truth.y[truth.folds[fit.fold]]
    stored = progress.read_artifacts(session, [fit.id], "checkpoint")
    kept = unpack(stored[fit.id]) if stored else {}
    stopping = Stopping(fit.epochs_run, fit.best_epoch, kept["loss"].item() if kept else math.nan, fit.stale)
    curve = []
    for train_loss, prediction in epochs:
        loss = curve_loss(y, prediction, truth.scalings[fit.fold])
        if isinstance(settings, StoppingSettings):
            stopping = stopping.after(loss, settings)
        else:
            stopping = (
                Stopping(1, 1, loss, ending="solved") if prediction is not None else stopping.diverged()
            )
        curve.append((math.nan if train_loss is None else train_loss, loss, math.nan, loss))
        if stopping.improved and prediction is not None:
            kept = {"loss": np.array([loss]), "prediction": prediction}
        if stopping.ending:
            break
    ending = stopping.ending or ending
    columns = {"id": fit.id, "ending": ending, "stale": stopping.stale}
    columns |= {"epochs_run": stopping.epochs_run, "best_epoch": stopping.best_epoch}
    update = FitUpdate(columns, np.array(curve) if curve else NO_EPOCHS)
    if kept and ending:
        add_scores(update, fit.run.experiment.schema, Predicted(y, kept["prediction"]))
    elif kept:
        update.artifacts["checkpoint"] = pack(kept)
    elif ending not in (None, "stopped"):
        update.columns |= {"ending": "failed", "error": DIVERGED if curve else "It reported no epoch."}
    return update
