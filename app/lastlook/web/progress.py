"""A request that names itself in X-Progress can be asked after while it runs."""

from typing import Annotated

from fastapi import APIRouter, Path
from pydantic import BaseModel
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from lastlook import meter

_shares: dict[str, float] = {}

router = APIRouter(prefix="/api", tags=["server"])


class Progress(BaseModel):
    share: float | None


@router.get("/progress/{name}")
async def get_progress(name: Annotated[str, Path(max_length=100)]) -> Progress:
    """The share done of the request whose X-Progress header is this name, or null if it reports none."""
    return Progress(share=_shares.get(name))


class Metered:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        name = Headers(scope=scope).get("x-progress", "") if scope["type"] == "http" else ""

        def note(share: float) -> None:
            _shares[name] = max(share, _shares.get(name, 0))

        try:
            with meter.watched_by(note if name else None):
                await self.app(scope, receive, send)
        finally:
            _shares.pop(name, None)
