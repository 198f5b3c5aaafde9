"""Finds each new row's nearest old rows along some axes, and weighs the evidence of their cells."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lastlook.protocol.task import Array
from lastlook.tables.identity.axes import Axis
from lastlook.tables.identity.hashing import mix

SAMPLE_ROWS = 1_000
NEIGHBOURS = 8
MOST_DIMENSIONS = 12
# Beyond a small pool, a neighbour may be this much further than the nearest, so an equal row is found.
LOOSENESS = 1.0
SMALL_POOL = 3_000
BLOCK_PAIRS = 200_000


class Evidence(NamedTuple):
    """In bits, for pairs of rows. A rare value counts for more, and a missing one for nothing."""

    agreeing: Array
    attainable: Array
    # With credit for cells that nearly agree.
    graded: Array

    @property
    def share(self) -> Array:
        return (self.agreeing + 1e-3) / (self.attainable + 1e-3)

    @property
    def is_full(self) -> Array:
        return self.agreeing >= self.attainable


def weigh(axes: Sequence[Axis], new_rows: Array, old_rows: Array) -> Evidence:
    agreeing, attainable, graded = np.zeros((3, *old_rows.shape), np.float32)
    for axis in axes:
        levels, place = axis.new.levels[new_rows], axis.place[axis.old.levels[old_rows]]
        low, high, rarity = axis.low[levels], axis.high[levels], axis.rarity[levels]
        distance = np.maximum(low - place, place - high)
        agrees, differs = distance <= 0, distance > 0
        agreeing += rarity * agrees
        attainable += rarity * (agrees | differs)
        graded += np.where(differs, -np.log2((high - low + 2 * distance).clip(1e-9, 1)) / 2, rarity * agrees)
    return Evidence(agreeing, attainable, graded)


class Pool:
    """Some old rows, in groups of those that the axes cannot tell apart."""

    def __init__(self, axes: Sequence[Axis], rows: Array, blocking: Sequence[Axis] = ()) -> None:
        from scipy.spatial import KDTree

        self.axes, self.blocking = axes, blocking or axes[:MOST_DIMENSIONS]
        keys = np.zeros(len(rows), np.uint64)
        for axis in axes:
            keys = mix(keys + axis.place.view(np.uint64)[axis.old.levels[rows]])
        order = np.argsort(keys, kind="stable")
        self.members = rows[order]
        self.starts = np.flatnonzero(np.r_[True, np.diff(keys[order]) != 0])
        self.sizes = np.diff(self.starts, append=len(rows))
        self.leaders = self.members[self.starts]
        points = _points([(axis.place, axis.old.levels[self.leaders]) for axis in self.blocking])
        self._tree = KDTree(points, balanced_tree=False, compact_nodes=False, leafsize=32)

    def nearest(self, new_rows: Array, count: int) -> tuple[Array, Evidence]:
        """For each new row some groups, and the evidence for each. The strongest comes first."""
        ranks, size = range(1, min(count, len(self.leaders)) + 1), BLOCK_PAIRS // count
        blocks = [self._nearest(new_rows[at : at + size], ranks) for at in range(0, len(new_rows), size)]
        groups, *evidence = map(np.concatenate, zip(*blocks, strict=True))
        return groups, Evidence(*evidence)

    def _nearest(self, rows: Array, ranks: range) -> list[Array]:
        points = _points([((axis.low + axis.high) / 2, axis.new.levels[rows]) for axis in self.blocking])
        # Neighbouring points asked for in a row find their part of the tree in the cache.
        order, groups = (
            np.lexsort((points[:, :3] * 32).astype(np.int8).T),
            np.empty((len(rows), len(ranks)), int),
        )
        looseness, threads = (LOOSENESS, -1) if len(self.leaders) > SMALL_POOL else (0, 1)
        groups[order] = self._tree.query(points[order], ranks, eps=looseness, p=1, workers=threads)[1]
        evidence = weigh(self.axes, rows[:, None], self.leaders[groups])
        best = np.argsort(-evidence.graded, axis=1, kind="stable")
        return [np.take_along_axis(each, best, 1) for each in (groups, *evidence)]

    def deal(self, groups: Array) -> Array:
        """An old row for each of these claims on a group, in file order, or -1 once the group is used up."""
        order = np.argsort(groups, kind="stable")
        turn = np.empty(len(groups), np.int64)
        turn[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
        return np.where(
            turn < self.sizes[groups], self.members.take(self.starts[groups] + turn, mode="clip"), -1
        )


def _points(coordinates: list[tuple[Array, Array]]) -> Array:
    """From each axis's place for a level, and the rows' levels. A missing place is the middle."""
    return np.column_stack(
        [np.where(np.isnan(places), 0.5, places)[levels] for places, levels in coordinates]
    )


def blockings(axes: Sequence[Axis], rows: int) -> Iterator[Sequence[Axis]]:
    """Sets of axes to search along: the most telling, then others in case a cell among those was changed."""
    enough = int(np.searchsorted(np.cumsum([axis.bits for axis in axes]), 2 * math.log2(rows + 1) + 10)) + 1
    yield axes[: min(enough, MOST_DIMENSIONS)]
    yield from (part[:MOST_DIMENSIONS] for part in (axes, axes[::2], axes[1::2], axes[2:], axes[:1]) if part)


def sample(count: int, most: int) -> Array:
    """At most `most` of the numbers below `count`, ascending."""
    return np.arange(count) if count <= most else np.sort(np.random.default_rng(0).choice(count, most, False))
