"""Categories: one-hot, or as codes for trees."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

import numpy as np
import polars as pl
from pydantic import BaseModel

from lastlook.protocol.preprocessing.category_aliases import respellings
from lastlook.protocol.preprocessing.encoding import Encoding
from lastlook.protocol.task import Array

MAX_LEVELS = 64
MIN_LEVELS = 8
ONE_HOT_CELLS = 100_000_000  # Long tables get fewer levels a column, so that the matrix fits in memory.
MAX_CODED_LEVELS = 254  # With "other" and missing, that fills a byte.
NOWHERE = -1


class CategoryColumn(BaseModel):
    """A 0/1 for each level, then one for any other value if `other`, then one for missing if `indicator`.

    Another spelling of a level counts as that level, unless it is among the `lookalikes`: those were labels
    of their own in training, too rare to be levels. A `coded` column holds the place that the 1 would have,
    and NaN for a value that is missing or has no place.
    """

    kind: Literal["category"] = "category"
    name: str
    levels: list[str]
    lookalikes: list[str] = []
    other: bool
    indicator: bool
    coded: bool = False

    @property
    def width(self) -> int:
        return 1 if self.coded else len(self.levels) + self.other + self.indicator


def fit_categories(columns: list[pl.Series], encoding: Encoding) -> Iterator[CategoryColumn]:
    affordable = ONE_HOT_CELLS // max(1, sum(map(len, columns)))
    most_levels = MAX_CODED_LEVELS if encoding.native else min(MAX_LEVELS, max(MIN_LEVELS, affordable))
    for series in columns:
        common = counts = series.alias("level").drop_nulls().value_counts()
        if counts.height > most_levels:
            common = counts.filter(pl.col("count") > 1).top_k(
                most_levels, by=["count", "level"], reverse=[False, True]
            )
        levels = sorted(common["level"])
        yield CategoryColumn(
            name=series.name,
            levels=levels,
            lookalikes=sorted(respellings(counts["level"], levels)),
            other=common.height < counts.height,
            indicator=series.has_nulls() and not encoding.native,
            coded=encoding.native,
        )


class CategoryWriter:
    def __init__(self, column: CategoryColumn) -> None:
        if len(set(column.levels)) < len(column.levels):
            raise ValueError("a level is listed twice")
        self.column, self.unlisted = column, len(column.levels) if column.other else NOWHERE
        self.places: dict[str | None, int] = {level: place for place, level in enumerate(column.levels)}
        self.places[None] = column.width - 1 if column.indicator else NOWHERE

    def write(self, block: Array, labels: list[str | None], rows: Array) -> None:
        """`rows` holds each row's place in `labels`."""
        others = [label for label in labels if label is not None and label not in self.places]
        meant: Mapping[Any, str] = (
            respellings(others, self.column.levels, self.column.lookalikes) if others else {}
        )
        places = np.array([self.places.get(meant.get(label, label), self.unlisted) for label in labels])[rows]
        if self.column.coded:
            block[:, 0] = np.where(places == NOWHERE, np.nan, places)
        else:
            placed = np.flatnonzero(places != NOWHERE)
            block[placed, places[placed]] = 1
