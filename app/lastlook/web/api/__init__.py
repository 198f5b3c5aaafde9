"""The JSON API. Each route hands its request to one action."""

from fastapi import APIRouter

from lastlook.actions import changes
from lastlook.schemas.responses import ErrorView, Health
from lastlook.web.api import (
    datasets,
    events,
    experiment_files,
    experiments,
    exports,
    final,
    outside,
    runs,
    searches,
)
from lastlook.web.dependencies import Space

router = APIRouter(prefix="/api", responses={"4XX": {"model": ErrorView}})


@router.get("/health")
async def health(workspace: Space) -> Health:
    """How many workers are ready."""
    return changes.health(workspace)


for module in (datasets, experiments, runs, searches, final, outside, exports, experiment_files, events):
    router.include_router(module.router)
