"""Templates to pages."""

from typing import Any

from fastapi import Request, Response
from fastapi.responses import HTMLResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from lastlook.assets import asset_folder

templates = Environment(
    loader=FileSystemLoader(asset_folder("templates")),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def root_of(request: Request) -> str:
    """The way back to the first page. All addresses are relative, so any path prefix works unconfigured."""
    return "../" * (request.scope["path"].count("/") - 1) or "./"


def render(request: Request, template: str, *, status_code: int = 200, **context: Any) -> Response:
    return HTMLResponse(
        templates.get_template(template).render(root=root_of(request), **context), status_code
    )
