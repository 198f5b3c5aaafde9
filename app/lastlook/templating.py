"""The Jinja environment that pages and the report share."""

import math
from datetime import datetime

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from pydantic_core import to_json

from lastlook.assets import asset_folder
from lastlook.families.registry import FAMILIES
from lastlook.protocol.comparison import VERDICT_WORDS, is_undecidable, verdict
from lastlook.protocol.formatting import counted, show_interval, show_number, show_value
from lastlook.protocol.intervals import Estimate
from lastlook.protocol.metrics import METRICS, MetricName


def _number(value: float | None, digits: int = 4) -> str:
    return "–" if value is None else show_number(value, digits)


def _moment(value: datetime) -> str:
    local = value.astimezone()
    return f"{local.day} {local:%b %Y, %H:%M}"


def _reach(estimate: Estimate) -> float:
    """A round number that a scale must reach to show the estimate, with room for an open end."""
    ends = [abs(end) for end in (estimate.value, estimate.low, estimate.high) if end is not None]
    largest = (max(ends) or 1) * (1 if len(ends) == 3 else 1.5)
    power = 10.0 ** math.floor(math.log10(largest))
    return next(step * power for step in (1, 2, 3, 5, 10) if step * power >= largest)


def _standing(difference: Estimate | None, metric: MetricName) -> str:
    """A verdict for a table's cell."""
    if is_undecidable(metric, difference):
        return "no verdict"
    return VERDICT_WORDS[verdict(metric, difference)].removesuffix(" of").removesuffix(" from")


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
    interval=show_interval,
    reach=_reach,
    standing=_standing,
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
