"""95% intervals for scores and for paired differences. docs/intervals.md has the method and its coverage."""

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np
from pydantic import BaseModel, ConfigDict

from lastlook.protocol import metrics
from lastlook.protocol.influence import influence
from lastlook.protocol.task import Array, MetricName, SplitMethod, Task

QUANTILE = 0.975
Z = NormalDist().inv_cdf(QUANTILE)
PRIOR_WEIGHT = 0.7


class Estimate(BaseModel):
    """A value with its 95% interval. The ends are None where the rows allow none, as with a single group."""

    model_config = ConfigDict(allow_inf_nan=False, frozen=True)

    value: float
    low: float | None
    high: float | None


def estimates(
    task: Task, y: Array, prediction: Array, units: Array | None = None, threshold: float = 0.5
) -> dict[MetricName, Estimate]:
    """Every defined metric of the task. Rows that share one of `units` are not independent."""
    found = {}
    for name, value in metrics.scores(task, y, prediction, threshold).items():
        rows, unseen = influence(name, y, prediction, threshold, value)
        metric = metrics.METRICS[name]
        found[name] = _estimate(value, _margins(rows, units, [unseen]), metric.least, metric.most)
    return found


def difference(
    name: MetricName,
    y: Array,
    first: Sequence[Array],
    second: Sequence[Array],
    units: Array | None = None,
    thresholds: tuple[float, float] = (0.5, 0.5),
) -> Estimate | None:
    """First minus second on the same rows. A side has one prediction a seed, and the mean of their scores."""
    value, rows, unseen = 0.0, np.zeros(len(y)), 0.0
    for sign, side, threshold in zip((1, -1), (first, second), thresholds, strict=True):
        for prediction in side:
            own = metrics.score(name, y, prediction, threshold)
            if math.isnan(own):
                return None
            pull = influence(name, y, prediction, threshold, own)
            value += sign * own / len(side)
            rows += sign * pull.rows / len(side)
    return _estimate(value, _margins(rows, units, [unseen]), -math.inf, math.inf)


def resampling_units(method: SplitMethod, units: Array) -> Array | None:
    """A split's units as those of an interval: blocks of consecutive ones in time, otherwise themselves."""
    distinct, index = np.unique(units, return_inverse=True)
    if method in ("time", "ordered"):
        blocks = min(len(distinct), max(6, round(len(units) ** (1 / 3))))
        return index * blocks // max(len(distinct), 1)
    return None if len(distinct) == len(units) else index


def _estimate(value: float, margins: tuple[float, float], least: float, most: float) -> Estimate:
    low, high = value - margins[0], value + margins[1]
    if not (math.isfinite(low) and math.isfinite(high)):
        return Estimate(value=value, low=None, high=None)
    return Estimate(value=value, low=max(low, least), high=min(high, most))


def _margins(rows: Array, units: Array | None, unseen: list[float]) -> tuple[float, float]:
    from scipy.special import stdtrit

    pulls = rows if units is None else np.bincount(np.unique(units, return_inverse=True)[1], rows)
    if len(pulls) < 2:
        return math.nan, math.nan
    margin = float(stdtrit(len(pulls) - 1, QUANTILE)) * math.hypot(
        *unseen, metrics.root_mean_square(pulls) * math.sqrt(len(pulls))
    )
    return margin, margin
