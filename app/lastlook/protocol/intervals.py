"""95% intervals for scores and for paired differences. docs/intervals.md has the method."""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from statistics import NormalDist
from typing import TypeAlias

import numpy as np
from pydantic import BaseModel, ConfigDict

from lastlook.protocol import measures, metrics
from lastlook.protocol.metrics import METRICS, Metric, MetricName, influence
from lastlook.protocol.task import Array, SplitMethod, Task

QUANTILE = 0.975
Z = NormalDist().inv_cdf(QUANTILE)

# Chosen by simulation. After changing one, run benchmarks.coverage and update the docs.
ADDED_AT_EACH_EXTREME = 2
ADDED_TO_VARIANCE = 2.5
MOST_SKEW = 3
FEWEST_BLOCKS = 6
# The rows that it takes, for each unit of excess kurtosis, to bound a mean loss from above.
ROWS_FOR_TAIL = 10
NORMAL_KURTOSIS = 3

Heaviness: TypeAlias = Mapping[MetricName, float]


class Estimate(BaseModel):
    """A value with its 95% interval. An end is None where the rows allow none.

    A single group allows neither, and a heavy tail of errors does not allow the bad one.
    """

    model_config = ConfigDict(allow_inf_nan=False, frozen=True)

    value: float
    low: float | None
    high: float | None


@np.errstate(all="ignore")
def heaviness(task: Task, y: Array, prediction: Array) -> dict[MetricName, float]:
    """For each metric that has unbounded losses, their mean square over their squared mean."""
    found = {}
    for name, metric in METRICS.items():
        if metric.task == task and (losses := metric.unbounded_losses(y, prediction)) is not None:
            found[name] = float(np.square(losses / measures.mean(losses)).mean())
    return {name: value for name, value in found.items() if math.isfinite(value)}


def is_unbounded(name: MetricName, rows: int, *seen: Heaviness) -> bool:
    """Whether errors too rare for so many rows to show could decide the score."""
    return any(ROWS_FOR_TAIL * (each.get(name, 0) - NORMAL_KURTOSIS) > rows for each in seen)


@np.errstate(all="ignore")
def estimates(
    task: Task,
    y: Array,
    prediction: Array,
    units: Array | None = None,
    threshold: float = 0.5,
    known: Heaviness | None = None,
) -> dict[MetricName, Estimate]:
    """Every defined metric of the task. Rows that share one of `units` are not taken as independent.

    `known` is the same model's heaviness on other rows, which may show a tail that these lack.
    """
    units, together = _dependence(task, y, units)
    found, tails = {}, (heaviness(task, y, prediction), known or {})
    for name, value in metrics.scores(task, y, prediction, threshold).items():
        metric = METRICS[name]
        rows, possible = influence(name, y, prediction, threshold, value)
        order = -1 if metric.higher_is_better else 1
        better, worse = _margins(metric, rows, units, possible, together)[::order]
        if (units is not None or task == "regression") and (distance := abs(value - metric.perfect)):
            # On a log scale the bad side is long, however few units show it, and an error never reaches zero.
            worse = max(worse, distance * np.expm1(_plain_margin(_by_unit(rows, units)) / distance))
            better = -distance * np.expm1(-better / distance) if task == "regression" else better
        worse = math.inf if is_unbounded(name, len(y), *tails) else worse
        below, above = (better, worse)[::order]
        found[name] = _estimate(value, below, above, metric.least, metric.most)
        if name == "r2" and "rmse" in found:
            found[name] = _r2_beside(found["rmse"], value, _plain_margin(_by_unit(rows, units)))
    return found


def _r2_beside(rmse: Estimate, value: float, margin: float) -> Estimate:
    """RMSE's interval restated, so that the two agree, and widened if the target's spread is in doubt."""
    if rmse.low is None or value == 1:
        return _estimate(value, margin, margin, -math.inf, 1)
    unexplained, stretch = 1 - value, np.exp(margin / (1 - value))
    least = min(np.square(rmse.low / rmse.value), 1 / stretch)
    most = math.inf if rmse.high is None else max(np.square(rmse.high / rmse.value), stretch)
    return _estimate(value, unexplained * (most - 1), unexplained * (1 - least), -math.inf, 1)


@np.errstate(all="ignore")
def difference(
    name: MetricName,
    y: Array,
    first: Sequence[Array],
    second: Sequence[Array],
    units: Array | None = None,
    thresholds: tuple[float, float] = (0.5, 0.5),
    folds: Sequence[slice] = (slice(None),),
    known: Sequence[Heaviness] = ({}, {}),
) -> Estimate | None:
    """First minus second on the same rows, or None where a score is undefined.

    A side has one prediction a seed, and scores the mean over seeds and `folds`, as a run does. The interval
    allows for other rows and for other seeds.
    """
    metric = METRICS[name]
    means, influences, seed_margins, open_sides, reach = [], [], [], [], 0.0
    for side, threshold, tail in zip((first, second), thresholds, known, strict=True):
        values = np.array([[metrics.score(name, y[f], each[f], threshold) for f in folds] for each in side])
        if len(side) == 0 or np.isnan(values).any():
            return None
        effect = np.zeros(len(y))
        for (prediction, fold), value in zip(product(side, folds), values.flat, strict=True):
            rows, possible = influence(name, y[fold], prediction[fold], threshold, value)
            effect[fold] += rows / values.size
            reach = max([reach, *np.abs(possible) / len(folds)])
        means.append(measures.mean(values.ravel()))
        influences.append(effect)
        seed_margins.append(_seed_margin((values / len(folds)).sum(axis=1)))
        open_sides.append(is_unbounded(name, len(y), tail, heaviness(metric.task, y, side[0])))
    units, together = _dependence(metric.task, y, units)
    reach *= metric.unshared
    margins = _margins(metric, influences[0] - influences[1], units, [-reach, reach], together)
    # A side that may be any amount worse opens the end that lies against it.
    below, above = (
        math.inf if is_open else math.hypot(margin, *seed_margins)
        for margin, is_open in zip(margins, open_sides[:: 1 if metric.higher_is_better else -1], strict=True)
    )
    span = metric.most - metric.least
    return _estimate(means[0] - means[1], below, above, -span, span)


