"""Any column as class labels, and any name as words."""

import re

import polars as pl


def labels(column: pl.Series) -> pl.Series:
    """Each value as a person would write it: 3.0 is "3", a date at midnight has no time. Null stays null."""
    values = column.alias("")  # Polars reads a name such as ^a$ as a pattern, even in Series methods.
    if values.dtype.is_float():
        # -0.0 equals 0.0, so they must be one class.
        text = values.cast(pl.String).str.strip_suffix(".0").replace("-0", "0")
    elif values.dtype == pl.Datetime:
        text = values.dt.to_string("%Y-%m-%d %H:%M:%S%.f").str.strip_suffix(" 00:00:00")
    else:
        text = values.cast(pl.String)
    return text.alias(column.name)


def words(name: str) -> str:
    """'PassengerId' becomes 'passenger id'."""
    return " ".join(re.findall(r"[^\W_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))
