"""Runs: launching, curves, diagnostics and predictions."""

import json
from typing import Annotated

import polars as pl
from fastapi import APIRouter, Query, Response, UploadFile

from lastlook.actions import changes
from lastlook.actions.final import predictions
from lastlook.actions.training import blends, curves, mistakes, ranking, runs, validation
from lastlook.export.warned import summary
from lastlook.protocol.evaluation.subgroups import Subgroup
from lastlook.protocol.settings import MAX_EPOCHS
from lastlook.schemas.insight import WorstRow
from lastlook.schemas.requests import (
    BlendRequest,
    Epoch,
    Id,
    RunChange,
    RunQuery,
    RunRequest,
    Seed,
    SeedChoice,
    Threshold,
)
from lastlook.schemas.responses import CurveView, Importance, RunDiagnostics, RunPage, RunView
from lastlook.tables.writing import TableFormat
from lastlook.web.dependencies import (
    UPLOAD_BYTES,
    Csv,
    Download,
    Options,
    Points,
    RunIds,
    Space,
    table_download,
)

router = APIRouter(tags=["runs"])


@router.post("/experiments/{id}/runs", status_code=201)
def launch_run(workspace: Space, id: Id, request: RunRequest) -> RunView:
    """Launch one model family with one set of settings, over its seeds."""
    return runs.launch(workspace, id, request)


@router.post("/experiments/{id}/blends", status_code=201)
def launch_blend(workspace: Space, id: Id, request: BlendRequest) -> RunView:
    """Launch a weighted mean of some runs, as a run of its own."""
    return blends.launch(workspace, id, request)


@router.get("/experiments/{id}/runs")
def list_runs(workspace: Space, id: Id, query: Annotated[RunQuery, Query()]) -> RunPage:
    """A page of runs, the baseline among them."""
    return ranking.page(workspace, id, query)


@router.get("/experiments/{id}/runs.csv", response_class=Csv)
def download_runs(workspace: Space, id: Id, query: Annotated[RunQuery, Query()]) -> Csv:
    """Every matching run, with its scores and settings."""
    return Csv(ranking.table_csv(workspace, id, query), f"experiment-{id}-runs.csv")


@router.get("/experiments/{id}/curves.csv", response_class=Csv)
def download_many_curves(workspace: Space, id: Id, runs: RunIds, search_id: Id | None = None) -> Csv:
    """The curves of the given runs, or of a search."""
    run_ids = changes.watched_runs(workspace, id, runs, search_id)
    return Csv(curves.as_csv(workspace, run_ids), f"experiment-{id}-curves.csv")


@router.get("/runs/{id}")
def get_run(workspace: Space, id: Id) -> RunView:
    """A run and its fits."""
    return runs.get(workspace, id)


@router.patch("/runs/{id}")
def change_run(workspace: Space, id: Id, request: RunChange) -> RunView:
    """Rename, note or archive a run, or set its decision threshold."""
    return runs.change(workspace, id, request)


@router.post("/runs/{id}/stop")
def stop_run(workspace: Space, id: Id) -> RunView:
    """Stop a run and keep its best weights."""
    return runs.stop(workspace, id)


@router.post("/runs/{id}/resume")
def resume_run(workspace: Space, id: Id) -> RunView:
    """Continue a stopped run exactly where it left off."""
    return runs.resume(workspace, id)


@router.get("/runs/{id}/curves", response_model=list[CurveView])
def get_curves(
    workspace: Space, id: Id, points: Points = None, first: Epoch = 1, last: Epoch = MAX_EPOCHS
) -> Response:
    """Each fit's losses from the `first` epoch to the `last`, a list a series."""
    return Response(curves.as_json(workspace, id, points, first, last), media_type="application/json")


@router.get("/runs/{id}/curves.csv", response_class=Csv)
def download_curves(workspace: Space, id: Id) -> Csv:
    """Each fit's losses, a row an epoch."""
    return Csv(curves.as_csv(workspace, [id]), f"run-{id}-curves.csv")


@router.get("/runs/{id}/diagnostics")
def get_diagnostics(
    workspace: Space, id: Id, seed: Seed | None = None, threshold: Threshold | None = None
) -> RunDiagnostics:
    """Confusion matrix, ROC, precision-recall, calibration or residuals, on validation rows."""
    return validation.diagnostics(workspace, id, seed, threshold)


@router.get("/runs/{id}/worst-rows")
def get_worst_rows(workspace: Space, id: Id) -> list[WorstRow]:
    """The validation rows with the largest losses, with their ids and values."""
    return mistakes.worst_rows(workspace, mistakes.validated(workspace, id))


@router.get("/runs/{id}/errors")
def get_errors_by_column(workspace: Space, id: Id, column: str) -> list[Subgroup]:
    """Validation scores by the levels or quartiles of any column."""
    return mistakes.by_column(workspace, mistakes.validated(workspace, id), column)


@router.get("/runs/{id}/predictions.csv", response_class=Csv)
def download_validation_predictions(workspace: Space, id: Id, format: TableFormat = "csv") -> Download:
    """Each validation row's ids, target and prediction, averaged over seeds."""
    table = mistakes.predictions_table(workspace, mistakes.validated(workspace, id))
    return table_download(table, f"run-{id}-validation-predictions", format)


@router.post("/runs/{id}/importance")
def measure_importance(workspace: Space, id: Id) -> list[Importance]:
    """Permutation importance on validation rows, and the effects of the most important features."""
    return validation.importance(workspace, id)


@router.post("/runs/{id}/predict", response_class=Csv, max_body_size=UPLOAD_BYTES)
def predict_with_run(
    workspace: Space,
    id: Id,
    file: UploadFile,
    options: Options,
    seeds: SeedChoice | None = None,
    format: TableFormat = "csv",
) -> Download:
    """Predict for an uploaded table. Locked rows are withheld."""
    selection = predictions.of_run(workspace, id, seeds)
    return predictions_download(predictions.predict(workspace, selection, file.file, options), format)


def predictions_download(table: pl.DataFrame, format: TableFormat) -> Download:
    response = table_download(table, "predictions", format)
    withheld = table["withheld"].count() if "withheld" in table.columns else 0
    about = {"X-Rows": table.height, "X-Withheld-Rows": withheld, "X-Warnings": summary(table)}
    response.headers.update({name: json.dumps(value) for name, value in about.items()})
    return response
