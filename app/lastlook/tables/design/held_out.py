"""Test rows that come as a file of their own: their sets, their labels, and their overlap with the others."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from lastlook.errors import ConflictError, LastlookError
from lastlook.protocol.experiment import Finding, Schema
from lastlook.protocol.formatting import counted, listed
from lastlook.protocol.splits import TEST, UNUSED, development
from lastlook.protocol.task import Array, Kind
from lastlook.tables import chem
from lastlook.tables.design import duplicates, findings, roles, row_sets
from lastlook.tables.design.features import UNKNOWN_CLASS, class_indices
from lastlook.tables.value_text import labels

# A class that should have this many test rows and has none is not absent by chance.
FEWEST_EXPECTED = 5


def needed_columns(schema: Schema) -> list[str]:
    units = [schema.split.column] if schema.split.method in ("group", "time", "scaffold") else []
    return list(dict.fromkeys([*schema.features, schema.target, *filter(None, units)]))


def place(schema: Schema, test: pl.DataFrame, kinds: dict[str, Kind]) -> tuple[Array, Array, Array | None]:
    """The file's sets, units and classes. A row without a target is unused."""
    table = roles.TypedColumns(test, kinds)
    target = table.columns[schema.target]
    if not (has_target := roles.has_value(target)).any():
        raise LastlookError(f"The test file has no value of '{schema.target}' to be scored against.")
    units = row_sets.declared_units(table, schema.split)
    if units is None:
        seen = _as_seen(schema, test)
        is_natural = duplicates.are_natural(seen, np.arange(test.height))
        units = np.arange(test.height) if is_natural else duplicates.twins(seen)
    strata = class_indices(target, schema.classes) if schema.classes else None
    return np.where(has_target, TEST, UNUSED).astype(np.int8), units, strata


def refuse_other_labels(schema: Schema, sets: Array, strata: Array | None) -> None:
    """A new class is simply scored as wrong. A class under another name would waste the one look."""
    if strata is None or not (unknown := np.count_nonzero((test := strata[sets == TEST]) == UNKNOWN_CLASS)):
        return
    shares = np.bincount(strata[development(sets)], minlength=len(schema.classes)) / len(development(sets))
    absent = [
        label
        for index, label in enumerate(schema.classes)
        if index not in test and shares[index] * len(test) >= FEWEST_EXPECTED
    ]
    if absent or 2 * unknown >= len(test):
        lacking = f", and none has {listed(absent)}" if absent else ""
        raise ConflictError(
            f"Of the {len(test):,} test rows, {unknown:,} have a '{schema.target}' that is none of "
            f"{listed(schema.classes)}{lacking}. Spell the labels alike and upload again. Nothing was opened."
        )


def _as_seen(schema: Schema, frame: pl.DataFrame) -> list[pl.Series]:
    columns = [(frame.get_column(name).alias(""), kind) for name, kind in schema.features.items()]
    return [chem.parents(each).fill_null(each) if kind == "smiles" else each for each, kind in columns]


def copied_rows(schema: Schema, frame: pl.DataFrame, test: pl.DataFrame) -> Array:
    """Whether each row of the table has a test row's features, unless such repeats are natural."""
    ours, theirs = _as_seen(schema, frame), _as_seen(schema, test)
    if duplicates.are_natural(ours, np.arange(frame.height)):
        return np.zeros(frame.height, bool)
    twins = duplicates.twins([pl.concat(pair) for pair in zip(ours, theirs, strict=True)])
    return np.isin(twins[: frame.height], twins[frame.height :])


def overlaps(
    schema: Schema, developed: pl.DataFrame, test: pl.DataFrame, kinds: dict[str, Kind]
) -> Iterator[Finding]:
    """Subjects and scaffolds that the test file shares with the development rows."""
    table, rows = roles.TypedColumns(developed, kinds), np.arange(developed.height)
    for name in developed.columns:
        if name not in test.schema or name == schema.target:
            continue
        if kinds[name] == "smiles" and name in needed_columns(schema):
            noun = "scaffold"
        elif (schema.split.method, schema.split.column) == ("group", name) or roles.is_subject(
            table, name, rows
        ):
            noun = f"'{name}'"
        else:
            continue
        columns = (each.get_column(name).alias("") for each in (developed, test))
        ours, theirs = (chem.scaffolds(each) if noun == "scaffold" else labels(each) for each in columns)
        if shared := int(theirs.is_in(ours.drop_nulls().implode()).sum()):
            message = (
                f"In the test file, {counted(shared)} of {test.height:,} share their {noun} with a "
                "development row. The result will say little about new ones."
            )
            yield Finding(kind="overlap", columns=[name], message=message)


def of_unused(schema: Schema, sets: Array) -> Iterator[Finding]:
    reason = f"of the test file with no usable '{schema.target}'"
    return findings.of_unused("missing_target", [schema.target], sets == UNUSED, reason)
