"""Axes learned from rows that are linked already: which old column a new one was made from, and how."""

from bisect import bisect_right
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from lastlook.protocol.task import Array
from lastlook.tables.identity.axes import Axis, by_value
from lastlook.tables.identity.sketch import RankedColumn, Sketch

COMPARISONS = 3_000
LEAST_ASSOCIATION = 0.25
# Links that a rule must explain beyond those that it would by chance.
LEAST_GAIN = 5


@dataclass(frozen=True)
class Rule:
    """`strength` is the share of the links that it explains, of those that chance leaves to be explained."""

    old: RankedColumn
    new: RankedColumn
    strength: float
    _build: Callable[[], Axis]

    @cached_property
    def axis(self) -> Axis:
        return self._build()


def learn(
    old: Sketch, new: Sketch, guessed: Mapping[RankedColumn, RankedColumn], old_rows: Array, new_rows: Array
) -> list[Rule]:
    """The strongest rule for each new column, from its `guessed` source or another. Links may be wrong."""
    if len(old_rows) < LEAST_GAIN:
        return []
    association = _association(old, new, old_rows, new_rows)
    rules = []
    for column, scores in zip(new.columns, association.T, strict=True):
        sources = [old.columns[i] for i in np.argsort(-scores)[:2] if scores[i] > LEAST_ASSOCIATION]
        sources += [guessed[column]] if column in guessed else []
        found = [
            rule for source in dict.fromkeys(sources) if (rule := _rule(source, column, old_rows, new_rows))
        ]
        if found:
            rules.append(
                max(
                    found,
                    key=lambda rule: (
                        rule.strength + 0.1 * (rule.old is guessed.get(column)) + rule.old.bits / 500
                    ),
                )
            )
    return rules


def _association(old: Sketch, new: Sketch, old_rows: Array, new_rows: Array) -> Array:
    """For each old and new column, how alike they order random pairs of links, or find them equal."""
    first, second = np.random.default_rng(0).integers(len(old_rows), size=(2, COMPARISONS))

    def compare(table: Sketch, rows: Array) -> tuple[Array, Array]:
        levels = np.array([each.levels[rows] for each in table.columns], np.float32)
        levels[levels == [[len(each.hashes)] for each in table.columns]] = np.nan
        signs = np.sign(levels[:, first] - levels[:, second])
        equal = (signs == 0) & (first != second)
        parts = np.nan_to_num(signs), (equal - equal.mean(axis=1, keepdims=True)).astype(np.float32)
        order, ties = (part / (np.linalg.norm(part, axis=1, keepdims=True) + 1e-9) for part in parts)
        return order, ties

    (old_order, old_ties), (order, ties) = compare(old, old_rows), compare(new, new_rows)
    return np.maximum(np.abs(old_order @ order.T), old_ties @ ties.T)


def _rule(old: RankedColumn, new: RankedColumn, old_rows: Array, new_rows: Array) -> Rule | None:
    a, b = old.levels[old_rows].astype(np.int64), new.levels[new_rows].astype(np.int64)
    present = (a < len(old.hashes)) & (b < len(new.hashes))
    gaps = b[a == len(old.hashes)]
    a, b = a[present], b[present]
    if len(a) < LEAST_GAIN:
        return None
    sign = 1 if (a - a.mean()) @ (b - b.mean()) >= 0 else -1
    ways: list[tuple[Callable[[Array], Array], Callable[[Array], Axis]]] = [
        (lambda b: old.hashes[a] == new.hashes[b], lambda _: by_value(old, new, exact_from=1)),
        (lambda b: _longest_chain(a, sign * b), lambda kept: _monotone(old, new, a[kept], b[kept], sign)),
        (lambda b: _usual(a, b), lambda kept: _recoded(old, new, a[kept], b[kept])),
    ]
    if old.is_text or new.is_text:
        del ways[1]
    best, to_beat = None, 0.0
    for explain, build in ways:
        count = int(np.count_nonzero(kept := explain(b)))
        if count >= LEAST_GAIN and count > to_beat:
            by_chance = int(np.count_nonzero(explain(b[_shuffle(len(b))])))
            if count - by_chance >= LEAST_GAIN:
                best = kept, (count - by_chance) / (len(a) - by_chance), build
                # A freer rule has to do better than the one before it.
                to_beat = count + 0.02 * len(a)
        if max(count, to_beat) >= len(a):
            break
    if best is None:
        return None
    kept, strength, build = best
    return Rule(old, new, strength, lambda: _with_gaps_filled(build(kept), a, b, kept, gaps))


