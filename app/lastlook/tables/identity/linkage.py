"""Record linkage, after Fellegi and Sunter: which rows of a new table are rows of an old one.

Rows are matched by a first guess, the surest matches teach the axes, and all rows are then linked along
those. docs/quality.md has the measured results.
"""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from lastlook.protocol.task import Array
from lastlook.tables.identity.axes import Axis, Pair, by_bits, by_rank, by_value, pair_columns
from lastlook.tables.identity.hashing import positions
from lastlook.tables.identity.learning import Rule, learn
from lastlook.tables.identity.links import MOST_ROWS_SEARCHED, Linkage, Linker, enough_bits
from lastlook.tables.identity.matching import NEIGHBOURS, SAMPLE_ROWS, Pool, sample
from lastlook.tables.identity.resemblance import (
    have_one_census,
    have_one_layout,
    have_one_pattern,
    have_one_source,
)
from lastlook.tables.identity.sketch import Sketch, Sort

FEWEST_SEEDS, MOST_SEEDS, MOST_ANCHORS = 25, 400, 5_000
# Between two large tables, a sample of the old rows has enough true matches to learn from.
MOST_TAUGHT_FROM = 250_000
MOST_KEYS = 3
MOST_ROUNDS = 8
# A rule this strong holds. A weaker one may still improve on a guess.
HOLDS, HELPS = 0.8, 0.3


def link(old: Sketch, new: Sketch) -> Linkage:
    return _Search(old, new).run() if old.columns and new.columns else Linkage(np.full(new.rows, -1))


