"""Splitting a table some of whose rows were split before. `earlier` holds each row's old set, or NEW."""

import numpy as np

from lastlook.errors import LastlookError
from lastlook.protocol.experiment import SplitSpec
from lastlook.protocol.splits import (
    MIN_FRESH_ROWS,
    NEW,
    TEST,
    TRAIN,
    UNUSED,
    VALIDATION,
    cut_in_order,
    divide,
    shares_of,
)
from lastlook.protocol.task import Array


def extend(split: SplitSpec, earlier: Array, units: Array, strata: Array | None) -> Array:
    """Old rows keep their sets. A new row joins its unit's old set, or else is split by the method.

    The method's own split stands where it moves no old row, and where too few are left to fill every set.
    """
    own = divide(split, np.arange(len(units)), units, strata, shares_of(split))
    compared = own if VALIDATION in earlier else np.where(own == VALIDATION, TRAIN, own)
    if ((earlier == NEW) | (earlier == compared)).all():
        return own
    sets = inherit(earlier, units)
    free = np.flatnonzero(sets == NEW)
    sets[free] = divide(split, free, units, strata, shares_of(split))
    # With fewer features, old rows of different sets can turn out to be repeats. The guarded one stays.
    sets[sets < _most_guarded(sets, units)] = UNUSED
    _deal_development(split, sets, earlier, units, strata)
    return sets if np.isin((TRAIN, VALIDATION, TEST), sets).all() else own


def renew_test(split: SplitSpec, earlier: Array, units: Array, strata: Array | None) -> Array:
    """Retires the old test rows and draws the test set from units that have no old row."""
    sets = inherit(earlier, units)
    sets[sets == TEST] = UNUSED
    free = np.flatnonzero(~np.isin(units, units[earlier != NEW]))
    check_fresh(len(free), split)

    wanted = max(MIN_FRESH_ROWS, split.test_share * np.count_nonzero(sets != UNUSED))
    if wanted < len(free):
        free = free[divide(split, free, units, strata, (len(free) - wanted, wanted)) == 1]
    sets[free] = TEST
    _deal_development(split, sets, earlier, units, strata)
    return sets


def _deal_development(
    split: SplitSpec, sets: Array, earlier: Array, units: Array, strata: Array | None
) -> None:
    """The rows that have no set yet. Without old validation rows to keep, the old training rows too."""
    rows = np.flatnonzero(sets == NEW if VALIDATION in earlier else sets < TEST)
    sets[rows] = divide(split, rows, units, strata, shares_of(split)[:2])


def continue_in_order(split: SplitSpec, uses: Array, units: Array, fresh_test: bool) -> Array:
    """The test set is the latest unused rows, and all that came before is developed on, opened rows too.

    `uses` has TRAIN for a row that was developed on, UNUSED for one that was opened, and TEST for one that
    another experiment still has locked. Such a row stays a test row, or else is left out.
    """
    own = cut_in_order(units, shares_of(split))
    if (uses == NEW).all() or TEST not in own:
        return own

    def after(*kinds: int) -> int:
        return int(units[np.isin(uses, kinds)].max(initial=-1)) + 1

    start = usual = units[own == TEST].min()
    if fresh_test:
        check_fresh(int(np.sum(units >= after(TRAIN, UNUSED, TEST))), split)
    # Without enough unused rows, the rows that were opened before are still better than training rows.
    fewest = min(MIN_FRESH_ROWS, int(np.sum(own == TEST)))
    for free_from in (after(TRAIN, UNUSED, *[TEST] * fresh_test), after(TRAIN)):
        if np.count_nonzero(units >= free_from) >= fewest:
            start = max(usual, free_from)
            if after(TEST) > start:
                start = min(start, units[(uses == TEST) & (units >= free_from)].min())
            break
    sets = np.where(units >= start, TEST, np.where(uses == TEST, UNUSED, NEW)).astype(np.int8)
    if start == usual and UNUSED not in sets:
        return own
    rest = np.flatnonzero(sets == NEW)
    sets[rest] = divide(split, rest, units, None, shares_of(split)[:2])
    return sets


def check_fresh(rows: int, split: SplitSpec) -> None:
    if rows < MIN_FRESH_ROWS:
        apart = "come after the old ones" if split.in_order else "share no group or repeat with an old one"
        raise LastlookError(
            f"A fresh test set needs {MIN_FRESH_ROWS} new rows that "
            f"{'are marked as test' if split.method == 'column' else apart}, "
            f"and this table has {rows}. Add more rows, or keep the old test set.",
            field="fresh_test",
        )


def inherit(earlier: Array, units: Array) -> Array:
    """`earlier`, with new rows given their unit's old set: the most guarded one, if it has several."""
    return np.where(earlier == NEW, _most_guarded(earlier, units), earlier).astype(np.int8)


def _most_guarded(sets: Array, units: Array) -> Array:
    """For each row, the latest of training, validation and test that its unit has a row in, or NEW."""
    placed = (sets != NEW) & (sets != UNUSED)
    unit_sets = np.full(units.max(initial=0) + 1, NEW, np.int8)
    np.maximum.at(unit_sets, units[placed], sets[placed].astype(np.int8))
    return unit_sets[units]
