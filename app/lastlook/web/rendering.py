"""Templates to pages."""

from datetime import datetime
from functools import partial
from typing import Any
from urllib.parse import quote, urlencode

from fastapi import Request, Response
from fastapi.responses import HTMLResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from pydantic_core import to_json

from lastlook.assets import asset_folder
from lastlook.protocol.comparison import VERDICT_WORDS
from lastlook.protocol.metrics import METRICS
from lastlook.protocol.search import show_value
from lastlook.protocol.settings import FAMILY_NAMES
from lastlook.protocol.wording import counted, show_number


def _number(value: float | None, digits: int = 4) -> str:
    return "–" if value is None else show_number(value, digits)


def _moment(value: datetime) -> str:
    local = value.astimezone()
    return f"{local.day} {local:%b %Y, %H:%M}"


templates = Environment(
    loader=FileSystemLoader(asset_folder("templates")),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.globals.update(METRICS=METRICS, FAMILY_NAMES=FAMILY_NAMES, VERDICT_WORDS=VERDICT_WORDS)
templates.filters.update(
    number=_number,
    moment=_moment,
    counted=counted,
    setting=show_value,
    thousands="{:,}".format,
    pair=lambda value: (value, value),
    # Unlike `capitalize`, it leaves "ROC AUC" alone.
    sentence=lambda text: text[:1].upper() + text[1:],
    # Plain text, so that it is escaped like any other value of an attribute.
    json=lambda value: to_json(value, inf_nan_mode="null").decode(),
)


def root_of(request: Request) -> str:
    """The way back to the first page. All addresses are relative, so any path prefix works unconfigured."""
    return "../" * (request.scope["path"].count("/") - 1) or "./"


def _address(request: Request, **changes: object) -> str:
    """This page, from the root, with some parameters changed. None removes one."""
    kept = [pair for pair in request.query_params.multi_items() if pair[0] not in changes]
    query = urlencode(kept + [(name, str(value)) for name, value in changes.items() if value is not None])
    return f".{quote(request.scope['path'])}{'?' if query else ''}{query}"


def render(request: Request, template: str, *, status_code: int = 200, **context: Any) -> Response:
    page = templates.get_template(template)
    return HTMLResponse(
        page.render(root=root_of(request), address=partial(_address, request), **context), status_code
    )
