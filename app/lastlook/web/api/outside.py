"""Models that are trained outside Lastlook."""

from typing import Annotated

from fastapi import APIRouter, Form, UploadFile

from lastlook.actions.final import cohorts, unlocking
from lastlook.actions.outside import answers, development, scripts
from lastlook.schemas.outside import OutsideRequest, ScriptOrders, ScriptReport
from lastlook.schemas.requests import Id, Name
from lastlook.schemas.responses import RunView
from lastlook.schemas.results import CohortView, FinalView
from lastlook.tables.writing import TableFormat
from lastlook.web.dependencies import UPLOAD_BYTES, Csv, Download, Space, table_download

REPORT_BYTES = 256 * 2**20

router = APIRouter(tags=["outside models"])


@router.get("/experiments/{id}/development", response_class=Csv)
def download_development_rows(workspace: Space, id: Id, format: TableFormat = "csv") -> Download:
    """The training and validation rows with their ids and folds. This counts as developing on them."""
    return table_download(development.hand_out(workspace, id), f"experiment-{id}-development", format)


@router.post("/experiments/{id}/outside-predictions", status_code=201, max_body_size=UPLOAD_BYTES)
def add_outside_predictions(
    workspace: Space,
    id: Id,
    file: UploadFile,
    name: Annotated[Name | None, Form()] = None,
    description: Annotated[str, Form(max_length=1000)] = "",
) -> RunView:
    """Add a run from a file of validation predictions."""
    return scripts.add_file(workspace, id, file.file, name, description)


@router.post("/experiments/{id}/outside-runs", status_code=201)
def register_outside_run(workspace: Space, id: Id, request: OutsideRequest) -> RunView:
    """Declare a run that a script is about to train."""
    return scripts.register(workspace, id, request)


@router.post("/runs/{id}/reports", max_body_size=REPORT_BYTES)
def report_from_script(workspace: Space, id: Id, report: ScriptReport) -> ScriptOrders:
    """A script's new epochs. The answer says whether it is to stop."""
    return scripts.report(workspace, id, report)


@router.post("/runs/{id}/repeat", status_code=204, max_body_size=UPLOAD_BYTES)
def repeat_validation_predictions(workspace: Space, id: Id, file: UploadFile) -> None:
    """Show that an outside model still gives its validation predictions. Its unlock needs that."""
    answers.repeat(workspace, id, file.file)


@router.get("/experiments/{id}/final/features", response_class=Csv)
@router.get("/cohorts/{id}/features", response_class=Csv, operation_id="download_cohort_features")
def download_test_features(workspace: Space, id: Id, format: TableFormat = "csv") -> Download:
    """The opened rows' ids and features, without the target, for a plan with an outside run."""
    return table_download(answers.test_features(workspace, id), f"test-features-{id}", format)


@router.post("/experiments/{id}/final/answers", status_code=202, max_body_size=UPLOAD_BYTES)
def answer_for_test_rows(workspace: Space, id: Id, run_id: Id, file: UploadFile) -> FinalView:
    """An outside run's test predictions. The first complete answer stands."""
    unlocking.get(workspace, id)
    answers.answer(workspace, id, run_id, file.file)
    return unlocking.get(workspace, id)


@router.post("/cohorts/{id}/answers", status_code=202, max_body_size=UPLOAD_BYTES)
def answer_for_cohort(workspace: Space, id: Id, run_id: Id, file: UploadFile) -> CohortView:
    """An outside run's predictions for a later cohort."""
    cohorts.get(workspace, id)
    answers.answer(workspace, id, run_id, file.file)
    return cohorts.get(workspace, id)
