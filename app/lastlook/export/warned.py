"""What a table of predictions warns of, in a few sentences."""

import warnings

import polars as pl

from lastlook.protocol.formatting import counted

SEPARATOR = "; "
MOST_SENTENCES = 8


class PredictionWarning(UserWarning):
    """Some rows are unlike the training rows, or got no prediction. Their `warning` column says which."""


def summary(table: pl.DataFrame) -> list[str]:
    warned = table["warning"].drop_nulls()
    if warned.is_empty():
        return []
    lacking = table["prediction"].filter(table["warning"].is_not_null()).null_count()
    # A name may hold the separator too, but each message after the first starts with a quoted one.
    messages = warned.str.replace_all(f"{SEPARATOR}'", "\0'", literal=True).str.split("\0").explode()
    counts = messages.value_counts().sort("count", "warning", descending=[True, False])
    causes = [f"{message[:200]}: {counted(rows)}." for message, rows in counts.head(MOST_SENTENCES).rows()]
    lead = f"{len(warned):,} of {counted(table.height)} {'has' if len(warned) == 1 else 'have'} a warning"
    return [lead + f", and {lacking:,} got no prediction" * bool(lacking) + ".", *causes]


def with_warning(table: pl.DataFrame, stacklevel: int) -> pl.DataFrame:
    if sentences := summary(table):
        warnings.warn(" ".join(sentences), PredictionWarning, stacklevel=stacklevel + 1)
    return table
