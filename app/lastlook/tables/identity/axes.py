"""An axis says where each value of a new column lies among the values of an old one.

Before any row is linked, axes are guessed from the columns' names, values and ranks.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lastlook.protocol.task import Array
from lastlook.tables.identity.hashing import positions
from lastlook.tables.identity.sketch import RankedColumn, Sketch, number_hashes

SAMPLE_ROWS = 200
# In quantiles: how far a value may lie from where the grid puts it, and a rank from where it was.
GRID_SLACK, RANK_SLACK = 0.01, 0.05
# Shares of a new column's cells that an old one must know, for the two to be in the same units.
VALUES_KNOWN, GRID_KNOWN = 0.5, 0.8
# The share of its distinct values that an old column must have, for them to be the very same.
SAME_VALUES = 0.8
LEAST_OVERLAP = 0.3
# So few levels all stay when rows are filtered, if their number does.
FEW_LEVELS = 30


@dataclass(frozen=True, eq=False)
class Axis:
    """All in quantiles of the old column. A new level agrees with the old levels placed from `low` to `high`.

    Each array ends with an entry for the missing level. NaN there, or anywhere, is no evidence either way.
    """

    old: RankedColumn
    new: RankedColumn
    place: Array
    low: Array
    high: Array

    @classmethod
    def of(cls, old: RankedColumn, new: RankedColumn, place: Array, low: Array, high: Array) -> "Axis":
        return cls(old, new, *(np.append(each, np.nan) for each in (place, low, high)))

    @cached_property
    def rarity(self) -> Array:
        """The bits of evidence when a cell at each new level agrees."""
        return np.nan_to_num(-np.log2((self.high - self.low).clip(1 / len(self.old.levels), 1)))

    @cached_property
    def bits(self) -> float:
        return float(self.new.counts @ self.rarity[:-1]) / len(self.new.levels)

    @property
    def is_index(self) -> bool:
        return self.old.is_index or self.new.is_index

    @cached_property
    def has_same_values(self) -> bool:
        """Otherwise it is fitted to the ranks, and gives any stranger a near neighbour."""
        return bool(np.isin(self.new.hashes, self.old.hashes).mean() >= SAME_VALUES)


def by_bits(axes: Iterable[Axis]) -> list[Axis]:
    """Those that tell anything, the most telling first."""
    return sorted((axis for axis in axes if axis.bits > 0), key=lambda axis: -axis.bits)


def by_rank(old: RankedColumn, new: RankedColumn) -> Axis:
    if len(old.hashes) == len(new.hashes) <= FEW_LEVELS:
        return Axis.of(old, new, old.middles, old.edges[:-1], old.edges[1:])
    return Axis.of(old, new, old.middles, new.edges[:-1] - RANK_SLACK, new.edges[1:] + RANK_SLACK)


def by_equality(old: RankedColumn, new: RankedColumn) -> Axis:
    """A value that the old column lacks agrees with nothing."""
    found = positions(new.hashes, old.hashes)
    low, high = (np.where(found < 0, 0, old.edges[found + side]) for side in (0, 1))
    return Axis.of(old, new, old.middles, low, high)


def by_value(old: RankedColumn, new: RankedColumn, exact_from: float = 0.9) -> Axis:
    """For columns in the same units. Numbers may have been rounded on either side.

    They were not, if the old column has the very values of the share `exact_from` of the new one's cells.
    """
    equal = by_equality(old, new)
    is_known = equal.high[:-1] > 0
    is_exact = new.counts[is_known].sum() >= exact_from * new.counts.sum()
    if new.values is None or not old.step or (is_exact and not _is_coarser(new, old)):
        return equal
    on_grid = ~np.isnan(places := _grid_places(old, new.values))
    if not on_grid.any():
        return equal
    # A rounded value stands for all that are nearer to it than to its neighbours.
    gap = np.quantile(np.diff(new.values), 0.1) / 2 if _is_coarser(new, old) and len(new.values) > 1 else 0
    low, high = (
        np.where(np.isnan(at), np.interp(values, new.values[on_grid], places[on_grid]), at)
        for values in (new.values - gap, new.values + gap)
        for at in [_grid_places(old, values)]
    )
    # Where the old column is the rounded one, a value reaches the middle of its level.
    low = old.edges[np.searchsorted(old.edges, low - GRID_SLACK).clip(1) - 1]
    high = old.edges[np.searchsorted(old.edges, high + GRID_SLACK).clip(max=len(old.hashes))]
    if gap:
        return Axis.of(old, new, old.middles, low, high)
    return Axis.of(old, new, old.middles, *np.where(is_known, (equal.low[:-1], equal.high[:-1]), (low, high)))


def _is_coarser(column: RankedColumn, other: RankedColumn) -> bool:
    return column.ties > 2 * other.ties + 10 / len(column.levels) ** 2


def _grid_places(old: RankedColumn, values: Array) -> Array:
    """Each value's quantile in the old column, or NaN where that has no value near it."""
    with np.errstate(all="ignore"):
        cells, within = np.divmod(values / old.step, 1)
    found = positions(number_hashes(cells), old.marks)
    edges = old.edges[np.append(old.starts, len(old.hashes)).astype(np.int64)]
    return np.where(found < 0, np.nan, edges[found] + within * (edges[found + 1] - edges[found]))


