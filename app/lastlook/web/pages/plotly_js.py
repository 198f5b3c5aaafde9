"""The charting library, straight from its Python package, which is never imported."""

import gzip
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

from fastapi import APIRouter, Request, Response

from lastlook.templating import templates

PLOTLY = distribution("plotly")
SOURCE = Path(str(PLOTLY.locate_file("plotly/package_data/plotly.min.js")))
# The version in the address lets browsers keep the file for good.
ADDRESS = f"static/plotly-{PLOTLY.version}.min.js"

router = APIRouter()
templates.globals["PLOTLY"] = ADDRESS


@cache
def _compressed() -> bytes:
    return gzip.compress(SOURCE.read_bytes(), 6)


@router.get(f"/{ADDRESS}")
def plotly_js(request: Request) -> Response:
    headers = {"Cache-Control": "max-age=31536000, immutable", "Vary": "Accept-Encoding"}
    if "gzip" in request.headers.get("accept-encoding", ""):
        return Response(_compressed(), 200, headers | {"Content-Encoding": "gzip"}, "text/javascript")
    return Response(SOURCE.read_bytes(), 200, headers, "text/javascript")
