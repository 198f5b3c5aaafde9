"""Searches and their nested estimates."""

from fastapi import APIRouter

from lastlook.actions.training import nested, searches
from lastlook.schemas.requests import Id, NestedRequest, SearchRequest
from lastlook.schemas.responses import SearchPreview, SearchView
from lastlook.web.dependencies import Space

router = APIRouter(tags=["searches"])


@router.post("/experiments/{id}/searches", status_code=201)
def launch_search(workspace: Space, id: Id, request: SearchRequest) -> SearchView:
    """Launch a run for every combination of values and draw from ranges."""
    return searches.launch(workspace, id, request)


@router.get("/experiments/{id}/searches")
def list_searches(workspace: Space, id: Id) -> list[SearchView]:
    """An experiment's searches, oldest first."""
    return searches.list_all(workspace, id)


@router.post("/experiments/{id}/searches/preview")
def preview_search(workspace: Space, id: Id, request: SearchRequest) -> SearchPreview:
    """Count a search's runs and fits without launching it."""
    return searches.preview(workspace, id, request)


@router.get("/experiments/{id}/searches/recommended")
def preview_recommended_search(workspace: Space, id: Id) -> SearchPreview:
    """What the recommended search would launch."""
    return searches.preview(workspace, id, None)


@router.post("/experiments/{id}/searches/recommended", status_code=201)
def launch_recommended_search(workspace: Space, id: Id) -> SearchView:
    """Launch a few runs of each family that were not tried yet, then their blend."""
    return searches.launch_recommended(workspace, id)


@router.get("/searches/{id}")
def get_search(workspace: Space, id: Id) -> SearchView:
    """A search, with its nested estimate if it has one."""
    return searches.get(workspace, id)


@router.post("/searches/{id}/stop")
def stop_search(workspace: Space, id: Id) -> SearchView:
    """Stop all of a search's runs."""
    return searches.stop(workspace, id)


@router.post("/searches/{id}/resume")
def resume_search(workspace: Space, id: Id) -> SearchView:
    """Continue all of a search's stopped runs, each exactly where it left off."""
    return searches.resume(workspace, id)


@router.post("/searches/{id}/nested", status_code=202)
def launch_nested(workspace: Space, id: Id, request: NestedRequest) -> SearchView:
    """Estimate what the whole search is worth, by nested cross-validation."""
    nested.launch(workspace, id, request)
    return searches.get(workspace, id)
