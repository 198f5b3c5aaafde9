"""A table that describes each set of rows, as a paper's first table does."""

from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl
from pydantic import BaseModel

from lastlook.protocol.evaluation.subgroups import MISSING, levels_of, show_cell

MOST_COLUMNS = 40


class Described(BaseModel):
    """One line of the table, with a cell for each set."""

    column: str
    measure: str
    cells: list[str]


class SetTable(BaseModel):
    """The target comes first. `omitted` counts the features for which there was no room."""

    sets: list[str]
    rows: list[int]
    lines: list[Described]
    omitted: int


def describe_sets(sets: Mapping[str, pl.DataFrame], columns: list[str]) -> SetTable:
    """The first set decides which levels are listed."""
    lines = [
        line
        for name in columns[:MOST_COLUMNS]
        for line in _lines([each.get_column(name) for each in sets.values()])
    ]
    rows = [each.height for each in sets.values()]
    return SetTable(sets=list(sets), rows=rows, lines=lines, omitted=len(columns[MOST_COLUMNS:]))


def _lines(by_set: list[pl.Series]) -> Iterator[Described]:
    name, by_set = by_set[0].name, [each.alias("") for each in by_set]

    def counts(measure: str, found: list[int]) -> Described:
        cells = [f"{count:,} ({count / len(each):.1%})" for count, each in zip(found, by_set, strict=True)]
        return Described(column=name, measure=measure, cells=cells)

    if by_set[0].dtype == pl.String or by_set[0].drop_nulls().n_unique() <= 2:
        levels = [
            {level: int(np.sum(inside)) for level, inside in levels_of(each, by_set[0])} for each in by_set
        ]
        for level in dict.fromkeys(level for each in levels for level in each if level != MISSING):
            yield counts(level, [each.get(level, 0) for each in levels])
    else:
        yield Described(
            column=name, measure="median (quartiles)", cells=[_quartiles(each) for each in by_set]
        )
    if any(missing := [each.null_count() for each in by_set]):
        yield counts(MISSING, missing)


def _quartiles(column: pl.Series) -> str:
    if not len(ranked := column.drop_nulls().sort()):
        return "–"
    low, median, high = (show_cell(ranked[round((len(ranked) - 1) * share)]) for share in (0.25, 0.5, 0.75))
    return f"{median} ({low} to {high})"
