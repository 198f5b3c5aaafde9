"""The first page: upload, samples, and what the workspace holds."""

from fastapi import APIRouter, Request, Response

from lastlook.actions.data import datasets, experiments, samples
from lastlook.tables.limits import MAX_BYTES
from lastlook.tables.read.options import ReadOptions
from lastlook.web.dependencies import Space
from lastlook.web.pages.fields import fields_of
from lastlook.web.rendering import render

router = APIRouter()


@router.get("/")
def home_page(request: Request, workspace: Space) -> Response:
    return render(
        request,
        "home.html",
        samples=samples.list_all(),
        experiments=experiments.list_all(workspace),
        datasets=datasets.list_all(workspace),
        reading_fields=fields_of(ReadOptions),
        most_bytes=MAX_BYTES,
    )