@dataclass(frozen=True)
class Pair:
    old: RankedColumn
    new: RankedColumn
    same_units: bool

    @property
    def is_text(self) -> bool:
        return self.old.is_text or self.new.is_text

    @property
    def same_name(self) -> bool:
        return self.old.name == self.new.name


def pair_columns(old: Sketch, new: Sketch, *, by_values: bool) -> list[Pair]:
    """The likeliest old column for each new one, by name, share of ties, position and perhaps values."""
    from scipy.optimize import linear_sum_assignment

    same_units, alike = _compare_values(old, new)
    (old_names, old_ties, old_places), (names, ties, places) = _profile(old), _profile(new)
    same_name = old_names[:, None] == names
    # Strangers share no name or note, so there only the columns' own names can tell.
    same_units |= same_name & np.outer([c.is_text for c in old.columns], [c.is_text for c in new.columns])
    score = 2.0 * same_name - np.abs(old_places[:, None] - places)
    # Unless rows were filtered, a column has exactly the ties that it had, wherever it has moved.
    score += 1.5 * (old_ties[:, None] == ties) * (old.rows == new.rows)
    score += np.exp2(-np.abs(old_ties[:, None] - ties)) + by_values * 2 * alike * same_units
    return [
        Pair(old.columns[i], new.columns[j], bool(same_units[i, j]))
        for i, j in zip(*linear_sum_assignment(score, maximize=True), strict=True)
    ]


def _profile(table: Sketch) -> tuple[Array, Array, Array]:
    columns = table.columns
    ties = np.log2([each.ties + 2e-4 for each in columns])
    return np.array([each.name for each in columns]), ties, np.linspace(0, 1, len(columns))


def _compare_values(old: Sketch, new: Sketch) -> tuple[Array, Array]:
    """For each old and new column, whether they seem to be in the same units, and how far they overlap."""
    quantiles = (np.arange(SAMPLE_ROWS) + 0.5) / SAMPLE_ROWS
    samples = [np.searchsorted(each.edges, quantiles) - 1 for each in new.columns]
    pairs = list(zip(new.columns, samples, strict=True))
    hashes = np.array([each.hashes[rows] for each, rows in pairs])
    values = np.array([np.full(SAMPLE_ROWS, np.nan) if c.values is None else c.values[at] for c, at in pairs])
    same_units, alike = [], []
    for column in old.columns:
        found = positions(hashes.ravel(), column.hashes).reshape(hashes.shape)
        is_known = found >= 0
        places = (
            _grid_places(column, values.ravel()).reshape(values.shape) if column.step else values * np.nan
        )
        places = np.where(is_known, column.middles[found], places)
        overlap = _overlap(column, places)
        known, on_grid = is_known.mean(axis=1), (~np.isnan(places)).mean(axis=1)
        needed = GRID_KNOWN * _grid_coverage(column)
        same_units.append(((known >= VALUES_KNOWN) | (on_grid >= needed)) & (overlap >= LEAST_OVERLAP))
        alike.append((overlap + known) / 2)
    return np.array(same_units), np.array(alike)


def _grid_coverage(column: RankedColumn) -> float:
    """The share of strangers' values that would fall in an occupied cell, after Good and Turing."""
    if not column.step or len(column.hashes) <= FEW_LEVELS:
        return 1.0
    levels_per_cell = np.diff(column.starts, append=len(column.hashes))
    return max(0.6, 1 - np.count_nonzero(levels_per_cell == 1) / len(column.hashes))


def _overlap(column: RankedColumn, places: Array) -> Array:
    """The share that each line of places has in common with the column, on a histogram of ten bins."""
    own = np.bincount((column.middles * 10).astype(int), np.diff(column.edges), 10)
    theirs = (np.floor(places * 10)[:, :, None] == np.arange(10)).mean(axis=1)
    return np.minimum(own, theirs).sum(axis=1)
