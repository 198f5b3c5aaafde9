"""Every experiment that the workspace has had, deleted ones too."""

from fastapi import APIRouter, Request, Response

from lastlook.actions.data import locks
from lastlook.web.dependencies import Space
from lastlook.web.rendering import render

router = APIRouter()


@router.get("/ledger")
def ledger_page(request: Request, workspace: Space) -> Response:
    with workspace.snapshot() as now:
        entries = locks.ledger_entries(now)
    return render(request, "ledger.html", entries=entries)
