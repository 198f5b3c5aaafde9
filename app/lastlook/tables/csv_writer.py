"""Tables out, as CSV that is safe to open in a spreadsheet."""

import polars as pl

_FORMULA_START = r"^(\s*[=+\-@]|[\t\r\n])"
_PLAIN_NUMBER = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"


def to_csv(frame: pl.DataFrame) -> bytes:
    """UTF-8 CSV in which a name or text cell that a spreadsheet would run starts with an apostrophe."""
    # The header is written as a row, since "=a" and "'=a" would otherwise become one name.
    header = pl.DataFrame([[name] for name in _defused(pl.Series(frame.columns, dtype=pl.String))])
    body = pl.DataFrame([_defused(column.alias(str(i))) for i, column in enumerate(frame)])
    return (header.write_csv(include_header=False) + body.write_csv(include_header=False)).encode()


def _defused(column: pl.Series) -> pl.Series:
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return column
    text = column.cast(pl.String)
    runs = text.str.contains(_FORMULA_START) & ~text.str.contains(_PLAIN_NUMBER)
    return text.zip_with(~runs, "'" + text) if runs.any() else text
