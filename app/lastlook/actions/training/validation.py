"""A run's predictions for the validation rows, and what can be read from them."""

from dataclasses import dataclass
from itertools import accumulate, pairwise
from threading import Condition

import numpy as np
from cachetools import LRUCache, cached
from sqlalchemy.orm import Session

from lastlook.actions.lookups import find_scored_run, fold_count
from lastlook.errors import LastlookError
from lastlook.protocol.diagnostics import diagnose
from lastlook.protocol.intervals import resampling_units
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


@dataclass(frozen=True)
class Truth:
    """The validation rows of all folds, one fold after another. A row met twice is one resampling unit."""

    y: Array
    units: Array | None
    folds: list[slice]
    fold_rows: list[Array]
    # For regression, how each fold's training rows standardise the target.
    scalings: list[Weights]


@cached(LRUCache(16), key=lambda files, experiment: experiment.folds_file, condition=Condition())
def truth(files: Files, experiment: Experiment) -> Truth:
    schema = experiment.schema
    folds = [load_fold(files, experiment.folds_file, number) for number in range(fold_count(experiment))]
    rows = np.concatenate([fold.validation for fold in folds])
    numbers, frame = read_development_rows(files, experiment, [schema.target])
    units = resampling_units(schema.split.method, load_split(files, experiment).units[rows])
    ends = pairwise(accumulate((len(fold.validation) for fold in folds), initial=0))
    y = targets(frame, schema)
    scalings = [
        fit_scaling(y[np.searchsorted(numbers, fold.train)], schema.target_scale, schema.non_negative)
        if schema.task == "regression"
        else {}
        for fold in folds
    ]
    slices, fold_rows = [slice(*end) for end in ends], [fold.validation for fold in folds]
    return Truth(y[np.searchsorted(numbers, rows)], units, slices, fold_rows, scalings)


def predictions(session: Session, run: Run, seed: int) -> Array:
    """One seed's predictions, in the order of `truth`."""
    fit_ids = [fit.id for fit in run.fits if fit.seed == seed]
    stored = read_artifacts(session, fit_ids, "predictions")
    if len(stored) < len(fit_ids):
        raise LastlookError(f"“{run.name}” is training again. Wait until it has finished.")
    return np.concatenate([unpack(stored[id])["prediction"] for id in fit_ids])


def diagnostics(
    workspace: Workspace, run_id: int, seed: int | None, threshold: float | None
) -> RunDiagnostics:
    with workspace.read() as session:
        run = find_scored_run(session, run_id)
        seed = run.seeds[0] if seed is None else seed
        if seed not in run.seeds:
            raise LastlookError(f"This run's seeds are {', '.join(map(str, run.seeds))}. Choose one.", "seed")
        schema, y = run.experiment.schema, truth(workspace.files, run.experiment).y
        prediction, threshold = predictions(session, run, seed), threshold or run.threshold
    return RunDiagnostics(
        seed=seed,
        threshold=threshold,
        metrics=scores(schema.task, y, prediction, threshold),
        diagnostics=diagnose(schema.task, y, prediction, len(schema.classes), threshold),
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
    return [Importance(**row) for row in table.iter_rows(named=True)]
