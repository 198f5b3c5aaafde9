"""The pages. They read through actions; their forms write through the API."""

from fastapi import APIRouter

from lastlook.web.pages import (
    compare,
    dataset,
    experiment,
    final,
    home,
    launch,
    ledger,
    outside,
    plotly_js,
    run,
    search,
)

router = APIRouter(include_in_schema=False)

for module in (home, dataset, experiment, launch, run, search, compare, final, ledger, outside, plotly_js):
    router.include_router(module.router)
