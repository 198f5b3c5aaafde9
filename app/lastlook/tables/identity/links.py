"""Links rows along given axes. Links stand only if there are far more than strangers would give."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from lastlook.protocol.splits import MIN_FRESH_ROWS
from lastlook.protocol.task import Array
from lastlook.tables.identity.axes import Axis
from lastlook.tables.identity.matching import (
    NEIGHBOURS,
    SAMPLE_ROWS,
    Evidence,
    Pool,
    blockings,
    sample,
    weigh,
)
from lastlook.tables.identity.sketch import Sketch, Sort

# "Contained": every row has a match, but so might any stranger's.
Verdict: TypeAlias = Literal["linked", "unsettled", "contained", "apart"]

# Bits of evidence, beyond those that single out one pair of rows, with which a link stands alone.
BEYOND_DOUBT = 7
MOST_ROWS_SEARCHED = 50_000
# Of the smaller table's rows. Fewer common rows are linked only singly.
LEAST_OVERLAP = 0.05
# The share of its evidence that a row with some changed cells still has.
MOSTLY = 0.7
# How much greater a share sets rows apart from strangers.
CLEARLY = 0.3
MOST_GAP_PATTERNS = 16


class Linkage(NamedTuple):
    """`rows` has each new row's number in the old table, or -1. In doubt, those with -1 may be old too."""

    rows: Array
    in_doubt: bool = False


def enough_bits(old: Sketch, new: Sketch) -> float:
    return math.log2(old.rows * new.rows) + BEYOND_DOUBT


