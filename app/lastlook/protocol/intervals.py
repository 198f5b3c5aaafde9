"""95% intervals for scores and for paired differences. docs/intervals.md has the method and its coverage."""

import math
from collections.abc import Sequence
from itertools import product
from statistics import NormalDist

import numpy as np
from pydantic import BaseModel, ConfigDict

from lastlook.protocol import measures, metrics
from lastlook.protocol.metrics import MetricName, influence
from lastlook.protocol.task import Array, SplitMethod, Task

QUANTILE = 0.975
Z = NormalDist().inv_cdf(QUANTILE)

# Chosen by simulation. After changing one, run benchmarks.coverage and update the docs.
ADDED_AT_EACH_EXTREME = 2
ADDED_TO_VARIANCE = 2.5
ASSUMED_SKEW = 80
MOST_SKEW = 3
FEWEST_BLOCKS = 6


class Estimate(BaseModel):
    """A value with its 95% interval. The ends are None where the rows allow none, as with a single group."""

    model_config = ConfigDict(allow_inf_nan=False, frozen=True)

    value: float
    low: float | None
    high: float | None


@np.errstate(all="ignore")
def estimates(
    task: Task, y: Array, prediction: Array, units: Array | None = None, threshold: float = 0.5
) -> dict[MetricName, Estimate]:
    """Every defined metric of the task. Rows that share one of `units` are not taken as independent."""
    units, together = _dependence(task, y, units)
    found = {}
    for name, value in metrics.scores(task, y, prediction, threshold).items():
        metric = metrics.METRICS[name]
        rows, possible = influence(name, y, prediction, threshold, value)
        perfect = metric.most if metric.higher_is_better else metric.least
        below, above = _margins(_by_unit(rows, units), [together * p for p in possible], value - perfect)
        found[name] = _estimate(value, below, above, metric.least, metric.most)
    return found


@np.errstate(all="ignore")
def difference(
    name: MetricName,
    y: Array,
    first: Sequence[Array],
    second: Sequence[Array],
    units: Array | None = None,
    thresholds: tuple[float, float] = (0.5, 0.5),
    folds: Sequence[slice] = (slice(None),),
) -> Estimate | None:
    """First minus second on the same rows, or None where a score is undefined.

    A side has one prediction a seed, and scores the mean over seeds and `folds`, as a run does. The interval
    allows for other rows and for other seeds.
    """
    means, influences, seed_margins, reach = [], [], [], 0.0
    for side, threshold in zip((first, second), thresholds, strict=True):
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
    metric = metrics.METRICS[name]
    units, together = _dependence(metric.task, y, units)
    reach *= together * metric.unshared
    margins = _margins(_by_unit(influences[0] - influences[1], units), [-reach, reach])
    below, above = (math.hypot(margin, *seed_margins) for margin in margins)
    span = metric.most - metric.least
    return _estimate(means[0] - means[1], below, above, -span, span)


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


def _margins(influences: Array, possible: Sequence[float], from_perfect: float = 0.0) -> tuple[float, float]:
    """How far the interval reaches below and above a score, given each independent unit's influence on it.

    A Student interval that leans with the skew. Small samples miss the rare large errors that matter most,
    so imagined units join the real ones at both extremes, as in Agresti and Coull's interval for a share.
    """
    count = len(influences)
    if count < 2 or not np.isfinite(influences).all():
        return math.nan, math.nan
    extremes = [float(effect) for effect in (0, influences.min(), influences.max(), *possible)]
    largest = max(map(abs, extremes))
    if largest == 0:
        return 0.0, 0.0
    # From here on, in multiples of the largest influence, whose cube might overflow.
    influences = influences / largest
    squares = influences * influences
    second, third = float(squares.sum()), float((squares * influences).sum())
    variance = second + ADDED_TO_VARIANCE
    shift = ADDED_AT_EACH_EXTREME * (min(extremes) + max(extremes)) / largest

    def margin(direction: int) -> float:
        lean = direction * third
        if direction * from_perfect > 0:
            # Errors cannot fall below none, so their tail lies on the bad side. A few units seldom show it.
            lean = max(lean, ASSUMED_SKEW / count * second**2 * (largest / abs(from_perfect)))
        # Twice the score's own skew, because its standard error moves with it.
        skew = min(2 * lean / variance**1.5, MOST_SKEW)
        reach = _student(count - 1) * math.sqrt(variance) * _skewed_quantile(skew) / Z
        return largest * (reach + direction * shift)

    return margin(-1), margin(1)


def _skewed_quantile(skew: float) -> float:
    """The upper quantile of a standardised gamma distribution: Wilson and Hilferty's cube, multiplied out."""
    a = skew / 6
    z = Z - a
    return z + a * z**2 + a**2 * z**3 / 3


def _seed_margin(values: Array) -> float:
    if len(values) == 1:
        return 0.0
    degrees = len(values) - 1
    return _student(degrees) * measures.root_mean_square(values - measures.mean(values)) / math.sqrt(degrees)


def _student(degrees: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(degrees, QUANTILE))


def _estimate(value: float, below: float, above: float, least: float, most: float) -> Estimate:
    low, high = value - below, value + above
    if not (math.isfinite(low) and math.isfinite(high)):
        return Estimate(value=value, low=None, high=None)
    return Estimate(value=value, low=min(max(low, least), value), high=max(min(high, most), value))
