"""Which rows belong together, and which set each row goes to."""

import numpy as np
import polars as pl

from lastlook.errors import AmbiguousError, LastlookError
from lastlook.protocol import later_splits, splits
from lastlook.protocol.experiment import DEFAULT_FOLDS, MOST_ROWS_FOLDED, SplitSpec
from lastlook.protocol.formatting import listed
from lastlook.protocol.splits import NEW, TEST, TRAIN, UNUSED, VALIDATION
from lastlook.protocol.task import Array, Kind, Ungrouped
from lastlook.tables import chem
from lastlook.tables.design import roles
from lastlook.tables.value_text import labels

FEWEST_FOLD_ROWS = 4
SET_WORDS = {TRAIN: "training", VALIDATION: "validation", TEST: "test"}
# From this many rows without a group, and this share of all, the user is asked about them.
FEWEST_UNGROUPED, MANY_UNGROUPED = 5, 0.02
UNGROUPED_CHOICES: dict[Ungrouped, str] = {
    "above": "Each belongs to the group in the row above, as under merged cells",
    "unused": "Their group is unknown, so leave them out",
    "apart": "Each is a group of its own",
    "together": "They are all one group",
}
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
        return split.model_copy(update={"column": None, "ungrouped": None})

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
    if split.method != "group":
        return split.model_copy(update={"column": name, "ungrouped": None})
    _ask_about_ungrouped(table.columns[name], name, split)
    return split


def usual_folds(table: roles.TypedColumns, split: SplitSpec, development_rows: int) -> int:
    """One validation set will do where it is large, or where the table names its rows."""
    if development_rows > MOST_ROWS_FOLDED or (declared_sets(table, split) == VALIDATION).any():
        return 1
    return max(1, min(DEFAULT_FOLDS, development_rows // FEWEST_FOLD_ROWS))


def _ask_about_ungrouped(column: pl.Series, name: str, split: SplitSpec) -> None:
    """If they are rows of the named groups, as under merged cells, those groups would leak."""
    count = column.null_count()
    if split.ungrouped is None and count >= max(FEWEST_UNGROUPED, MANY_UNGROUPED * len(column)):
        raise AmbiguousError(
            f"{count:,} of the {len(column):,} rows have no '{name}'. If they belong to groups that other "
            "rows name, those groups would end up in more than one set. Say what these rows are.",
            "ungrouped",
            list(UNGROUPED_CHOICES.items()),
        )


def placeable(table: roles.TypedColumns, split: SplitSpec) -> Array:
    """False for a row that lacks the time, set name or group by which it would be placed."""
    if split.method in ("time", "column") or split.ungrouped == "unused":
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
    keys = keys.forward_fill() if split.ungrouped == "above" else keys
    # Unless the user knows better, rows without a group might all be one person's.
    ranks = keys.rank("dense").fill_null(0).cast(pl.Int64).to_numpy()
    if split.ungrouped == "apart":
        ranks = np.where(ranks, ranks, -np.arange(len(ranks)))
    return ranks if split.in_order else splits.renumber(ranks)


def assign(
    split: SplitSpec, earlier: Array, declared: Array, units: Array, strata: Array | None, fresh_test: bool
) -> Array:
    """The set of each row. All arrays cover the usable rows only."""
    if split.method == "column":
        sets = _follow_column(split, earlier, declared, units, strata, fresh_test)
    elif split.in_order:
        sets = later_splits.continue_in_order(split, earlier, units, fresh_test)
    else:
        sets = (later_splits.renew_test if fresh_test else later_splits.extend)(split, earlier, units, strata)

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


def assign_development(split: SplitSpec, declared: Array, units: Array, strata: Array | None) -> Array:
    """As `assign`, where the test rows are in another file."""
    if TEST in declared:
        raise LastlookError(
            f"'{split.column}' names test rows, and so does the test file. Use one.", "column"
        )
    shares = 1 - split.validation_share, split.validation_share
    sets = (
        declared
        if VALIDATION in declared
        else splits.divide(split, np.arange(len(units)), units, strata, shares)
    )
    if TRAIN not in sets or VALIDATION not in sets:
        raise LastlookError(
            "These rows cannot be divided for training and validation. Choose another split.", "split"
        )
    return sets


def _follow_column(
    split: SplitSpec, earlier: Array, declared: Array, units: Array, strata: Array | None, fresh_test: bool
) -> Array:
    is_new = earlier == NEW
    is_free = is_new if VALIDATION in earlier else is_new | ((earlier == TRAIN) & (declared != TEST))
    sets = np.where(is_free, declared, earlier).astype(np.int8)
    if fresh_test:
        sets[(earlier == TEST) | ((sets == TEST) & np.isin(units, units[~is_new]))] = UNUSED
        later_splits.check_fresh(int((sets == TEST).sum()), split)
    if VALIDATION not in declared:
        # A column of only train and test: validation rows are drawn from the training rows.
        rows = splits.development(sets)
        sets[rows] = later_splits.inherit(earlier[rows], units[rows]) if VALIDATION in earlier else NEW
        free = np.flatnonzero(sets == NEW)
        sets[free] = splits.divide(split, free, units, strata, splits.shares_of(split)[:2])
    return sets