class Linker:
    def __init__(self, old: Sketch, new: Sketch, axes: Sequence[Axis]) -> None:
        self.old, self.new, self.axes = old, new, axes
        self.old_rows = np.arange(old.rows)

    @cached_property
    def everyone(self) -> Pool:
        return Pool(self.axes, self.old_rows, next(blockings(self.axes, self.old.rows)))

    def link_all(self) -> tuple[Verdict, Linkage]:
        new_rows = np.arange(self.new.rows)
        rows = self.pair_off(new_rows)
        if (verdict := self._judge(new_rows, rows)) != "linked":
            return verdict, Linkage(rows)
        rows[rows < 0] = self.link_singly(new_rows[rows < 0])
        # The table may have been pasted under itself.
        while len(left := new_rows[rows < 0]) and self._judge(left, again := self.pair_off(left)) == "linked":
            rows[left] = again
        if (rows >= 0).all():
            return verdict, Linkage(rows)
        axes = [_with_stand_ins_unknown(axis, rows[rows >= 0]) for axis in self.axes]
        self._link_filled(rows, axes)
        in_doubt = self._link_edited(rows) or self._may_be_filled(rows, axes)
        if len(left := new_rows[rows < 0]) < MIN_FRESH_ROWS:
            # So few rows could make no test set of their own, and in doubt a row is not fresh.
            for row in left:
                shares = weigh(axes, row, self.old_rows).share
                rows[row] = shares.argmax() if shares.max() >= 0.5 else -1
        return verdict, Linkage(rows, in_doubt and bool((rows < 0).any()))

    def pair_off(self, new_rows: Array, old_rows: Array | None = None, least_share: float = 1) -> Array:
        """For each new row an old row of its own that agrees on this share of the evidence, or -1."""
        offered = self.old_rows if old_rows is None else old_rows
        found = np.full(len(new_rows), -1)
        for attempt, blocking in enumerate(blockings(self.axes, self.old.rows)):
            left, free = np.flatnonzero(found < 0), _without(offered, found)
            if not len(left) or not len(free) or (attempt and max(len(left), len(free)) > MOST_ROWS_SEARCHED):
                break
            pool = Pool(self.axes, free, blocking) if attempt or old_rows is not None else self.everyone
            groups, evidence = pool.nearest(new_rows[left], NEIGHBOURS if attempt else 1)
            good = evidence.share[:, 0] >= least_share
            found[left[good]] = pool.deal(groups[good, 0])
        return found

    def link_singly(self, new_rows: Array) -> Array:
        """For each new row the old row that it surely is, or -1. Several may be copies of one."""
        if not len(new_rows):
            return new_rows
        groups, evidence = self.everyone.nearest(
            new_rows, NEIGHBOURS if len(new_rows) <= MOST_ROWS_SEARCHED else 1
        )
        return np.where(self._is_sure(groups, evidence), self.everyone.leaders[groups[:, 0]], -1)

    def _is_sure(self, groups: Array, evidence: Evidence) -> Array:
        """Whether a match stands alone: on ample evidence, and with no rival but copies of the same row."""
        pool, best = self.everyone, groups[:, 0]
        first, last = pool.leaders[best], pool.members[pool.starts[best] + pool.sizes[best] - 1]
        are_copies = [
            c.levels[first] == c.levels[last] for c in self.old.columns if c.sort != Sort.ROW_NUMBER
        ]
        is_ample = evidence.is_full[:, 0] & (evidence.agreeing[:, 0] >= enough_bits(self.old, self.new))
        return is_ample & np.all(are_copies, axis=0) & ~evidence.is_full[:, 1:].any(axis=1)

    def _judge(self, new_rows: Array, found: Array) -> Verdict:
        """Strangers match the old rows about as often as those match each other."""
        pool, offered, linked = self.everyone, len(new_rows), new_rows[found >= 0]
        if not len(linked):
            return "apart"
        groups, evidence = pool.nearest(linked[sample(len(linked), SAMPLE_ROWS)], NEIGHBOURS)
        is_sure, repeats = self._is_sure(groups, evidence), pool.sizes[groups[:, 0]] > 1
        has_rival = (repeats | evidence.is_full[:, 1:].any(axis=1)) & ~is_sure
        chance = 1 - (1 - has_rival.mean()) ** max(1, offered / self.old.rows)
        if not self.axes[0].has_same_values:
            # A fitted axis parts the old rows neatly, and yet has a place for every stranger.
            claims = max(offered, self.old.rows) * 2 ** -sum(axis.bits for axis in self.axes)
            chance = max(chance, 1 - math.exp(-claims))
        if repeats.mean() > 0.5:
            # Where rows repeat, strangers still give themselves away by repeating in other numbers.
            sizes = pool.sizes[pool.sizes > 1]
            drawn = np.random.default_rng(0).poisson(sizes * offered / self.old.rows)
            chance *= (np.minimum(drawn, sizes).sum() + 1) / (min(drawn.sum(), sizes.sum()) + 1)

        possible = min(offered, self.old.rows)
        room, surplus = possible * (1 - chance), len(linked) - possible * chance
        if surplus > max(3 + 4 * math.sqrt(chance * room), LEAST_OVERLAP * possible):
            if surplus >= room / 2 or is_sure.mean() > 0.5:
                return "linked"
            # The chance is itself an estimate, from the linked rows alone.
            rate = len(linked) / possible
            if surplus > 3 * possible * math.sqrt(rate * (1 - rate) * (1 / possible + 1 / len(linked))):
                return "unsettled"
        return "contained" if len(linked) == possible else "apart"

    def _link_filled(self, rows: Array, axes: list[Axis]) -> None:
        """Old rows with gaps, which may have been filled in any way, are linked on their other cells."""
        free = _without(self.old_rows, rows)
        gaps = _gaps(axes, free)
        free, gaps = free[gaps.any(axis=1)], gaps[gaps.any(axis=1)]
        patterns, member, counts = np.unique(gaps, axis=0, return_inverse=True, return_counts=True)
        for pattern in np.argsort(-counts)[:MOST_GAP_PATTERNS]:
            known = [axis for axis, is_gap in zip(axes, patterns[pattern], strict=True) if not is_gap]
            if known:
                Linker(self.old, self.new, known)._link_edited(rows, free[member == pattern], least_share=1)

    def _may_be_filled(self, rows: Array, axes: list[Axis]) -> bool:
        """Whether most of the unlinked rows may be unclaimed old rows that were mostly gaps."""
        are_blank = _gaps(axes, _without(self.old_rows, rows)).mean(axis=1) >= 0.5
        return bool(2 * are_blank.sum() > np.count_nonzero(rows < 0))

    def _link_edited(self, rows: Array, offered: Array | None = None, least_share: float = MOSTLY) -> bool:
        """Links rows that are nearer to an unclaimed old row than strangers. True if others are in doubt."""
        left, linked = np.flatnonzero(rows < 0), np.flatnonzero(rows >= 0)
        free = _without(self.old_rows if offered is None else offered, rows)
        if not len(left) or not len(free):
            return False
        # Rows that are linked elsewhere stand in for strangers.
        pool = Pool(self.axes, free)
        shares, decoys = (
            pool.nearest(each[sample(len(each), SAMPLE_ROWS)], NEIGHBOURS)[1].share[:, 0]
            for each in (left, linked)
        )
        if (beyond_strangers := float(decoys.max()) + 1e-6) <= 1:
            rows[left] = self.pair_off(left, free, max(least_share, beyond_strangers))
        unlinked = np.sort(shares)[: max(1, round(np.mean(rows[left] < 0) * len(shares)))]
        near, usual = np.median(unlinked), np.median(decoys)
        if near > usual + CLEARLY:
            # None stands out from every stranger, but together they do.
            left = left[rows[left] < 0]
            rows[left] = self.pair_off(left, _without(free, rows), least_share)
            return True
        return bool(min(near, usual) > MOSTLY and len(left) < len(linked) / 4)


def _gaps(axes: Sequence[Axis], old_rows: Array) -> Array:
    return np.column_stack([np.isnan(axis.place[axis.old.levels[old_rows]]) for axis in axes])


def _without(old_rows: Array, taken: Array) -> Array:
    return old_rows[~np.isin(old_rows, taken, kind="table")]


def _with_stand_ins_unknown(axis: Axis, linked: Array) -> Axis:
    """A common least or greatest value that the linked rows lack may have stood for missing, as −999 does."""
    place, counts = axis.place.copy(), axis.old.counts
    seen = np.bincount(axis.old.levels[linked], minlength=len(place))
    for level in (0, len(counts) - 1):
        if counts[level] > 5 * np.median(counts) and seen[level] < counts[level] / 10:
            place[level] = np.nan
    return replace(axis, place=place)
