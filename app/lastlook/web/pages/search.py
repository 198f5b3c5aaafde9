"""A search: all its curves, its ranking and its nested estimate."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from lastlook.actions.data import experiments
from lastlook.actions.training import comparison, runs, searches
from lastlook.protocol.task import ACTIVE
from lastlook.schemas.requests import Id, NestedRequest, RunQuery
from lastlook.web.dependencies import Space
from lastlook.web.pages.fields import fields_of
from lastlook.web.pages.run_table import run_table
from lastlook.web.rendering import render

router = APIRouter()


@router.get("/searches/{id}")
def search_page(request: Request, workspace: Space, id: Id, query: Annotated[RunQuery, Query()]) -> Response:
    search = searches.get(workspace, id)
    winners = {fold.run_id for fold in search.nested.folds} if search.nested else set()
    return render(
        request,
        "search.html",
        experiment=experiments.get(workspace, search.experiment_id),
        search=search,
        active=search.status in ACTIVE,
        standing=comparison.standing(workspace, search.experiment_id),
        table=run_table(workspace, search.experiment_id, query.model_copy(update={"search_id": id})),
        winners={run.id: run.name for run in runs.get_many(workspace, winners)},
        nested_fields=fields_of(NestedRequest),
    )
