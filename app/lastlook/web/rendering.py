"""Templates to pages."""

from functools import partial
from typing import Any
from urllib.parse import quote, urlencode

from fastapi import Request, Response
from fastapi.responses import HTMLResponse

from lastlook.templating import templates
from lastlook.web.fields import labelled

templates.filters["labelled"] = labelled


def root_of(request: Request) -> str:
    """The way back to the first page. All addresses are relative, so any path prefix works unconfigured."""
    return "../" * (request.scope["path"].count("/") - 1) or "./"


def address_of(request: Request, **changes: object) -> str:
    """This page, from the root, with some parameters changed. None removes one."""
    kept = [pair for pair in request.query_params.multi_items() if pair[0] not in changes]
    query = urlencode(kept + [(name, str(value)) for name, value in changes.items() if value is not None])
    return f".{quote(request.scope['path'])}{'?' if query else ''}{query}"


def render(request: Request, template: str, *, status_code: int = 200, **context: Any) -> Response:
    context |= {
        "root": root_of(request),
        "address": partial(address_of, request),
        "asked_section": request.query_params.get("section"),
        "has_login": request.app.state.token is not None,
    }
    return HTMLResponse(templates.get_template(template).render(context), status_code)
