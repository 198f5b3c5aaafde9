"""A search: all its curves, its ranking and its nested estimate."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from lastlook.actions.data import experiments
from lastlook.actions.training import comparison, runs, searches
from lastlook.protocol.task import ACTIVE
from lastlook.schemas.requests import Id, NestedRequest
from lastlook.web.dependencies import Space
from lastlook.web.fields import fields_of
from lastlook.web.pages.run_table import TableQuery, run_table
from lastlook.web.rendering import render

router = APIRouter()


@router.get("/searches/{id}")
def search_page(
    request: Request, workspace: Space, id: Id, query: Annotated[TableQuery, Query()]
) -> Response:
    with workspace.snapshot() as now:
        search = searches.get(now, id)
        winners = {fold.run_id for fold in search.nested.folds} if search.nested else set()
        context: dict[str, Any] = {
            "experiment": experiments.get(now, search.experiment_id),
            "search": search,
            "active": search.status in ACTIVE,
            "can_resume": searches.can_resume(now, id),
            "standing": comparison.standing(now, search.experiment_id, id),
            "advised": comparison.standing(now, search.experiment_id).suggested,
            "table": run_table(now, search.experiment_id, query.model_copy(update={"search_id": id})),
            "winners": {run.id: run.name for run in runs.get_many(now, winners)},
        }
    return render(request, "search.html", nested_fields=fields_of(NestedRequest), **context)
