"""Every experiment that the workspace has had, deleted ones too."""

from fastapi import APIRouter, Request, Response

from lastlook.actions import final
from lastlook.web.dependencies import Space
from lastlook.web.rendering import render

router = APIRouter()


@router.get("/ledger")
def ledger_page(request: Request, workspace: Space) -> Response:
    return render(request, "ledger.html", entries=final.ledger_entries(workspace))
