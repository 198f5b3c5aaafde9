"""The first page: upload, samples, and what the workspace holds."""

from fastapi import APIRouter, Request, Response

from lastlook.actions.data import datasets, locks, samples
from lastlook.tables.limits import MAX_BYTES
from lastlook.tables.read.options import ReadOptions
from lastlook.web.dependencies import Space
from lastlook.web.fields import fields_of
from lastlook.web.rendering import render

router = APIRouter()


@router.get("/")
def home_page(request: Request, workspace: Space) -> Response:
    with workspace.snapshot() as now:
        all_experiments, all_datasets = locks.list_experiments(now), datasets.list_all(now)
    return render(
        request,
        "home.html",
        samples=samples.list_all(),
        experiments=all_experiments,
        datasets=all_datasets,
        reading_fields=fields_of(ReadOptions),
        most_bytes=MAX_BYTES,
    )
