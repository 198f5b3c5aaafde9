"""The columns of a data frame, in the few types that the reader knows."""

import json
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl

from lastlook.errors import LastlookError
from lastlook.tables.value_text import labels

PLAIN_VALUES = (type(None), str, int, float, Decimal, date, time, timedelta)


def columns_of(frame: Any) -> tuple[list[str], list[pl.Series]]:
    """Without a pandas frame's index: row labels often follow the target, and would leak it."""
    if isinstance(frame, pl.DataFrame):
        return frame.columns, frame.get_columns()
    if hasattr(frame, "iloc") and frame.ndim == 2:
        return [*map(str, frame.columns)], [_from_pandas(column) for _, column in frame.items()]
    raise LastlookError(f"A table is a path or a pandas or polars DataFrame, not {type(frame).__name__}.")


def _from_pandas(column: Any) -> pl.Series:
    """`pl.from_pandas` needs pyarrow for all but NumPy's own types."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return pl.Series(column.to_numpy())
    cells = column.astype(object).where(column.notna(), None)
    # Polars would cut a NumPy float down to the type of the integers before it.
    values = [each.item() if isinstance(each, np.generic) else each for each in cells]
    series = pl.Series(
        [each if isinstance(each, PLAIN_VALUES) else str(each) for each in values], strict=False
    )
    return labels(series).cast(pl.Categorical) if column.dtype.name == "category" else series


def plain(column: pl.Series) -> pl.Series | None:
    """As whole numbers, floats, moments, times, booleans or text. None where it cannot be any of them."""
    dtype = column.dtype
    if isinstance(dtype, pl.Extension):
        return _of_pandas(column.ext.storage(), dtype.ext_name(), dtype.ext_metadata())
    if dtype == pl.Binary:
        try:
            return column.cast(pl.String)
        except pl.exceptions.PolarsError:
            return column.bin.encode("hex") if (column.bin.size() == 16).all() else None  # UUIDs.
    if dtype in (pl.Date, pl.Datetime):
        return column.cast(pl.Datetime("us", "UTC"), strict=False).dt.replace_time_zone(None)
    if dtype == pl.Duration:
        return column.dt.total_seconds(fractional=True)
    if dtype == pl.Float32:  # By way of text, so that 0.1 does not become 0.10000000149.
        return column.cast(pl.String).cast(pl.Float64)
    if dtype.is_float() or isinstance(dtype, pl.Decimal):
        return column.cast(pl.Int128 if getattr(dtype, "scale", 1) == 0 else pl.Float64)
    if dtype.is_nested():
        return None
    return column if dtype.is_integer() or dtype in (pl.Boolean, pl.Time) else column.cast(pl.String)


def returnable(column: pl.Series) -> pl.Series | None:
    """For a table to predict on, whose columns come back with their own types where those can be written."""
    dtype = column.dtype
    return column if dtype in (pl.Date, pl.Datetime, pl.Decimal) or dtype.is_nested() else plain(column)


def _of_pandas(stored: pl.Series, name: str, metadata: str | None) -> pl.Series | None:
    if name == "pandas.interval":
        return stored.struct["left"].cast(pl.String) + " to " + stored.struct["right"].cast(pl.String)
    if name != "pandas.period":
        return plain(stored)
    steps = {"Y": "y", "A": "y", "Q": "q", "M": "mo", "W": "w", "D": "d", "h": "h", "min": "m", "s": "s"}
    if (step := steps.get(json.loads(metadata or "{}")["freq"].partition("-")[0])) is None:
        return None
    first = pl.datetime(1969, 12, 22) if step == "w" else pl.datetime(1970, 1, 1)
    return pl.select(first.dt.offset_by(pl.lit(stored.cast(pl.String) + step))).to_series()
