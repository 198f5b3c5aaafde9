"""The Jinja environment that pages and the report share."""

from datetime import datetime

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from pydantic_core import to_json

from lastlook.assets import asset_folder
from lastlook.families.registry import FAMILIES
from lastlook.protocol.comparison import VERDICT_WORDS
from lastlook.protocol.formatting import counted, show_number, show_value
from lastlook.protocol.metrics import METRICS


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
templates.globals.update(METRICS=METRICS, FAMILIES=FAMILIES, VERDICT_WORDS=VERDICT_WORDS)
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
