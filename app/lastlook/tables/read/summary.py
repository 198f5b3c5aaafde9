"""What an upload's page shows of each column. Some rows will be locked, so no row is ever shown."""

from collections.abc import Mapping
from itertools import islice

import numpy as np
import polars as pl

from lastlook.protocol.task import Kind
from lastlook.tables.read.options import Column
from lastlook.tables.value_text import labels

EXAMPLES = 3
_EXAMPLE_LENGTH = 60


def summarise(
    columns: dict[str, pl.Series], kinds: dict[str, Kind], markers: Mapping[str, Mapping[str, int]]
) -> list[Column]:
    generator = np.random.default_rng(0)
    distinct, examples = {}, {}
    for name, column in columns.items():
        distinct[name], examples[name] = _survey(column, generator)
    most_telling = sorted(columns, key=lambda name: -distinct[name])
    while (position := _lined_up(columns, examples, most_telling)) is not None:
        shown = examples[most_telling[0]]
        examples[most_telling[0]] = shown.filter(np.arange(len(shown)) != min(position, len(shown) - 1))
    # One call for all numbers, since there can be thousands of columns.
    numbers = [shown for shown in examples.values() if shown.dtype == pl.Float64]
    spelled = iter(labels(pl.concat(numbers, rechunk=True)) if numbers else ())

    def as_text(shown: pl.Series) -> list[str]:
        texts = islice(spelled, len(shown)) if shown.dtype == pl.Float64 else labels(shown)
        return [text if len(text) <= _EXAMPLE_LENGTH else text[: _EXAMPLE_LENGTH - 1] + "…" for text in texts]

    return [
        Column(
            name=name,
            kind=kinds[name],
            missing=column.null_count(),
            distinct=distinct[name],
            examples=as_text(examples[name]),
            markers=dict(markers[name]),
        )
        for name, column in columns.items()
    ]


def _survey(column: pl.Series, generator: "np.random.Generator") -> tuple[int, pl.Series]:
    """The number of distinct values, and a few of them, drawn for each column on its own."""
    if column.dtype == pl.Float64:  # Sorting in numpy is several times faster than hashing.
        unique = pl.Series(np.unique(column.drop_nulls().to_numpy()))
    else:
        unique = column.drop_nulls().unique(maintain_order=True)
    picks = generator.choice(len(unique), min(EXAMPLES, len(unique)), replace=False)
    return len(unique), unique[np.sort(picks)]


def _lined_up(columns: dict[str, pl.Series], examples: dict[str, pl.Series], order: list[str]) -> int | None:
    """A position at which the examples, read across the columns, happen to spell one of the rows."""
    if examples[order[0]].is_empty():
        return None
    for position in range(EXAMPLES):
        rows = None
        for name in order:
            if shown := len(examples[name]):
                cells = columns[name] if rows is None else columns[name].gather(rows)
                matches = cells == examples[name].slice(min(position, shown - 1), 1)
                rows = matches.arg_true() if rows is None else rows.filter(matches)
                if rows.is_empty():
                    break
        else:
            return position
    return None
