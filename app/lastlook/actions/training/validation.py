"""A run's predictions for the validation rows, and what can be read from them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from threading import Condition

import numpy as np
import polars as pl
from cachetools import LRUCache, cached
from sqlalchemy.orm import Session

from lastlook.actions.lookups import find_scored_run, fold_count
from lastlook.errors import LastlookError
from lastlook.export.prediction_table import row_labels
from lastlook.protocol.evaluation.diagnostics import diagnose
from lastlook.protocol.intervals import resampling_units
from lastlook.protocol.measures import constant_prediction
from lastlook.protocol.metrics import scores
from lastlook.protocol.preprocessing.target import fit_scaling
from lastlook.protocol.task import Array, Weights
from lastlook.schemas.responses import Importance, RunDiagnostics
from lastlook.store import errands
from lastlook.store.files import Files, unpack
from lastlook.store.models import Experiment, Run
from lastlook.store.progress import read_artifacts
from lastlook.store.rows import load_fold, load_split, read_development_rows
from lastlook.store.workspace import Workspace
from lastlook.tables.design.features import targets

MOST_TELLING = 30


@dataclass(frozen=True)
class Truth:
    """The validation rows of all folds, one fold after another. A row met twice is one resampling unit."""

    y: Array
    units: Array | None
    folds: list[slice]
    fold_rows: list[Array]
    # For regression, how each fold's training rows standardise the target.
    scalings: list[Weights]
    # Each fold's constant guess, from its own training rows.
    constant: Array

    @property
    def rows(self) -> Array:
        return np.concatenate(self.fold_rows)


@cached(LRUCache(16), key=lambda files, experiment: experiment.folds_file, condition=Condition())
def truth(files: Files, experiment: Experiment) -> Truth:
    schema = experiment.schema
    folds = [load_fold(files, experiment.folds_file, number) for number in range(fold_count(experiment))]
    rows = np.concatenate([fold.validation for fold in folds])
    numbers, frame = read_development_rows(files, experiment, [schema.target])
    units = resampling_units(schema.split.method, load_split(files, experiment).units[rows])
    ends = pairwise(accumulate((len(fold.validation) for fold in folds), initial=0))
    y = targets(frame, schema)
    learned = [y[np.searchsorted(numbers, fold.train)] for fold in folds]
    classes, scale = len(schema.classes), schema.target_scale
    scalings = [{} if classes else fit_scaling(each, scale, schema.non_negative) for each in learned]
    guesses = [
        constant_prediction(each, classes, len(fold.validation), scale)
        for each, fold in zip(learned, folds, strict=True)
    ]
    slices, fold_rows = [slice(*end) for end in ends], [fold.validation for fold in folds]
    return Truth(
        y[np.searchsorted(numbers, rows)], units, slices, fold_rows, scalings, np.concatenate(guesses)
    )


def predictions(session: Session, run: Run, seed: int) -> Array:
    """One seed's predictions, in the order of `truth`."""
    fit_ids = [fit.id for fit in run.fits if fit.seed == seed]
    stored = read_artifacts(session, fit_ids, "predictions")
    if len(stored) < len(fit_ids):
        raise LastlookError(f"“{run.name}” is training again. Wait until it has finished.")
    return np.concatenate([unpack(stored[id])["prediction"] for id in fit_ids])


def mean_prediction(session: Session, run: Run, seeds: Sequence[int]) -> Array:
    return np.mean([predictions(session, run, seed) for seed in seeds], axis=0)


def identifier_columns(experiment: Experiment) -> list[str]:
    """The columns that were left out because they name rows."""
    return [
        name
        for finding in experiment.findings
        if finding.kind in ("identifier", "text")
        for name in finding.columns
    ]


def telling_columns(experiment: Experiment) -> list[str]:
    """Those by which a person knows a row: its ids, molecule and group, or else its features."""
    schema = experiment.schema
    molecules = [name for name, kind in schema.features.items() if kind == "smiles"]
    groups = [str(schema.split.column)] * (schema.split.method in ("group", "time"))
    names = [*identifier_columns(experiment), *molecules]
    return list(
        dict.fromkeys([*names, *groups] if names else [*groups, *list(schema.features)[:MOST_TELLING]])
    )


def validation_columns(files: Files, experiment: Experiment, columns: Sequence[str]) -> pl.DataFrame:
    """In the order of `truth`."""
    numbers, frame = read_development_rows(files, experiment, list(dict.fromkeys(columns)))
    return frame[np.searchsorted(numbers, truth(files, experiment).rows)]


def diagnostics(
    workspace: Workspace, run_id: int, seed: int | None, threshold: float | None
) -> RunDiagnostics:
    with workspace.read() as session:
        run = find_scored_run(session, run_id)
        seed = run.seeds[0] if seed is None else seed
        if seed not in run.seeds:
            raise LastlookError(f"This run's seeds are {', '.join(map(str, run.seeds))}. Choose one.", "seed")
        experiment, known = run.experiment, truth(workspace.files, run.experiment)
        schema, y = experiment.schema, known.y
        prediction, threshold = predictions(session, run, seed), threshold or run.threshold
        found = diagnose(schema.task, y, prediction, len(schema.classes), threshold)
        if residuals := found.residuals:
            names = identifier_columns(experiment)[:1]
            ids = (
                validation_columns(workspace.files, experiment, names)[residuals.positions, 0]
                if names
                else None
            )
            residuals.labels = row_labels(known.rows[residuals.positions], ids)
    return RunDiagnostics(
        seed=seed,
        threshold=threshold,
        metrics=scores(schema.task, y, prediction, threshold),
        diagnostics=found,
    )


def importance(workspace: Workspace, run_id: int) -> list[Importance]:
    with workspace.read() as session:
        run = find_scored_run(session, run_id)
        shares = {
            fit.id: weight
            for part, weight, _ in run.parts("first")
            for fit in part.fits_of("first")[: run.experiment.schema.folds]
        }
    table = errands.ask(workspace, "importance", run.experiment_id, shares)
    return [
        Importance(**row | {"effect": row["effect"] and json.loads(row["effect"])})
        for row in table.iter_rows(named=True)
    ]
