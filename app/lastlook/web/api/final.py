"""The plan, the unlock and the final result."""

from fastapi import APIRouter, Response, UploadFile

from lastlook.actions.data import locks
from lastlook.actions.final import cohorts, plans, predictions, scored_rows, unlocking
from lastlook.schemas.requests import CohortRequest, Id, PlanRequest, UnlockRequest
from lastlook.schemas.results import CohortView, FinalView, LedgerEntry, PlanView
from lastlook.tables.writing import TableFormat
from lastlook.web.api.runs import predictions_download
from lastlook.web.dependencies import UPLOAD_BYTES, Csv, Download, Options, Space, table_download

router = APIRouter(tags=["final evaluation"])


@router.post("/experiments/{id}/plan")
def preview_plan(workspace: Space, id: Id, request: PlanRequest) -> PlanView:
    """What an unlock would do. Nothing is opened."""
    return plans.preview(workspace, id, request)


@router.post("/experiments/{id}/final", status_code=202, responses={200: {"model": FinalView}})
def unlock(workspace: Space, id: Id, request: UnlockRequest, response: Response) -> FinalView:
    """Freeze the plan and open the test set, once. The same plan again gives 200, and another 409."""
    view, opened_now = unlocking.unlock(workspace, id, request)
    response.status_code = 202 if opened_now else 200
    return view


@router.post("/experiments/{id}/final/cancel", status_code=204)
def cancel_unlock(workspace: Space, id: Id) -> None:
    """Withdraw the plan while its models are refitted, and the test rows are still unread."""
    unlocking.cancel(workspace, id)


@router.get("/experiments/{id}/final")
def get_final(workspace: Space, id: Id) -> FinalView:
    """The final result, or 404 while the test set is locked."""
    return unlocking.get(workspace, id)


@router.get("/experiments/{id}/final/predictions.csv", response_class=Csv)
@router.get("/cohorts/{id}/predictions.csv", response_class=Csv, operation_id="download_cohort_predictions")
def download_test_predictions(workspace: Space, id: Id, format: TableFormat = "csv") -> Download:
    """The plan's predictions for the test rows."""
    return table_download(scored_rows.table(workspace, id), f"experiment-{id}-test-predictions", format)


@router.post("/experiments/{id}/final/predict", response_class=Csv, max_body_size=UPLOAD_BYTES)
def predict_with_final(
    workspace: Space, id: Id, file: UploadFile, options: Options, format: TableFormat = "csv"
) -> Download:
    """Predict for an uploaded table with the final model."""
    return predictions_download(
        predictions.predict(workspace, predictions.of_final(workspace, id), file.file, options), format
    )


@router.post("/experiments/{id}/final/cohorts", status_code=202, responses={200: {"model": CohortView}})
def score_cohort(workspace: Space, id: Id, request: CohortRequest, response: Response) -> CohortView:
    """Score the frozen plan on a later labelled table, once. The same table again gives 200."""
    view, opened_now = cohorts.score(workspace, id, request)
    response.status_code = 202 if opened_now else 200
    return view


@router.get("/experiments/{id}/final/cohorts")
def list_cohorts(workspace: Space, id: Id) -> list[CohortView]:
    """Every later table on which the plan was scored, oldest first."""
    return cohorts.list_all(workspace, id)


@router.get("/cohorts/{id}")
def get_cohort(workspace: Space, id: Id) -> CohortView:
    """The result on a later table."""
    return cohorts.get(workspace, id)


@router.get("/ledger")
def get_ledger(workspace: Space) -> list[LedgerEntry]:
    """Every experiment that the workspace has had, deleted ones too, with its final result."""
    return locks.ledger_entries(workspace)
