"""Handles on the final result, and on later cohorts."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

import polars as pl
from pydantic import PrivateAttr

from lastlook.client import held
from lastlook.client.connection import Handle, wait_until
from lastlook.client.frames import TableLike
from lastlook.client.runs import predict_at, save
from lastlook.errors import LastlookError
from lastlook.protocol.task import ACTIVE
from lastlook.schemas.responses import DatasetView, ExperimentView, RunView
from lastlook.schemas.results import CohortView, FinalView


class Scoring(FinalView, Handle):
    """The one scoring of a plan on some rows."""

    _experiment: ExperimentView = PrivateAttr()

    def _of(self, experiment: ExperimentView) -> Self:
        self._experiment = experiment
        return self

    def wait(self, timeout: float | None = None) -> Self:
        """Until the plan is scored, or waits for an outside run's answer. A failure raises its reason."""
        wait_until(lambda: self.refresh().status not in ACTIVE, timeout)
        if self.status == "failed":
            raise LastlookError(self.headline)
        return self

    def scores(self) -> pl.DataFrame:
        """Each test metric with its 95% interval, of both models, their difference and a constant guess."""
        sides = zip(("chosen", "baseline"), (result.metrics for result in self.results), strict=False)
        return pl.DataFrame(
            [
                {"of": side, "metric": metric, **estimate.model_dump()}
                for side, estimates in (*sides, ("difference", self.differences), ("constant", self.floor))
                for metric, estimate in estimates.items()
            ]
        )

    def predictions(self) -> pl.DataFrame:
        """The plan's predictions for the test rows."""
        return self._api.download(f"{self._path}/predictions.csv")

    def features(self) -> pl.DataFrame:
        """For a plan with an outside run: the opened rows' ids and features."""
        return self._api.download(f"{self._path}/features")

    def answer(self, run: RunView | int, predictions: TableLike) -> Self:
        """Send an outside run's predictions for those rows, and wait. The first complete answer stands."""
        self._api.upload(f"{self._path}/answers", predictions, {"run_id": getattr(run, "id", run)})
        return self.wait()

    def _completed(self, ready: Mapping[int, Callable[[pl.DataFrame], pl.DataFrame]]) -> Self:
        for run_id in [id for id in self.wait().awaited if id in ready]:
            self.answer(run_id, ready[run_id](self.features()))
        return self


class Cohort(CohortView, Scoring):
    """The frozen plan's result on a later table."""

    @property
    def _path(self) -> str:
        return f"/cohorts/{self.id}"


class Final(Scoring):
    """The result on the experiment's own test rows."""

    @property
    def _path(self) -> str:
        return f"/experiments/{self._experiment.id}/final"

    def score_cohort(self, dataset: DatasetView | int, *, accept_reuse: bool = False) -> Cohort:
        """Score the same models on a later labelled table, once, and wait for the result."""
        ready = held.get_ready(self._api, self.plan)
        body = {"dataset_id": getattr(dataset, "id", dataset), "accept_reuse": accept_reuse}
        return self._api.post(Cohort, f"{self._path}/cohorts", body)._of(self._experiment)._completed(ready)

    def cohorts(self) -> list[Cohort]:
        return [each._of(self._experiment) for each in self._api.get(list[Cohort], f"{self._path}/cohorts")]

    def predict(self, table: TableLike, **options: Any) -> pl.DataFrame:
        return predict_at(self._api, self._path, table, options)

    def save_bundle(self, path: str | Path) -> Path:
        return save(self._api.send("GET", f"{self._path}/bundle"), path)

    def save_onnx(self, path: str | Path) -> Path:
        return save(self._api.send("GET", f"{self._path}/model.onnx"), path)
