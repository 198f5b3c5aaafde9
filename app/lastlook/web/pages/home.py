"""The first page: upload, samples, and what the workspace holds."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from fastapi import APIRouter, Request, Response

from lastlook.actions.data import datasets, locks, samples
from lastlook.schemas.requests import Id
from lastlook.tables.limits import MAX_BYTES
from lastlook.tables.read.options import ReadOptions
from lastlook.web.dependencies import Space
from lastlook.web.fields import fields_of
from lastlook.web.rendering import render

PAGE_ROWS = 25

T = TypeVar("T")

router = APIRouter()


@dataclass(frozen=True)
class Listing(Generic[T]):
    """One page of the `total` that match."""

    shown: list[T]
    offset: int
    total: int
    limit: int = PAGE_ROWS


def _listing(found: list[T], offset: int) -> Listing[T]:
    offset = offset if offset < len(found) else 0
    return Listing(found[offset : offset + PAGE_ROWS], offset, len(found))


@router.get("/")
def home_page(
    request: Request, workspace: Space, text: str = "", offset: Id = 0, dataset_offset: Id = 0
) -> Response:
    def matches(*names: str) -> bool:
        return all(word in " ".join(names).casefold() for word in text.casefold().split())

    with workspace.snapshot() as now:
        all_experiments, all_datasets = locks.list_experiments(now), datasets.list_all(now)
    found = [each for each in all_experiments if matches(each.name, each.target, each.dataset_name)]
    return render(
        request,
        "home.html",
        samples=samples.list_all(),
        text=text,
        has_experiments=bool(all_experiments),
        experiments=_listing(found, offset),
        datasets=_listing([each for each in all_datasets if matches(each.name)], dataset_offset),
        reading_fields=fields_of(ReadOptions),
        most_bytes=MAX_BYTES,
    )