def wald(value: float, rows: Array, units: Array | None) -> Estimate:
    """Student's interval from each row's influence, for a coefficient that has no skew to speak of."""
    margin = _plain_margin(
        _by_unit(rows, None if units is None else np.unique(units, return_inverse=True)[1])
    )
    return _estimate(value, margin, margin, -math.inf, math.inf)


def count_units(rows: int, units: Array | None) -> int:
    return rows if units is None else len(np.unique(units))


def resampling_units(method: SplitMethod, units: Array) -> Array | None:
    """A split's units as an interval's: consecutive blocks of them in time, otherwise themselves.

    None means that every row stands alone.
    """
    distinct, index = np.unique(units, return_inverse=True)
    if method in ("time", "ordered"):
        # Longer blocks depend less on their neighbours, and more blocks show the spread better.
        blocks = max(FEWEST_BLOCKS, round(2 * len(distinct) ** (1 / 3)))
        if blocks < len(distinct):
            return index * blocks // len(distinct)
    return None if len(distinct) == len(units) else index


def _dependence(task: Task, y: Array, units: Array | None) -> tuple[Array | None, float]:
    """The units numbered from 0, and how many rows an unseen mistake would take with it.

    Flawless rows cannot show that, so the labels stand in: one row where classes mix freely inside units,
    a whole unit where each holds one class, as with several images of each patient.
    """
    if units is None:
        return None, 1.0
    _, units, sizes = np.unique(units, return_inverse=True, return_counts=True)
    pairs = sizes @ (sizes - 1)
    if task == "regression" or pairs == 0:
        return units, 1.0
    alike = np.unique((y + 1) * len(sizes) + units, return_counts=True)[1]
    chance = np.square(np.bincount(y + 1) / len(y)).sum()
    kappa = (alike @ (alike - 1) / pairs - chance) / (1 - chance) if chance < 1 else 1
    return units, float(1 + max(kappa, 0) ** 2 * pairs / len(y))


def _by_unit(rows: Array, units: Array | None) -> Array:
    return rows if units is None else np.bincount(units, rows)


def _plain_margin(influences: Array) -> float:
    """Student's, with the variance that leaving out one unit at a time would give."""
    if (count := len(influences)) < 2:
        return math.nan
    return student(count - 1) * measures.root_mean_square(influences) * count**1.5 / (count - 1)


def _margins(
    metric: Metric, rows: Array, units: Array | None, possible: Sequence[float], together: float
) -> tuple[float, float]:
    """How far the interval reaches below and above a score, given each row's influence on it.

    A Student interval that leans with the skew. Small samples miss the rare large errors that matter most,
    so imagined ones join the real ones at both extremes, as in Agresti and Coull's interval for a share.
    For classes they are mistaken rows. For numbers they are units, since a whole group can be far off.
    """
    influences = _by_unit(rows, units)
    if (count := len(influences)) < 2 or not np.isfinite(influences).all():
        return math.nan, math.nan
    seen = influences if metric.task == "regression" else rows
    extremes = [together * float(effect) for effect in (0, seen.min(), seen.max(), *possible)]
    if (largest := max(map(abs, extremes))) == 0:
        return 0.0, 0.0
    # From here on, in multiples of the largest influence, whose cube might overflow.
    influences = influences / largest
    squares = influences * influences
    variance = float(squares.sum()) * (count / (count - 1)) ** 2 + ADDED_TO_VARIANCE
    shift = ADDED_AT_EACH_EXTREME * (min(extremes) + max(extremes)) / largest
    # Twice the score's own skew, because its standard error moves with it.
    skew = min(max(2 * float(squares @ influences) / variance**1.5, -MOST_SKEW), MOST_SKEW)
    below, above = (
        largest
        * (student(count - 1) * math.sqrt(variance) * _skewed_quantile(side * skew) / Z + side * shift)
        for side in (-1, 1)
    )
    return below, above


def _skewed_quantile(skew: float) -> float:
    """The upper quantile of a standardised gamma distribution: Wilson and Hilferty's cube, multiplied out."""
    a = skew / 6
    z = Z - a
    return z + a * z**2 + a**2 * z**3 / 3


def _seed_margin(values: Array) -> float:
    if len(values) == 1:
        return 0.0
    degrees = len(values) - 1
    return student(degrees) * measures.root_mean_square(values - measures.mean(values)) / math.sqrt(degrees)


def student(degrees: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(degrees, QUANTILE))


def _estimate(value: float, below: float, above: float, least: float, most: float) -> Estimate:
    if math.isnan(below) or math.isnan(above):
        return Estimate(value=value, low=None, high=None)
    low, high = min(max(value - below, least), value), max(min(value + above, most), value)
    return Estimate(
        value=value, low=low if math.isfinite(low) else None, high=high if math.isfinite(high) else None
    )
