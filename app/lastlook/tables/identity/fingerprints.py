"""Recognising unchanged rows, whatever the file, its order or its column names."""

import numpy as np
import polars as pl

from lastlook.protocol.task import Array
from lastlook.tables.identity.hashing import cell_hashes, mix, number_copies, row_hashes

SAMPLE_ROWS = 20_000
# Rows are distinctive if a lookalike table would hold no more than this share of them by coincidence.
MOST_COINCIDENCES = 0.002
LONG_TEXT = 12


def fingerprints(frame: pl.DataFrame) -> tuple[Array, Array]:
    """A uint64 for each row, and the row that each is a copy of, or else itself.

    The k-th copy of a repeated row has its own fingerprint. Rows that are equal by coincidence are no copies.
    """
    columns = [series.alias("") for series in frame.get_columns() if series.null_count() < frame.height]
    # A sum forgets which column each value was in, so that names, order and other rows do not matter.
    loose = np.zeros(frame.height, np.uint64)
    for series in columns:
        loose += cell_hashes(series)
    if _are_distinctive(columns, loose):
        originals = _originals(frame, loose)
        return number_copies(loose), originals

    # Here a cell is tied to its column and a row to its table, each known by the sum of its contents.
    tied = np.zeros(frame.height, np.uint64)
    weights = mix(loose.copy()) | np.uint64(1)
    for series in columns:
        cells = cell_hashes(series)
        tied += mix(cells + (cells * weights).sum())
    return number_copies(mix(tied + mix(tied.copy()).sum())), np.arange(frame.height)


def _originals(frame: pl.DataFrame, loose: Array) -> Array:
    originals, repeated = np.arange(frame.height), np.flatnonzero(pl.Series(loose).is_duplicated())
    exact = row_hashes(frame[repeated], frame.columns)
    _, firsts, member = np.unique(exact, return_index=True, return_inverse=True)
    originals[repeated] = repeated[firsts[member]]
    return originals


def _are_distinctive(columns: list[pl.Series], loose: Array) -> bool:
    """Shuffles each column apart to make lookalike rows, and sees how often they equal real ones."""
    # Choosing and ordering the sample by hash makes the answer the same for a shuffled file.
    distinct = pl.Series(loose).arg_unique().to_numpy()
    rows = distinct[np.argsort(loose[distinct])[:SAMPLE_ROWS]]
    samples = [series[rows] for series in columns]
    if any(_tells_rows_apart(series) for series in samples):
        return True

    # Any other table can have the same row numbers.
    cells = [cell_hashes(series) for series in samples if not is_row_number(series, len(loose))]
    if not cells:
        return False
    draws = np.arange(1, SAMPLE_ROWS + 1, dtype=np.uint64)
    real, lookalikes = np.zeros(len(rows), np.uint64), np.zeros(SAMPLE_ROWS, np.uint64)
    for column in cells:
        real += column
        lookalikes += column[mix(draws + (column * loose[rows]).sum()) % np.uint64(len(rows))]
    coincidences = np.isin(lookalikes, real).mean() * len(distinct) / len(rows)
    return bool(coincidences <= MOST_COINCIDENCES)


def _tells_rows_apart(series: pl.Series) -> bool:
    """Whether most values are different and too detailed to turn up in another table."""
    if series.n_unique() < max(10, len(series) / 2) or series.dtype == pl.Datetime:
        return False
    numbers = series.cast(pl.Float32, strict=False)
    if numbers.null_count() > series.null_count():
        return bool((series.str.len_chars() >= LONG_TEXT).sum() > len(series) / 2)
    decimals = numbers.cast(pl.String).str.extract(r"\.(\d+)").str.len_chars()
    return bool((decimals >= 5).sum() > len(series) / 2)


def is_row_number(series: pl.Series, height: int) -> bool:
    if series.dtype == pl.Datetime:
        return False
    values = series.cast(pl.Float64, strict=False).to_numpy()
    is_whole = (values == np.floor(values)).all() and np.abs(values).max() <= 2 * height
    return bool(is_whole and series.n_unique() == len(series))