class _Search:
    def __init__(self, old: Sketch, new: Sketch) -> None:
        self.old, self.new = old, new
        self.pairs = pair_columns(old, new, by_values=True)
        self.is_derived = False
        most = MOST_TAUGHT_FROM if new.rows > MOST_ROWS_SEARCHED else old.rows
        self.taught_from = sample(old.rows, most)
        self.kept = [pair for pair in self.pairs if pair.same_name or pair.same_units]

    @cached_property
    def unchanged(self) -> list[Axis]:
        return by_bits(by_value(pair.old, pair.new) for pair in self.pairs if pair.same_units)

    @cached_property
    def pairs_by_profile(self) -> list[Pair]:
        return pair_columns(self.old, self.new, by_values=False)

    def run(self) -> Linkage:
        found, is_unsettled = [], False
        for rules in self._rules_from_each_start():
            if not self._explain_enough(rules):
                continue
            # Seeds can huddle in one corner, so the rules must also hold all over the table.
            if not self._explain_enough(rules := self._rules_along(self._axes_of(rules))):
                continue
            verdict, linkage = Linker(self.old, self.new, self._axes_of(rules)).link_all()
            if verdict == "linked" and self._explain_enough(rules, margin=2):
                # Another start may explain more, but on a large table that takes too long.
                unexplained = self._unexplained_bits(rules)
                if not linkage.in_doubt and (not unexplained or self.new.rows > MOST_ROWS_SEARCHED):
                    return linkage
                found.append((unexplained, np.count_nonzero(linkage.rows < 0), linkage))
            is_unsettled |= verdict != "apart" and (verdict != "contained" or have_one_source(self.pairs))
        if found:
            return min(found, key=lambda each: each[:2])[2]
        return Linkage(self._link_singly(), is_unsettled or self.is_derived or self._may_be_disguised())

    def _rules_by_position(self) -> Iterator[list[Rule]]:
        """From rows at the same place in the file, or with the same key."""
        in_file_order = sample(min(self.old.rows, self.new.rows), MOST_SEEDS)
        yield self._learn(in_file_order, in_file_order)
        keys = [p for p in self.kept if p.old.ties * self.old.rows < 0.2 and p.new.ties * self.new.rows < 0.2]
        for pair in keys[:MOST_KEYS]:
            yield self._learn(*_rows_with_one_key(pair))

    def _rules_from_each_start(self) -> Iterator[list[Rule]]:
        for rules in self._rules_by_position():
            self.is_derived |= self._explain_every_column(rules)
            yield rules
        if 0 < sum(axis.bits for axis in self.unchanged) < enough_bits(self.old, self.new):
            # Where many rows are alike, no match beats its runner-up.
            yield self._rules_along(self.unchanged)
        ranked = [by_rank(pair.old, pair.new) for pair in self.pairs if not (pair.same_units or pair.is_text)]
        yield self._refined(self.unchanged)
        yield self._refined(self.unchanged + ranked if ranked else [])
        yield self._refined(
            [by_rank(pair.old, pair.new) for pair in self.pairs_by_profile if not pair.is_text]
        )

    def _refined(self, guess: list[Axis]) -> list[Rule]:
        """Matches and rules improve each other in turn."""
        rules: list[Rule] = []
        explained = 0.0
        for _ in range(MOST_ROUNDS):
            learned = {rule.new: rule.axis for rule in rules if rule.strength >= HELPS}
            if not (
                axes := by_bits([*learned.values(), *(axis for axis in guess if axis.new not in learned)])
            ):
                break
            rules = self._learn(*self._seeds(axes))
            before, explained = explained, sum(rule.strength * rule.new.bits for rule in rules)
            if explained < 1.02 * before + 0.1 or all(rule.strength > 0.98 for rule in rules):
                break
        return rules

    def _seeds(self, axes: list[Axis]) -> tuple[Array, Array]:
        """The old and new rows of the matches that most clearly beat their runners-up."""
        pool, rows = Pool(axes, self.taught_from), sample(self.new.rows, SAMPLE_ROWS)
        groups, evidence = pool.nearest(rows, NEIGHBOURS)
        lead = (evidence.graded[:, 0] - evidence.graded[:, 1:2].sum(axis=1)) / pool.sizes[groups[:, 0]]
        order = np.argsort(-lead, kind="stable")
        order = order[np.sort(np.unique(groups[order, 0], return_index=True)[1])]
        clear = np.count_nonzero(lead >= lead[order[:10][-1]] / 2)
        best = order[: np.clip(clear, FEWEST_SEEDS, MOST_SEEDS)]
        return pool.leaders[groups[best, 0]], rows[best]

    def _rules_along(self, axes: list[Axis]) -> list[Rule]:
        some = sample(self.new.rows, MOST_ANCHORS)
        found = Linker(self.old, self.new, axes).pair_off(some, self.taught_from)
        return self._learn(found[found >= 0], some[found >= 0])

    def _learn(self, old_rows: Array, new_rows: Array) -> list[Rule]:
        return learn(self.old, self.new, {pair.new: pair.old for pair in self.pairs}, old_rows, new_rows)

    def _axes_of(self, rules: list[Rule]) -> list[Axis]:
        """One for each old column. The rule of a column derived from several may hold by accident."""
        kept = {(pair.old, pair.new) for pair in self.kept}
        held = [rule.axis for rule in rules if rule.strength >= HOLDS]
        axes = {a.old: a for a in sorted(held, key=lambda a: ((a.old, a.new) in kept, a.bits))}.values()
        plain = [axis for axis in axes if (axis.old, axis.new) in kept]
        return by_bits(plain if sum(a.bits for a in plain) >= 0.75 * sum(a.bits for a in axes) else axes)

    def _explain_enough(self, rules: list[Rule], margin: float = 1) -> bool:
        """Tables that share only a calendar, or only their subjects, are not versions of each other."""
        axes = self._axes_of(rules)
        # Along one column every stranger has a near neighbour, so only the very same values count.
        if len(axes) == 1 and not axes[0].has_same_values:
            return False
        agreeing = sum(axis.bits for axis in axes if not axis.is_index)
        whole = min(sum(c.bits for c in table.columns if not c.is_index) for table in (self.old, self.new))
        needed = min(whole / 3, enough_bits(self.old, self.new))
        return agreeing >= needed and agreeing > margin * self._unexplained_bits(rules)

    def _explain_every_column(self, rules: list[Rule]) -> bool:
        """Then the new table may be made from the old one, though too little of it is left to link rows."""
        held = [rule for rule in rules if rule.strength >= HOLDS]
        varying = [column for column in self.new.columns if column.bits]
        return len(held) >= len(varying) and not all(rule.old.is_index for rule in held)

    def _unexplained_bits(self, rules: list[Rule]) -> float:
        """Of the columns that seem to be in both tables, and yet do not agree."""
        axes = [rule.axis for rule in rules if rule.strength >= HOLDS]

        def is_explained(pair: Pair) -> bool:
            needed = min(_bits([pair]), math.log2(MOST_SEEDS)) / 2
            return any(axis.bits >= needed for axis in axes if axis.old is pair.old or axis.new is pair.new)

        return _bits([pair for pair in self.kept if not is_explained(pair)])

    def _link_singly(self) -> Array:
        """Rows whose unchanged cells leave no doubt, however few such rows there are."""
        axes = [axis for axis in self.unchanged if Sort.ROW_NUMBER not in (axis.old.sort, axis.new.sort)]
        if (
            sum(axis.bits for axis in axes) < enough_bits(self.old, self.new) / 2
            or self.new.rows > MOST_ROWS_SEARCHED
        ):
            return np.full(self.new.rows, -1)
        return Linker(self.old, self.new, axes).link_singly(np.arange(self.new.rows))

    def _may_be_disguised(self) -> bool:
        """Whether the tables are alike, and too few columns are unchanged to show that their rows differ."""
        if have_one_census(self.old, self.new):
            return True
        unchanged = _bits([pair for pair in self.pairs if pair.same_units])
        if unchanged >= min(math.log2(self.old.rows * self.new.rows), 0.7 * _bits(self.pairs)):
            return False
        patterns = map(have_one_pattern, (self.pairs, self.pairs_by_profile))
        return have_one_layout(self.old, self.new) or any(patterns)


def _bits(pairs: list[Pair]) -> float:
    return sum(min(p.old.bits, p.new.bits) for p in pairs if not (p.old.is_index or p.new.is_index))


def _rows_with_one_key(pair: Pair) -> tuple[Array, Array]:
    new_rows = sample(len(pair.new.levels), MOST_ANCHORS)
    new_rows = new_rows[pair.new.levels[new_rows] < len(pair.new.hashes)]
    levels = positions(pair.new.hashes[pair.new.levels[new_rows]], pair.old.hashes)
    a_row_at = np.zeros(len(pair.old.hashes) + 1, np.int64)
    a_row_at[pair.old.levels] = np.arange(len(pair.old.levels))
    known = np.flatnonzero(levels >= 0)
    known = known[sample(len(known), MOST_SEEDS)]
    return a_row_at[levels[known]], new_rows[known]
