"""Numbers and dates: filled, bounded and scaled, with any piecewise-linear encoding or cycles."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Literal

import numpy as np
import polars as pl
from pydantic import BaseModel

from lastlook.protocol.preprocessing.encoding import Encoding
from lastlook.protocol.preprocessing.inputs import BLOCK_CELLS, as_number
from lastlook.protocol.task import Array

MAX_RAMPS = 512  # For all columns together. Wide tables get fewer a column, or none.
RAMP_CELLS = 50_000_000  # And so do long ones.
KNOT_DECIMALS = 4  # In standard deviations. A steeper ramp would turn rounding errors into features.

LARGEST = 1e300  # Leaves room to add and subtract without overflow.
WILD_GAP = 1e6  # Wild values are this many times further from the median than any of the others.
MOST_WILD = 3  # More different values than this are a tail, however far out.
MARGINS = 2, 1000  # The least and most training ranges by which the bounds lie beyond the training range.
HEAVY_TAIL = 3  # A deviation this many times what the quartiles suggest.
SOFT_LIMIT = 3.0
NORMAL_IQR = 1.349  # In standard deviations.

# The day, the week and the year, in days, each with the number of its harmonics.
CYCLES = {1.0: 3, 7.0: 3, 365.2425: 2}
WAVE_NOISE = 1e-8


class Scaled(BaseModel):
    """`(clip(value or fill, low, high) - centre) / scale`, then a 0/1 for missing if `indicator`.

    A `soft` value bends smoothly towards ±SOFT_LIMIT. With `gaps`, a missing value stays NaN.
    """

    name: str
    fill: float
    low: float
    high: float
    centre: float
    scale: float
    indicator: bool
    soft: bool = False
    gaps: bool = False


class NumberColumn(Scaled):
    """Then a ramp for each two neighbouring `knots`: from -0.5 to 0.5 as the scaled value crosses them."""

    kind: Literal["number"] = "number"
    knots: list[float] = []

    @property
    def width(self) -> int:
        return 1 + self.indicator + len(self.knots[1:])


class DateColumn(Scaled):
    """Days since 1970 as a number, then `sin` and `cos` of `2π days / period` for each period.

    The cycles read the filled days before they are clipped. If `snapped`, a wave that is zero but for
    rounding is zero, or trees would split on the rounding.
    """

    kind: Literal["date"] = "date"
    periods: list[float]
    snapped: bool = False

    @property
    def width(self) -> int:
        return 1 + self.indicator + 2 * len(self.periods)

    @property
    def noise(self) -> float:
        return WAVE_NOISE * self.snapped


def most_ramps(rows: int) -> int:
    """The most columns that ramps can add to a matrix fitted on this many rows."""
    return min(MAX_RAMPS, RAMP_CELLS // max(1, rows))


def _blocks(count: int, cells_each: int) -> Iterator[slice]:
    """Slices of a few megabytes, which keep temporary arrays small."""
    step = max(1, BLOCK_CELLS // max(1, cells_each))
    return (slice(start, start + step) for start in range(0, count, step))


def fit_numbers(columns: list[pl.Series], encoding: Encoding) -> Iterator[NumberColumn | DateColumn]:
    rows = len(columns[0]) if columns else 0
    bins = min(encoding.bins, most_ramps(rows) // max(1, sum(each.dtype.is_numeric() for each in columns)))
    for block in _blocks(len(columns), rows):
        yield from _fit_block(columns[block], encoding._replace(bins=bins))


def _fit_block(columns: list[pl.Series], encoding: Encoding) -> Iterator[NumberColumn | DateColumn]:
    values = np.stack([as_number(series).to_numpy() for series in columns])
    for series, row, (fill, low, high, centre, scale, missing) in zip(
        columns, values, _statistics(values).tolist(), strict=True
    ):
        present, is_bit = row[~np.isnan(row)], series.dtype == pl.Boolean
        tail = None
        if is_bit:
            # Standardising a rare fingerprint bit would make it many times louder than a common one.
            fill, low, high, centre, scale = 0.0, 0.0, float(high > 0), 0.0, 1.0
        elif encoding.robust or encoding.native:
            tail = _heavy_tail(present.clip(low, high), centre, scale)
            centre, scale = tail or (centre, scale)
        scaling = {
            "name": series.name,
            "fill": fill,
            "low": low,
            "high": high,
            "centre": centre,
            "scale": scale,
            "indicator": bool(missing) and not encoding.native,
            "soft": encoding.robust and tail is not None,
            "gaps": encoding.native and not is_bit,
        }
        if series.dtype == pl.Datetime:
            yield DateColumn(**scaling, periods=_periods(present), snapped=encoding.native)
        else:
            scaled = (present.clip(low, high) - centre) / scale
            yield NumberColumn(**scaling, knots=_knots(scaled, encoding.bins))


def _heavy_tail(values: Array, mean: float, deviation: float) -> tuple[float, float] | None:
    """The centre and scale for a column whose tail makes up most of its deviation."""
    if not len(values):
        return None
    low, median, high = np.quantile(values, [0.25, 0.5, 0.75], method="nearest").tolist()
    spread = (high - low) / NORMAL_IQR
    if spread * HEAVY_TAIL >= deviation:
        return None
    return (median, spread) if spread > deviation / WILD_GAP else (mean, deviation)


def _statistics(values: Array) -> Array:
    """Fill, low, high, centre, scale and whether any is missing, for each row of `values`."""
    each = np.arange(len(values))
    missing = np.isnan(values)
    finite = np.isfinite(values)
    count = finite.sum(axis=1)
    values = np.where(finite, values.clip(-LARGEST, LARGEST), np.nan)

    ranked = np.sort(values, axis=1)
    median = np.nan_to_num((ranked[each, (count - 1) // 2] + ranked[each, count // 2]) / 2)

    # Values equal to the median say nothing of the spread: a sparse column is judged by its other values.
    distance = np.abs(values - median[:, None])
    at_median = (distance == 0).sum(axis=1)
    ranked = np.sort(distance, axis=1)
    typical, usual, reach = (
        ranked[each, at_median + (count - at_median - 1) * p // 100] for p in (50, 95, 100)
    )
    for row in np.flatnonzero(reach / WILD_GAP > usual):
        reach[row] = _tame_reach(ranked[row][ranked[row] >= usual[row]])
    tame = distance <= reach[:, None]

    # Wild and infinite values are left out, or one of them would squash all the others into a point.
    values = np.where(tame, values, median[:, None])
    low, high = values.min(axis=1), values.max(axis=1)
    extent = np.where(high > low, high - low, 1.0)
    unit = (values - median[:, None]) / extent[:, None]  # Squares of these cannot overflow or vanish.
    counted = np.maximum(1, (tame | missing).sum(axis=1))
    mean = unit.sum(axis=1) / counted
    scale = np.sqrt(np.einsum("ij,ij->i", unit, unit) / counted - mean**2) * extent

    # The heavier the tail, the further out the next honest value may lie. Wild training values land on the
    # bounds, though, and there they must not outweigh the other rows.
    least, most = MARGINS
    heaviness = np.fmin(reach, most * typical) / np.where(typical > 0, typical, 1.0)
    margin = np.where((tame | missing).all(axis=1), np.fmax(least, heaviness), least) * (high - low)
    centre, scale = median + mean * extent, np.where(scale > 0, scale, 1.0)
    return np.column_stack([median, low - margin, high + margin, centre, scale, missing.any(axis=1)])


def _tame_reach(distances: Array) -> float:
    """Of a column's largest distances from its median, the last before a gap that isolates the rest."""
    far = np.unique(distances)[-MOST_WILD - 1 :]
    return float(far[np.argmax(np.append(far[1:] / WILD_GAP > far[:-1], True))])


