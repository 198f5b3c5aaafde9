"""Dealing rows to sets, on arrays.

A unit is a number shared by rows that must stay together. A stratum is a row's class index. Random draws
use numpy's `RandomState`, whose stream is frozen, so a seed means the same rows under any version.
"""

import math
from collections.abc import Sequence

import numpy as np

from lastlook.protocol.experiment import SplitSpec
from lastlook.protocol.task import Array

TRAIN, VALIDATION, TEST, UNUSED = 0, 1, 2, 3
NEW = -1

MIN_FRESH_ROWS = 10
MOST_PLACED_SINGLY = 2000


def development(sets: Array) -> Array:
    """The numbers of the training and validation rows."""
    return np.flatnonzero((sets == TRAIN) | (sets == VALIDATION))


def shares_of(split: SplitSpec) -> tuple[float, float, float]:
    return 1 - split.validation_share - split.test_share, split.validation_share, split.test_share


def renumber(units: Array) -> Array:
    """The same units, numbered from 0 as they first appear, so that their old numbers have no effect."""
    _, first, inverse = np.unique(units, return_index=True, return_inverse=True)
    opens = np.zeros(len(units), bool)
    opens[first] = True
    return (opens.cumsum() - 1)[first][inverse]


def divide(
    split: SplitSpec, rows: Array, units: Array, strata: Array | None, shares: Sequence[float]
) -> Array:
    """The part of each of `rows`, as an index into `shares`. None is empty, unless units are too few."""
    if not len(rows):
        return np.zeros(0, np.int8)
    units, strata = units[rows], None if strata is None else strata[rows]
    if split.in_order:
        return cut_in_order(units, shares)
    if len(units) >= len(shares) and np.bincount(units).max() == 1:
        return _deal_rows(len(units), strata, shares, split.seed)
    if len(shares) == 2:
        return deal_units(units, strata, shares, np.random.RandomState(split.seed))
    # The test rows are dealt beside the usual validation share, so that another cannot move them.
    usual = 0.75 * (1 - shares[TEST]), 0.25 * (1 - shares[TEST]), shares[TEST]
    parts = deal_units(units, strata, np.round(usual, 12).tolist(), np.random.RandomState(split.seed))
    if not np.allclose(usual, shares):
        rest = development(parts)
        parts[rest] = divide(split, rest, units, strata, shares[:2])
    return parts


def cut_in_order(units: Array, shares: Sequence[float]) -> Array:
    """Consecutive parts, each cut at the boundary between units that comes nearest to its share."""
    _, inverse, sizes = np.unique(units, return_inverse=True, return_counts=True)
    ends = sizes.cumsum()
    parts = np.zeros(len(sizes), np.int8)
    cut = 0
    for part, wanted in enumerate(np.cumsum(shares)[:-1] / sum(shares) * len(units), start=1):
        nearest = int(np.abs(ends - wanted).argmin()) + 1
        cut = max(cut + 1, min(nearest, len(sizes) - (len(shares) - part)))
        parts[cut:] = part
    return parts[inverse]


