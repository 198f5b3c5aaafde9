"""How to bring a model that is trained elsewhere."""

from fastapi import APIRouter, Request, Response

from lastlook.actions.data import experiments
from lastlook.protocol.outside import own_column
from lastlook.schemas.requests import Id
from lastlook.web.dependencies import Space
from lastlook.web.rendering import render

router = APIRouter()


@router.get("/experiments/{id}/outside")
def outside_page(request: Request, workspace: Space, id: Id) -> Response:
    with workspace.snapshot() as now:
        experiment = experiments.get(now, id)
    columns = {name: own_column(name, experiment.design) for name in ("row_id", "fold")}
    return render(request, "outside.html", experiment=experiment, columns=columns)
