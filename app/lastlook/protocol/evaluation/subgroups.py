"""Rows by the levels of a column, and each level's scores."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import polars as pl
from pydantic import BaseModel

from lastlook.protocol.experiment import Schema
from lastlook.protocol.formatting import show_number
from lastlook.protocol.intervals import Estimate, Heaviness, count_units, difference, estimates
from lastlook.protocol.metrics import MetricName
from lastlook.protocol.task import Array

MOST_LEVELS = 12
OTHERS, MISSING = "(others)", "(missing)"


class Subgroup(BaseModel):
    """`difference` is from the baseline, in the selection metric. `events` counts the positive class."""

    column: str
    level: str
    rows: int
    units: int
    events: int | None
    metrics: dict[MetricName, Estimate]
    difference: Estimate | None


def show_cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.15g}" if value.is_integer() or len(f"{value:.15g}") <= 8 else show_number(value, 4)
    return MISSING if value is None else str(value).removesuffix(" 00:00:00")


def commonest(known: pl.Series, most: int) -> pl.Series:
    """In the order of the values."""
    counts = known.alias("value").value_counts()
    return counts.top_k(most, by=["count", "value"], reverse=[False, True])["value"].sort()


def levels_of(column: pl.Series, development: pl.Series, parts: int = 4) -> list[tuple[str, Array]]:
    """Each level with whether a row has it: the development rows' commonest values, or their quantiles."""
    column, known = column.alias(""), development.alias("value").drop_nulls()
    if known.dtype == pl.String or known.n_unique() <= max(parts, MOST_LEVELS // 2):
        values = commonest(known, MOST_LEVELS)
        found = [(show_cell(value), column == value) for value in values]
        found.append((OTHERS, ~column.is_in(values.implode())))
    else:
        cuts = (
            known.sort()[[len(known) * part // parts for part in range(1, parts)]].unique().sort().to_list()
        )
        found = [(f"below {show_cell(cuts[0])}", column < cuts[0])]
        found += [
            (f"{show_cell(a)} to below {show_cell(b)}", (column >= a) & (column < b))
            for a, b in pairwise(cuts)
        ]
        found.append((f"{show_cell(cuts[-1])} or more", column >= cuts[-1]))
    masks = (
        (level, inside.fill_null(False).to_numpy()) for level, inside in [*found, (MISSING, column.is_null())]
    )
    return [(level, inside) for level, inside in masks if inside.any()]


def score_subgroups(
    schema: Schema,
    column: pl.Series,
    development: pl.Series,
    y: Array,
    predictions: Sequence[Array],
    units: Array | None,
    threshold: float,
    known: Sequence[Heaviness],
) -> Iterator[Subgroup]:
    """`predictions` and `known` are the model's, and the baseline's if there is one."""
    for level, inside in levels_of(column, development):
        its_y, its_units = y[inside], None if units is None else units[inside]
        model, *baseline = (each[inside] for each in predictions)
        thresholds = threshold, threshold
        yield Subgroup(
            column=column.name,
            level=level,
            rows=len(its_y),
            units=count_units(len(its_y), its_units),
            events=int(np.count_nonzero(its_y == 1)) if len(schema.classes) == 2 else None,
            metrics=reportable(
                schema, its_y, estimates(schema.task, its_y, model, its_units, threshold, known[0])
            ),
            difference=difference(schema.metric, its_y, [model], baseline, its_units, thresholds, known=known)
            if baseline
            else None,
        )


def absent_classes(schema: Schema, y: Array) -> list[str]:
    return [schema.classes[index] for index in np.setdiff1d(np.arange(len(schema.classes)), y)]


def reportable(schema: Schema, y: Array, found: dict[MetricName, Estimate]) -> dict[MetricName, Estimate]:
    """A mean over the classes that happen to be there is not the balanced accuracy."""
    unfit = {"balanced_accuracy"} if absent_classes(schema, y) else set()
    return {name: estimate for name, estimate in found.items() if name not in unfit}
