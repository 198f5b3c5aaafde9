"""Where a run goes wrong on the validation rows. Its prediction here is the mean of its seeds'."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from lastlook.actions.lookups import column_kinds, find_baseline, find_scored_run
from lastlook.actions.training import validation
from lastlook.errors import LastlookError
from lastlook.export.prediction_table import in_user_terms, prediction_table
from lastlook.protocol.evaluation.subgroups import Subgroup, score_subgroups
from lastlook.protocol.measures import decide, log_losses
from lastlook.protocol.task import Array
from lastlook.schemas.insight import WorstRow
from lastlook.store.models import Experiment
from lastlook.store.workspace import Workspace
from lastlook.tables.value_text import labels

WORST_ROWS = 20
MOST_VALUES = 30


@dataclass(frozen=True)
class Validated:
    """`predictions` are the run's, and then the baseline's unless that is the run or has none."""

    experiment: Experiment
    truth: validation.Truth
    predictions: list[Array]
    threshold: float


def validated(workspace: Workspace, run_id: int) -> Validated:
    with workspace.read() as session:
        run = find_scored_run(session, run_id)
        experiment, baseline = run.experiment, find_baseline(session, run.experiment_id)
        runs = [run] + [baseline] * (baseline is not run and baseline.score is not None)
        predictions = [validation.mean_prediction(session, each, each.seeds) for each in runs]
        assert experiment.dataset  # Loaded while there is a session.
        return Validated(
            experiment, validation.truth(workspace.files, experiment), predictions, run.threshold
        )


def worst_rows(workspace: Workspace, run: Validated) -> list[WorstRow]:
    schema, y, prediction = run.experiment.schema, run.truth.y, run.predictions[0]
    scaled = np.log1p if schema.target_scale == "log" else np.asarray
    losses = log_losses(y, prediction) if schema.classes else np.abs(scaled(y) - scaled(prediction))
    order = np.argsort(-losses, kind="stable")
    # Under repeated folds, a row is listed at its worst.
    worst = order[np.sort(np.unique(run.truth.rows[order], return_index=True)[1])[:WORST_ROWS]]
    names = [*validation.identifier_columns(run.experiment), *schema.features][:MOST_VALUES]
    values = validation.validation_columns(workspace.files, run.experiment, names)[worst]
    decided = decide(prediction[worst], run.threshold) if schema.classes else prediction[worst]
    cells = zip(in_user_terms(schema, y[worst]), in_user_terms(schema, decided), strict=True)
    return [
        WorstRow(
            row=run.truth.rows[place],
            actual=actual,
            predicted=predicted,
            probability_of_actual=np.exp(-losses[place]) if schema.classes else None,
            loss=losses[place],
            values=its_values,
        )
        for place, (actual, predicted), its_values in zip(
            worst, cells, pl.DataFrame([labels(each) for each in values]).iter_rows(named=True), strict=True
        )
    ]


def by_column(workspace: Workspace, run: Validated, column: str) -> list[Subgroup]:
    experiment, truth = run.experiment, run.truth
    if column not in column_kinds(experiment.dataset):
        raise LastlookError(f"There is no column '{column}'.", "column")
    values = validation.validation_columns(workspace.files, experiment, [column])[:, 0]
    return list(
        score_subgroups(
            experiment.schema, values, values, truth.y, run.predictions, truth.units, run.threshold, [{}, {}]
        )
    )


def predictions_table(workspace: Workspace, run: Validated) -> pl.DataFrame:
    schema, truth = run.experiment.schema, run.truth
    folds = np.repeat(np.arange(len(truth.folds)) + 1, [len(rows) for rows in truth.fold_rows])
    own = pl.DataFrame({"row": truth.rows, "fold": folds, "actual": in_user_terms(schema, truth.y)})
    own = own.hstack(prediction_table(schema, run.predictions[0], run.threshold))
    names = [name for name in validation.telling_columns(run.experiment) if name not in own.columns]
    ids = validation.validation_columns(workspace.files, run.experiment, names) if names else pl.DataFrame()
    table = pl.DataFrame([*own[:, :2], *map(labels, ids), *own[:, 2:]])
    return table[np.argsort(truth.rows, kind="stable")]