def _knots(scaled: Array, bins: int) -> list[float]:
    """Distinct quantiles. Two would make one ramp, which says no more than the value does."""
    if bins < 2 or not len(scaled):
        return []
    knots = np.unique(np.quantile(scaled, np.linspace(0, 1, bins + 1), method="nearest").round(KNOT_DECIMALS))
    return knots.tolist() if len(knots) > 2 else []


def _periods(days: Array) -> list[float]:
    """The cycles that the training rows go all the way round, at more than one point."""
    if not len(days):
        return []
    return [
        cycle / harmonic
        for cycle, harmonics in CYCLES.items()
        if np.ptp(days) >= cycle and np.ptp(days % cycle) > cycle / 50
        for harmonic in range(1, harmonics + 1)
    ]


class NumberWriter:
    """Writes all numbers and dates into the matrix together. `starts` holds each one's first place there."""

    def __init__(self, columns: list[NumberColumn | DateColumn], starts: Array) -> None:
        scaling = np.array([(c.fill, c.low, c.high, c.centre, c.scale) for c in columns]).reshape(-1, 5)
        self.fill, self.low, self.high, self.centre, self.scale = np.ascontiguousarray(scaling.T)
        self.flagged, self.soft, self.gaps = (
            np.flatnonzero([getattr(column, way) for column in columns])
            for way in ("indicator", "soft", "gaps")
        )
        self.starts, waves, pieces = starts, [], []
        for i, column in enumerate(columns):
            first = starts[i] + 1 + column.indicator
            if isinstance(column, DateColumn):
                waves += [(i, first + 2 * k, period, column.noise) for k, period in enumerate(column.periods)]
            else:
                pieces += [
                    (i, first + k, low, high - low) for k, (low, high) in enumerate(pairwise(column.knots))
                ]
        # Each is its source column, its place, and its period and noise or its start and length.
        self.waves, self.pieces = ([*map(np.array, zip(*each, strict=True))] for each in (waves, pieces))

    def write(self, matrix: Array, numbers: Array) -> None:
        missing = np.isnan(numbers)
        values = np.where(missing, self.fill, numbers)
        if self.waves:
            sources, places, periods, noise = self.waves
            angles = 2 * np.pi * values[:, sources] / periods
            for after, wave in enumerate((np.sin(angles), np.cos(angles))):
                matrix[:, places + after] = np.where(np.abs(wave) < noise, 0, wave)
        np.minimum(np.maximum(values, self.low, out=values), self.high, out=values)
        values -= self.centre
        values /= self.scale
        if self.pieces:
            sources, places, lows, lengths = self.pieces
            matrix[:, places] = ((values[:, sources] - lows) / lengths).clip(0, 1) - 0.5
        if len(self.soft):
            values[:, self.soft] /= np.hypot(1, values[:, self.soft] / SOFT_LIMIT)
        if len(self.gaps):
            values[:, self.gaps] = np.where(missing[:, self.gaps], np.nan, values[:, self.gaps])
        matrix[:, self.starts] = values
        matrix[:, self.starts[self.flagged] + 1] = missing[:, self.flagged]
