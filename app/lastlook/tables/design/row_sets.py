"""Which rows belong together, and which set each row goes to."""

import numpy as np
import polars as pl

from lastlook.errors import LastlookError
from lastlook.protocol import splits
from lastlook.protocol.experiment import SplitSpec
from lastlook.protocol.formatting import listed
from lastlook.protocol.splits import NEW, TEST, TRAIN, UNUSED, VALIDATION
from lastlook.protocol.task import Array, Kind
from lastlook.tables import chem
from lastlook.tables.design import roles
from lastlook.tables.value_text import labels

SET_WORDS = {TRAIN: "training", VALIDATION: "validation", TEST: "test"}
NEEDED_KINDS: dict[str, tuple[tuple[Kind, ...], str]] = {
    "time": (("date", "number"), "dates or numbers"),
    "scaffold": (("smiles",), "SMILES"),
}


def resolve_split(table: roles.TypedColumns, split: SplitSpec, target: str) -> SplitSpec:
    """The split with its column checked, or filled in where only one column can be meant."""
    if splits.shares_of(split)[0] < 0.05:
        raise LastlookError(
            f"Validation and test shares of {split.validation_share:g} and {split.test_share:g} leave "
            "too little to train on. Together they can be 0.95 at most.",
            field="test_share",
        )
    if split.method in ("random", "ordered"):
        return split.model_copy(update={"column": None})

    kinds, description = NEEDED_KINDS.get(split.method, ((), ""))
    name = split.column
    if name is None:
        obvious = [name for name, kind in table.kinds.items() if kind in kinds[:1]]
        if len(obvious) != 1:
            raise LastlookError(f"The {split.method} split needs a column. Choose one.", field="column")
        name = obvious[0]
    table.column(name, field="column")
    if name == target:
        raise LastlookError(f"'{name}' is the target, so it cannot split the rows. Choose another.", "column")
    if kinds and table.kinds[name] not in kinds:
        raise LastlookError(
            f"The {split.method} split needs {description}, and '{name}' was read as {table.kinds[name]}. "
            "Choose another column, or correct its kind.",
            field="column",
        )
    return split.model_copy(update={"column": name})


def placeable(table: roles.TypedColumns, split: SplitSpec) -> Array:
    """False for a row that lacks the time or the set name by which it would be placed."""
    if split.method in ("time", "column"):
        return roles.has_value(table.columns[str(split.column)])
    return np.ones(table.height, bool)


def declared_sets(table: roles.TypedColumns, split: SplitSpec) -> Array:
    """The set that a split column names for each row. Under other methods, NEW throughout."""
    if split.method != "column":
        return np.full(table.height, NEW, np.int8)
    column = table.columns[str(split.column)]
    sets = roles.named_sets(column)
    if len(unknown := labels(column.filter(sets == NEW).drop_nulls().unique().sort())):
        raise LastlookError(
            f"'{split.column}' holds {listed(unknown, most=3)}, but a split column may only hold train, "
            "validation and test. Choose another column, or split by group.",
            field="column",
        )
    return sets


def declared_units(table: roles.TypedColumns, split: SplitSpec) -> Array | None:
    """The units that the method itself makes, or None where they are a row and its repeats."""
    if split.method in ("random", "column"):
        return None
    if split.method == "ordered":
        return np.arange(table.height)
    column = table.columns[str(split.column)]
    keys = chem.scaffolds(column) if split.method == "scaffold" else column
    # Rows without a group might all be one person's, so they are one unit.
    ranks = keys.rank("dense").fill_null(0).cast(pl.Int64).to_numpy()
    return ranks if split.in_order else splits.renumber(ranks)


def assign(
    split: SplitSpec, earlier: Array, declared: Array, units: Array, strata: Array | None, fresh_test: bool
) -> Array:
    """The set of each row. All arrays cover the usable rows only."""
    if split.method == "column":
        sets = _follow_column(split, earlier, declared, units, strata, fresh_test)
    else:
        sets = (splits.renew_test if fresh_test else splits.extend)(split, earlier, units, strata)

    if empty := [word for code, word in SET_WORDS.items() if code not in sets]:
        if split.method == "column":
            advice = f"Mark some rows that have a target as {empty[0]} in '{split.column}'."
        elif fresh_test:
            advice = "Old rows keep their sets, and too few of them are left. Ask for no fresh test set."
        else:
            advice = (
                f"There are {len(sets):,} usable rows, and those that must stay together make "
                f"{len(np.unique(units)):,} to divide, which is too few. Choose another split, or add rows."
            )
        raise LastlookError(f"The {split.method} split leaves no {empty[0]} rows. {advice}", field="split")
    return sets


def _follow_column(
    split: SplitSpec, earlier: Array, declared: Array, units: Array, strata: Array | None, fresh_test: bool
) -> Array:
    is_new = earlier == NEW
    sets = np.where(is_new, declared, earlier).astype(np.int8)
    if fresh_test:
        sets[(earlier == TEST) | ((sets == TEST) & np.isin(units, units[~is_new]))] = UNUSED
        splits.check_fresh(int((sets == TEST).sum()), split)
    if VALIDATION not in declared:
        # A column of only train and test: validation rows are drawn from the training rows.
        rows = splits.development(sets)
        sets[rows] = splits.inherit(earlier[rows], units[rows])
        free = np.flatnonzero(sets == NEW)
        sets[free] = splits.divide(split, free, units, strata, splits.shares_of(split)[:2])
    return sets