@lru_cache(64)
def _shuffle(count: int) -> Array:
    return np.random.default_rng(0).permutation(count)


def _longest_chain(a: Array, b: Array) -> Array:
    """Marks the most points that lie on one line that never falls."""
    order = np.lexsort((b, a))
    tails: list[int] = []
    lengths = []
    for value in b[order].tolist():
        length = bisect_right(tails, value)
        tails[length : length + 1] = [value]
        lengths.append(length)
    kept, wanted = np.zeros(len(a), bool), len(tails) - 1
    for place, length in zip(order[::-1].tolist(), reversed(lengths), strict=True):
        if length == wanted:
            kept[place], wanted = True, wanted - 1
    return kept


def _usual(a: Array, b: Array) -> Array:
    """Marks the points whose b is the commonest for their a, and whose a is the commonest for their b."""
    width = b.max() + 1
    pairs, member, counts = np.unique(a * width + b, return_inverse=True, return_counts=True)
    is_usual = np.ones(len(pairs), bool)
    for side in np.divmod(pairs, width):
        order = np.lexsort((-counts, side))
        is_usual[order[1:][side[order[1:]] == side[order[:-1]]]] = False
    return is_usual[member]


def _monotone(old: RankedColumn, new: RankedColumn, a: Array, b: Array, sign: int) -> Axis:
    """Points that share a level on either side form a class. Other levels lie between the classes."""
    order = np.lexsort((sign * b, a))
    a, b = a[order], sign * b[order]
    firsts = np.flatnonzero(np.r_[True, (np.diff(a) > 0) & (np.diff(b) > 0)])
    lasts = np.r_[firsts[1:], len(a)] - 1
    starts, ends = old.edges[a[firsts]], old.edges[a[lasts] + 1]

    def classes(levels: Array, points: Array) -> tuple[Array, Array]:
        """The last class that starts at or before each level, and whether the level is in it."""
        before = np.searchsorted(points[firsts], levels, "right") - 1
        return before, (before >= 0) & (levels <= points[lasts][before])

    before, inside = classes(np.arange(len(old.hashes)), a)
    place = np.where(inside, ((starts + ends) / 2)[before], old.middles)
    before, inside = classes(sign * np.arange(len(new.hashes)), b)
    low = np.where(inside, np.r_[0, ends][before], np.r_[0, starts][before + 1])
    high = np.where(inside, np.r_[starts, 1][before + 1], np.r_[ends, 1][before + 1])
    return Axis.of(old, new, place, low, high)


def _recoded(old: RankedColumn, new: RankedColumn, a: Array, b: Array) -> Axis:
    """Levels that no link has shown stay unknown."""
    place, (low, high) = np.full(len(old.hashes), np.nan), np.full((2, len(new.hashes)), np.nan)
    place[a], low[b], high[b] = old.middles[a], old.edges[a], old.edges[a + 1]
    return Axis.of(old, new, place, low, high)


def _with_gaps_filled(axis: Axis, a: Array, b: Array, kept: Array, gaps: Array) -> Axis:
    """An old level that mostly breaks the rule stands for missing, as −999 does.

    Where one value was filled in, such a cell is placed with that value. Otherwise it says nothing. `gaps`
    holds b where a was missing.
    """
    distinct, member = np.unique(a, return_inverse=True)
    breaks = np.bincount(member, ~kept)
    stand_ins = distinct[(breaks >= 3) & (2 * breaks > np.bincount(member))]
    for level, fills in [*((level, b[a == level]) for level in stand_ins), (-1, gaps)]:
        axis.place[level] = np.nan
        values, counts = np.unique(fills, return_counts=True)
        if (
            len(fills) >= 3
            and counts.max() >= 0.9 * len(fills)
            and (fill := values[counts.argmax()]) < len(axis.new.hashes)
        ):
            if not axis.high[fill] > axis.low[fill]:
                axis.low[fill], axis.high[fill] = -len(fills) / (len(a) + len(gaps)), 0
            axis.place[level] = (axis.low[fill] + axis.high[fill]) / 2
    return axis