def deal_units(
    units: Array, strata: Array | None, shares: Sequence[float], random: "np.random.RandomState"
) -> Array:
    """Whole units dealt at random, so that each part gets close to its share of every class."""
    units = renumber(units)
    strata = np.zeros(len(units), np.int64) if strata is None else np.unique(strata, return_inverse=True)[1]
    sizes, totals = np.bincount(units), np.bincount(strata)
    quotas = np.outer(shares, totals) / sum(shares)
    parts = np.zeros(len(sizes), np.int8)

    # Large units are placed one by one, roughly the largest first. The small ones fill the room left.
    is_large = sizes * MOST_PLACED_SINGLY >= len(units)
    large, in_large = np.flatnonzero(is_large), is_large[units]
    counts = np.zeros((len(large), len(totals)))
    np.add.at(counts, (np.searchsorted(large, units[in_large]), strata[in_large]), 1)
    filled = np.zeros_like(quotas)
    for i in np.argsort(-sizes[large] * random.uniform(0.5, 1, len(large))):
        parts[large[i]] = part = _best_part(counts[i], filled, quotas)
        filled[part] += counts[i]

    small = random.permutation(np.flatnonzero(~is_large))
    rarest = np.full(len(sizes), np.iinfo(np.int64).max)
    np.minimum.at(rarest, units, totals[strata] * len(totals) + strata)
    for stratum, members in enumerate(_members(rarest[small] % len(totals), len(totals))):
        if len(members):
            dealt, room = small[members], (quotas - filled)[:, stratum].clip(1e-9)
            middles = (sizes[dealt].cumsum() - sizes[dealt] / 2) / sizes[dealt].sum()
            parts[dealt] = np.searchsorted(room.cumsum() / room.sum(), middles)

    _fill_empty_parts(parts, sizes, len(shares))
    return parts[units]


def _members(strata: Array, count: int) -> list[Array]:
    """The positions of each stratum, in order."""
    order = np.argsort(strata.astype(np.int16), kind="stable")
    return np.split(order, np.bincount(strata, minlength=count).cumsum()[:-1])


def _deal_rows(count: int, strata: Array | None, shares: Sequence[float], seed: int) -> Array:
    """`train_test_split` once for each part, the last part first."""
    if strata is not None:
        # Commonest class first, so that the rows do not depend on how the classes are spelt.
        strata = np.argsort(np.argsort(-np.bincount(strata), kind="stable"))[strata]
    parts = np.zeros(count, np.int8)
    rest = np.arange(count)
    for part in range(len(shares) - 1, 0, -1):
        share = shares[part] / sum(shares[: part + 1])
        size = min(max(1, math.ceil(round(share * len(rest), 6))), len(rest) - part)
        rest, leaving = _take_off(rest, size, strata, seed)
        parts[leaving] = part
    return parts


def _take_off(rows: Array, size: int, strata: Array | None, seed: int) -> tuple[Array, Array]:
    """The rows that stay, and the `size` that leave. Every class keeps a row, to be trained on."""
    from sklearn.model_selection import train_test_split

    # scikit-learn refuses to stratify a class of one row, or into a part with fewer rows than classes.
    if strata is None or size >= np.count_nonzero(~(is_lone := np.bincount(strata[rows])[strata[rows]] == 1)):
        return train_test_split(rows, test_size=size, random_state=seed)
    others = rows[~is_lone]
    has_room = min(size, len(others) - size) >= len(np.unique(strata[others]))
    classes = strata[others] if has_room else None
    staying, leaving = train_test_split(others, test_size=size, stratify=classes, random_state=seed)
    left, firsts = np.unique(strata[leaving], return_index=True)
    back = firsts[~np.isin(left, strata[staying])]
    return np.concatenate([staying, rows[is_lone], leaving[back]]), np.delete(leaving, back)


def _best_part(counts: Array, filled: Array, quotas: Array) -> int:
    """The part that is least full of this unit's classes, counting half of the unit as already in it."""
    wanted, held = quotas.sum(axis=1), filled.sum(axis=1)
    if counts.sum() > max(1, wanted.min() / 2):
        # It would make up most of a small set, whose score would then be that of one unit.
        return int((wanted - held).round(6).argmax())
    fullness = ((filled + counts / 2) / quotas) @ (counts / quotas.sum(axis=0))
    return int((fullness + 1e-9 * held / wanted).argmin())


def _fill_empty_parts(parts: Array, sizes: Array, count: int) -> None:
    for part in range(min(count, len(parts))):
        held = np.bincount(parts, minlength=count)
        if not held[part]:
            spare = np.flatnonzero(parts == (held.argmax() if held.max() > 1 else parts.max()))
            parts[spare[sizes[spare].argmin()]] = part
