"""What users take away: bundles, ONNX graphs and the report."""

from fastapi import APIRouter

from lastlook.actions.final import exports, predictions
from lastlook.report import contents
from lastlook.report.html import as_html
from lastlook.schemas.report import Report
from lastlook.schemas.requests import Id, SeedChoice
from lastlook.web.dependencies import Download, Json, Space

router = APIRouter(tags=["exports"])


class Zip(Download):
    media_type = "application/zip"


class Html(Download):
    media_type = "text/html"


@router.get("/runs/{id}/bundle", response_class=Zip)
def download_run_bundle(workspace: Space, id: Id, seeds: SeedChoice | None = None) -> Zip:
    """A run's model with all that it takes to rebuild it. The export is recorded."""
    return Zip(*exports.export(workspace, predictions.of_run(workspace, id, seeds), "bundle"))


@router.get("/runs/{id}/model.onnx", response_class=Download)
def download_run_onnx(workspace: Space, id: Id, seeds: SeedChoice | None = None) -> Download:
    """A run's model as ONNX, with its preprocessing. The export is recorded."""
    return Download(*exports.export(workspace, predictions.of_run(workspace, id, seeds), "onnx"))


@router.get("/experiments/{id}/final/bundle", response_class=Zip)
def download_final_bundle(workspace: Space, id: Id) -> Zip:
    """The final model with its test result, and all that it takes to rebuild both."""
    return Zip(*exports.export(workspace, predictions.of_final(workspace, id), "bundle", final=True))


@router.get("/experiments/{id}/final/model.onnx", response_class=Download)
def download_final_onnx(workspace: Space, id: Id) -> Download:
    """The final model as ONNX, with its preprocessing."""
    return Download(*exports.export(workspace, predictions.of_final(workspace, id), "onnx", final=True))


@router.get("/experiments/{id}/report.html", response_class=Html)
def download_report(workspace: Space, id: Id) -> Html:
    """The report as one printable file. Before the unlock, it says that the test set is locked."""
    gathered = contents.get(workspace, id)
    return Html(as_html(gathered), f"{gathered.experiment.name}-report.html")


@router.get("/experiments/{id}/report.json", response_model=Report)
def download_report_data(workspace: Space, id: Id) -> Json:
    """All that the report is made from."""
    gathered = contents.get(workspace, id)
    return Json(gathered.model_dump_json().encode(), f"{gathered.experiment.name}-report.json")
