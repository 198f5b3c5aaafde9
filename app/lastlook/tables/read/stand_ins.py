"""Numbers such as -999 that may stand for a missing value."""

import re

import numpy as np
import polars as pl

from lastlook.protocol.task import Array

_NINES = re.compile(r"-9|-?(9+[789]|77+|88+)(\.9+)?|-?9\.99+|-32768|32767|65535")
_MOST = 3  # A survey may have one for "refused", one for "unknown" and one for "not asked".


def find(columns: dict[str, pl.Series]) -> dict[str, list[str]]:
    """By column, the values that lie apart from all its others, and repeat or look like a marker."""
    found = {name: _of(column) for name, column in columns.items()}
    negatives = {value for values in found.values() for value in values if value < 0}
    for name, column in columns.items():
        # Not to classes such as -1 and 1, or to a scale from -2 to 2.
        found[name] = found[name] or [low for low in negatives & {column.min()} if -low != column.max()]
    return {name: [_spelled(value) for value in values] for name, values in found.items() if values}


def _of(column: pl.Series) -> list[float]:
    ends = [end for end in (column.min(), column.max()) if isinstance(end, float) and not 0 <= end < 77]
    if not any(_NINES.fullmatch(_spelled(end)) or (column == end).sum() > 1 for end in ends):
        return []
    values, counts = np.unique(column.drop_nulls().to_numpy(), return_counts=True)
    return [*_below(values, counts, 1), *_below(-values[::-1], counts[::-1], -1)]


def _below(values: Array, counts: Array, sign: int) -> list[float]:
    """Those at the start of ascending `values`, which are the column's times `sign`."""
    for cut in range(min(_MOST, len(values) - 2), 0, -1):
        low, rest = values[:cut] * sign, values[cut:]
        # The far end may have stand-ins of its own.
        gap, extent = (
            float(rest[0]) - float(values[cut - 1]),
            float(rest[-1 - len(rest) // 10]) - float(rest[0]),
        )
        alone_negative = sign == 1 and low[-1] < 0 <= rest[0]
        is_apart = alone_negative or gap > extent * (1 if counts[:cut].sum() > 1 else 10)
        if is_apart and all(_NINES.fullmatch(_spelled(value)) for value in low):
            return low.tolist()
        is_spike = cut == 1 and counts[0] > 2 and len(rest) >= 10 and low[0] and low[0] % 1 == 0
        if is_spike and gap > extent * (0.2 if alone_negative and rest[0] else 4):
            return low.tolist()
    return []


def _spelled(value: float) -> str:
    return repr(float(value)).removesuffix(".0")
