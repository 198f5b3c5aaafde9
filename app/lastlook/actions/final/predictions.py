"""Predictions for an uploaded file, from a run or from the final model."""

from dataclasses import dataclass
from typing import BinaryIO

import polars as pl
from sqlalchemy.orm import Session

from lastlook.actions.data.datasets import received
from lastlook.actions.final.unlocking import find_scored_final
from lastlook.actions.final.withholding import holders
from lastlook.actions.lookups import find_experiment, find_final, find_scored_run
from lastlook.export.prediction_table import beside_identifiers, prediction_table
from lastlook.schemas.requests import SeedChoice
from lastlook.store import errands
from lastlook.store.models import Dataset, Experiment
from lastlook.store.predictors import Shares
from lastlook.store.workspace import Workspace
from lastlook.tables.csv_writer import to_csv
from lastlook.tables.design.features import select_features
from lastlook.tables.read.options import Reading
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


@dataclass(frozen=True)
class Predictions:
    csv: bytes
    rows: int
    withheld: int


def of_run(workspace: Workspace, run_id: int, seeds: SeedChoice | None = None) -> Selection:
    """By default the first seed, or the plan's seeds for a run that is in it."""
    with workspace.read() as session:
        run = find_scored_run(session, run_id)
        final = find_final(session, run.experiment_id)
        if final and any(entrant.run_id == run.id for entrant in final.plan.entrants):
            seeds = seeds or final.plan.seeds
        return _selection(session, run.experiment, run.id, run.shares_of(seeds or "first"), run.threshold)


def of_final(workspace: Workspace, experiment_id: int) -> Selection:
    with workspace.read() as session:
        final, experiment = find_scored_final(session, experiment_id), find_experiment(session, experiment_id)
        return _selection(
            session, experiment, final.plan.chosen.run_id, final.shares[0], final.plan.threshold
        )


def _selection(
    session: Session, experiment: Experiment, run_id: int, shares: Shares, threshold: float
) -> Selection:
    final = find_final(session, experiment.id)
    scored = final is not None and final.result is not None and shares in final.shares
    return Selection(experiment, experiment.dataset, run_id, shares, threshold, scored)


def predict(workspace: Workspace, selection: Selection, content: BinaryIO) -> Predictions:
    experiment, schema = selection.experiment, selection.experiment.schema
    with received(workspace, content) as path:
        upload = read_like(path, schema.features, Reading.model_validate(selection.dataset.reading))
        features = select_features(upload.frame, schema)
        held_by = holders(workspace, experiment.id, upload, scored=selection.scored)
    answer = errands.ask(workspace, "predict", experiment.id, selection.shares, features)
    table = prediction_table(schema, answer["prediction"].to_numpy(), selection.threshold)
    if count := held_by.count():
        table = table.select(
            pl.when(held_by.is_null()).then(pl.all()).name.keep(), withheld=pl.format(LOCKED, held_by)
        )
    return Predictions(to_csv(beside_identifiers(table, upload.frame, schema)), table.height, count)
