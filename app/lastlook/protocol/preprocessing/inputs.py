"""Feature columns as blocks of plain arrays, made once for all the models that read them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from lastlook.protocol.preprocessing.words import words_of
from lastlook.protocol.task import Array

BLOCK_CELLS = 500_000
MOST_BLOCK_ROWS = 8192  # A block's matrix can be many times wider than its columns.
MICROSECONDS_A_DAY = 86_400e6


@dataclass(frozen=True)
class Block:
    """`numbers` holds numbers and dates in order. A category is its labels, and each row's place in them."""

    rows: int
    numbers: Array
    categories: dict[str, tuple[list[str | None], Array]]
    words: dict[str, pl.Series]


def blocks_of(features: pl.DataFrame, kinds: Mapping[str, str]) -> Iterator[Block]:
    columns = {name: features.get_column(name).alias("") for name in kinds}
    names = [name for name, kind in kinds.items() if kind in ("number", "date")]
    numbers = pl.DataFrame([as_number(columns[name]).alias(str(i)) for i, name in enumerate(names)])
    step = max(1, min(MOST_BLOCK_ROWS, BLOCK_CELLS // len(kinds)))
    for start in range(0, features.height, step):
        rows = min(step, features.height - start)
        yield Block(
            rows,
            numbers.slice(start, rows).to_numpy(),
            {name: coded(columns[name].slice(start, rows)) for name in kinds if kinds[name] == "category"},
            {name: words_of(columns[name].slice(start, rows)) for name in kinds if kinds[name] == "text"},
        )


def as_number(series: pl.Series) -> pl.Series:
    if series.dtype == pl.Datetime:
        return series.cast(pl.Datetime("us")).cast(pl.Float64) * (1 / MICROSECONDS_A_DAY)
    return series if series.dtype == pl.Float64 else series.cast(pl.Float64)


def coded(series: pl.Series) -> tuple[list[str | None], Array]:
    series = series.cast(pl.String)
    if len(series) <= 16:  # Asking polars would take longer than going through them.
        return series.to_list(), np.arange(len(series))
    distinct = series.unique().drop_nulls()
    places = series.cast(pl.Enum(distinct)).to_physical().cast(pl.Int32).fill_null(len(distinct))
    return [*distinct.to_list(), None], places.to_numpy()
