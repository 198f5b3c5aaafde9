"""Handles on runs and searches."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import polars as pl

from lastlook.client.connection import Connection, Handle, as_json, wait_until
from lastlook.client.frames import TableLike
from lastlook.errors import LastlookError
from lastlook.export.warned import with_warning
from lastlook.protocol.evaluation.effects import Effect
from lastlook.protocol.evaluation.subgroups import Subgroup
from lastlook.protocol.task import ACTIVE
from lastlook.schemas.insight import WorstRow
from lastlook.schemas.requests import SeedChoice
from lastlook.schemas.responses import (
    CurveView,
    ExperimentView,
    Importance,
    RankedRun,
    RunDiagnostics,
    RunView,
    SearchView,
)

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

CURVE_POINTS = 2000


def save(content: bytes, path: str | Path) -> Path:
    target = Path(path).expanduser()
    target.write_bytes(content)
    return target


def plot_curves(api: Connection, experiment: ExperimentView, runs: Sequence[RunView]) -> "Figure":
    from lastlook.client.figures import curves_figure

    def curves_of(run_id: int) -> list[CurveView]:
        return api.get(list[CurveView], f"/runs/{run_id}/curves", points=CURVE_POINTS)

    curves = [curve for run in runs for curve in curves_of(run.id)]
    return curves_figure(
        experiment, {run.id: run.name for run in runs}, curves, curves_of(experiment.baseline_id)
    )


def predict_at(api: Connection, path: str, table: TableLike, options: Any, **query: Any) -> pl.DataFrame:
    content = api.upload(
        f"{path}/predict", table, query | {"format": "parquet"}, options=as_json(options).decode()
    )
    return with_warning(pl.read_parquet(content), stacklevel=3)


class Run(RankedRun, Handle):
    """One model family with one set of settings. `rank` is set only where runs are listed."""

    @property
    def _path(self) -> str:
        return f"/runs/{self.id}"

    def _experiment(self) -> ExperimentView:
        return self._api.get(ExperimentView, f"/experiments/{self.experiment_id}")

    def wait(self, timeout: float | None = None) -> Self:
        """Until the run has ended. A failed or interrupted run raises its reason."""
        wait_until(lambda: self.refresh().status not in ACTIVE, timeout)
        if self.status == "failed":
            raise LastlookError(f"“{self.name}” failed. {self.error}")
        if self.status == "interrupted":
            raise LastlookError(f"The script that trains “{self.name}” was interrupted.")
        return self

    def stop(self) -> Self:
        """Ask the run to stop and keep its best weights. `wait` returns once it has."""
        return self._ask("POST", "/stop")

    def resume(self) -> Self:
        return self._ask("POST", "/resume")

    def change(self, **fields: Any) -> Self:
        """Set `name`, `note`, `archived` or `threshold`."""
        return self._ask("PATCH", body=fields)

    def curves(self) -> pl.DataFrame:
        """A row for each epoch of each fit."""
        whole = dict.fromkeys(("seed", "fold", "epoch"), pl.Int64)
        series = dict.fromkeys(("train_loss", "val_loss", "batch_loss", "monitored"), pl.Float64)
        rows = [
            (curve.seed, curve.fold, epoch, *values, epoch == curve.best_epoch)
            for curve in self._api.get(list[CurveView], f"{self._path}/curves")
            for epoch, *values in zip(curve.epoch, *(getattr(curve, name) for name in series), strict=True)
        ]
        return pl.DataFrame(rows, schema={**whole, **series, "kept": pl.Boolean}, orient="row")

    def plot(self) -> "Figure":
        """The loss curves, with the kept epochs and the baseline."""
        return plot_curves(self._api, self._experiment(), [self])

    def diagnostics(self, seed: int | None = None, threshold: float | None = None) -> RunDiagnostics:
        return self._api.get(RunDiagnostics, f"{self._path}/diagnostics", seed=seed, threshold=threshold)

    def importance(self) -> pl.DataFrame:
        """Permutation importance on the validation rows."""
        return pl.DataFrame([each.model_dump(exclude={"effect"}) for each in self._importances()])

    def effects(self) -> dict[str, Effect]:
        """How the prediction follows each of the most important features."""
        return {each.feature: each.effect for each in self._importances() if each.effect}

    def _importances(self) -> list[Importance]:
        return self._api.post(list[Importance], f"{self._path}/importance")

    def worst_rows(self) -> list[WorstRow]:
        """The validation rows with the largest losses, with their ids and values."""
        return self._api.get(list[WorstRow], f"{self._path}/worst-rows")

    def errors_by(self, column: str) -> list[Subgroup]:
        """Validation scores by the column's commonest values or its quartiles."""
        return self._api.get(list[Subgroup], f"{self._path}/errors", column=column)

    def validation_predictions(self) -> pl.DataFrame:
        """Each validation row's ids, target and prediction, averaged over seeds."""
        return self._api.download(f"{self._path}/predictions.csv")

    def predict(self, table: TableLike, seeds: SeedChoice | None = None, **options: Any) -> pl.DataFrame:
        """A row for each of the table's. Locked test rows get nulls, and the reason under `withheld`."""
        return predict_at(self._api, self._path, table, options, seeds=seeds)

    def repeat(self, predictions: TableLike) -> None:
        """For a run from a file: its model's validation predictions made anew, which its unlock needs."""
        self._api.upload(f"{self._path}/repeat", predictions)

    def save_bundle(self, path: str | Path, seeds: SeedChoice | None = None) -> Path:
        return save(self._api.send("GET", f"{self._path}/bundle", query={"seeds": seeds}), path)

    def save_onnx(self, path: str | Path, seeds: SeedChoice | None = None) -> Path:
        return save(self._api.send("GET", f"{self._path}/model.onnx", query={"seeds": seeds}), path)


class Search(SearchView, Handle):
    """Runs declared together."""

    @property
    def _path(self) -> str:
        return f"/searches/{self.id}"

    def wait(self, timeout: float | None = None) -> Self:
        """Until its runs, and its nested estimate if it has one, have ended."""

        def has_ended() -> bool:
            return self.refresh().status not in ACTIVE and not (self.nested and self.nested.status in ACTIVE)

        wait_until(has_ended, timeout)
        return self

    def stop(self) -> Self:
        return self._ask("POST", "/stop")

    def resume(self) -> Self:
        """Continue all of its stopped runs."""
        return self._ask("POST", "/resume")

    def estimate_nested(self, **fields: Any) -> Self:
        """Cross-validate the whole search over `outer_folds`. The result is in `nested` after `wait`."""
        return self._ask("POST", "/nested", fields)
