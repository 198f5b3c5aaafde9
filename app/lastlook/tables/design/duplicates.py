"""Rows that a model cannot tell apart."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from lastlook.protocol.splits import renumber
from lastlook.protocol.task import Array

# Repeats are natural if independent columns like these would give a row this many twins by chance,
NATURAL_TWINS = 0.1
# and if each column's values occur this many times on average.
NATURAL_USES = 4


def twins(columns: list[pl.Series]) -> Array:
    """A number for each row, shared by the rows that are equal in all these columns."""
    frame = pl.DataFrame({str(i): series for i, series in enumerate(columns)})
    hashes = frame.hash_rows()
    return np.arange(frame.height) if hashes.n_unique() == frame.height else renumber(hashes.to_numpy())


def chance_of_agreeing(columns: Iterable[pl.Series], floor: float) -> float:
    """How likely two rows would be to agree in every column by chance. Below `floor` counts as 0."""
    chance = 1.0
    for series in columns:
        counts = series.alias("").unique_counts().to_numpy().astype(np.float64)
        chance *= float(counts @ (counts - 1)) / max(1, len(series) * (len(series) - 1))
        if chance < floor:
            return 0.0
    return chance


def are_natural(columns: list[pl.Series], rows: Array) -> bool:
    """Whether these columns allow so few distinct rows that different cases often look the same."""
    if not chance_of_agreeing((series[rows] for series in columns), NATURAL_TWINS / len(rows)):
        return False
    return all(series[rows].n_unique() * NATURAL_USES <= len(rows) for series in columns)
