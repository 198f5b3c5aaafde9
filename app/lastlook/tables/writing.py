"""Tables out: as CSV that is safe to open in a spreadsheet, or exactly, as JSON or Parquet."""

import codecs
import json
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from typing import Literal, TypeAlias

import polars as pl

TableFormat: TypeAlias = Literal["csv", "json", "parquet"]

_FORMULA_START = r"^(\s*[=+\-@]|[\t\r\n])"
_PLAIN_NUMBER = r"^[+-]?([0-9][0-9.,]*|[.,][0-9]+)([eE][+-]?[0-9]+|%)?$"


def write_table(frame: pl.DataFrame, format: TableFormat) -> bytes:
    if format == "parquet":
        frame.write_parquet(content := BytesIO(), compression="lz4")
        return content.getvalue()
    return to_csv(frame) if format == "csv" else frame.write_json().encode()


def to_csv(frame: pl.DataFrame) -> bytes:
    """UTF-8 CSV in which a name or text cell that a spreadsheet would run starts with an apostrophe."""
    # The header is written as a row, since "=a" and "'=a" would otherwise become one name.
    header = pl.DataFrame([[name] for name in _defused(pl.Series(frame.columns, dtype=pl.String))])
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        body = pl.DataFrame([*pool.map(_defused, (column.alias(str(i)) for i, column in enumerate(frame)))])
    content = BytesIO()
    for part in (header, body):
        part.write_csv(content, include_header=False)
    # Without the mark, Excel reads accents as Windows-1252.
    return text if (text := content.getvalue()).isascii() else codecs.BOM_UTF8 + text


def _defused(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested():
        cells = (
            cell if cell is None else json.dumps(cell, ensure_ascii=False, default=str)
            for cell in column.to_list()
        )
        return pl.Series(column.name, cells, pl.String)
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return column
    text = column.cast(pl.String)
    # Far quicker than the patterns.
    if text.cast(pl.Float64, strict=False).is_finite().sum() == text.count():
        return text
    runs = text.str.contains(_FORMULA_START) & ~text.str.contains(_PLAIN_NUMBER)
    return text.zip_with(~runs, "'" + text) if runs.any() else text
