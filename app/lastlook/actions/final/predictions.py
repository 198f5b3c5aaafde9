"""Predictions for an uploaded file, from a run or from the final model."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import BinaryIO

import polars as pl
from sqlalchemy.orm import Session

from lastlook import meter
from lastlook.actions.data.datasets import received
from lastlook.actions.final.unlocking import find_scored_final
from lastlook.actions.final.withholding import holders
from lastlook.actions.lookups import find_experiment, find_final, find_scored_run
from lastlook.actions.training import validation
from lastlook.export.predicting import beside_input
from lastlook.protocol.conformal import margin_of
from lastlook.protocol.task import ACTIVE
from lastlook.schemas.requests import SeedChoice
from lastlook.store import errands
from lastlook.store.files import Files
from lastlook.store.models import Dataset, Experiment, Run
from lastlook.store.predictors import Shares
from lastlook.store.workspace import Workspace
from lastlook.tables.design.features import select_features
from lastlook.tables.read.options import Reading, ReadOptions
from lastlook.tables.read.reader import read_like

LOCKED = "Withheld: a locked test row of “{}”. Only its final models predict that, after the unlock."


@dataclass(frozen=True)
class Selection:
    """The stored fits that make a predictor. `scored` says if the final evaluation scored just these."""

    experiment: Experiment
    dataset: Dataset
    run_id: int
    shares: Shares
    threshold: float
    scored: bool
    refit: bool
    margin: float | None


def of_run(workspace: Workspace, run_id: int, seeds: SeedChoice | None = None) -> Selection:
    """By default the first seed, or the plan's seeds for a run that is in it."""
    with workspace.read() as session:
        run = find_scored_run(session, run_id)
        final = find_final(session, run.experiment_id)
        if final and any(entrant.run_id == run.id for entrant in final.plan.entrants):
            seeds = seeds or final.plan.seeds
        declared = run.seeds if seeds == "all" else run.seeds[:1]
        return _selection(
            session, workspace.files, run, declared, run.shares_of(seeds or "first"), run.threshold
        )


def of_final(workspace: Workspace, experiment_id: int) -> Selection:
    with workspace.read() as session:
        final = find_scored_final(session, find_experiment(session, experiment_id).id)
        plan, run = final.plan, session.get_one(Run, final.plan.chosen.run_id)
        selection = _selection(
            session, workspace.files, run, plan.chosen.seeds, final.shares[0], plan.threshold
        )
    return replace(selection, refit=plan.refit, margin=plan.chosen.margin or selection.margin)


def _selection(
    session: Session, files: Files, run: Run, seeds: list[int], shares: Shares, threshold: float
) -> Selection:
    experiment, final, margin = run.experiment, find_final(session, run.experiment_id), None
    scored = final is not None and final.result is not None and shares in final.shares
    if not experiment.schema.classes and run.status not in ACTIVE:
        y = validation.truth(files, experiment).y
        margin = margin_of(experiment.schema, y, validation.mean_prediction(session, run, seeds))
    return Selection(experiment, experiment.dataset, run.id, shares, threshold, scored, False, margin)


def predict(
    workspace: Workspace, selection: Selection, content: BinaryIO, options: ReadOptions
) -> pl.DataFrame:
    """The upload's columns with the answers beside them, and `withheld` if any row is locked."""
    experiment, schema = selection.experiment, selection.experiment.schema
    with received(workspace, content) as path, ThreadPoolExecutor(1) as pool:
        with meter.part(0, 0.4):
            upload = read_like(
                path, schema.features, Reading.model_validate(selection.dataset.reading), options
            )
        features = select_features(upload.frame, schema)
        details = {"threshold": selection.threshold, "margin": selection.margin, "refit": selection.refit}
        finding = pool.submit(holders, workspace, experiment.id, upload, scored=selection.scored)
        with meter.part(0.4, 0.8):
            table = errands.ask(workspace, "predict", experiment.id, selection.shares, features, **details)
        held_by = finding.result()
        meter.reach(0.9)
    if held_by.count():
        table = table.select(
            pl.when(held_by.is_null()).then(pl.all()).name.keep(), withheld=pl.format(LOCKED, held_by)
        )
    return beside_input(table, upload.written)
