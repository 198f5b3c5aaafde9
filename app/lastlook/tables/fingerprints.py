"""Recognising rows again, whatever the file, its order or its column names.

Fingerprints are stored for good, so all hashing is spelt out here: polars' own changes between versions.
"""

import zlib

import numpy as np
import polars as pl

from lastlook.protocol.task import Array
from lastlook.tables.repeats import chance_of_agreeing

SAMPLE_ROWS = 20_000
BLOCK_ROWS = 32_768
# Rows are distinctive if a lookalike table would hold no more than this share of them by coincidence.
MOST_COINCIDENCES = 0.002
LONG_TEXT = 12
# Uploaded rows count as locked when this many times more of them match than chance would explain.
BEYOND_CHANCE = 20


def fingerprints(frame: pl.DataFrame) -> Array:
    """A uint64 for each row. The k-th copy of a repeated row has its own."""
    columns = [series.alias("") for series in frame.get_columns() if series.null_count() < frame.height]
    # A sum forgets which column each value was in, so that names, order and other rows do not matter.
    loose = np.zeros(frame.height, np.uint64)
    for series in columns:
        loose += _cells(series)
    if _are_distinctive(columns, loose):
        return _number_copies(loose)

    # Here a cell is tied to its column and a row to its table, each known by the sum of its contents.
    tied = np.zeros(frame.height, np.uint64)
    weights = _mix(loose.copy()) | np.uint64(1)
    for series in columns:
        cells = _cells(series)
        tied += _mix(cells + (cells * weights).sum())
    return _number_copies(_mix(tied + _mix(tied.copy()).sum()))


def matching_rows(upload: pl.DataFrame, locked: pl.DataFrame, development: pl.DataFrame) -> Array:
    """Which uploaded rows are locked rows, judged on all the columns that share a name."""
    shared = [name for name in upload.columns if name in locked.columns]
    uploaded, closed, known = (_named_rows(frame, shared) for frame in (upload, locked, development))
    secret = np.unique(closed[~np.isin(closed, known)])
    matches = np.isin(uploaded, secret)
    if not shared or not matches.any():
        return np.zeros(upload.height, bool)

    columns = (pl.concat([locked.get_column(name), development.get_column(name)]) for name in shared)
    pairs = upload.height * len(secret)
    by_chance = pairs * chance_of_agreeing(columns, floor=1 / (BEYOND_CHANCE * pairs))
    # Where chance explains the count, the upload is still the test set if it holds nearly all of it.
    is_complete = len(secret) >= 10 and np.isin(secret, uploaded).mean() >= 0.9
    return matches & (is_complete or matches.sum() > BEYOND_CHANCE * by_chance)


def _mix(values: Array) -> Array:
    """SplitMix64's finaliser, in place, in blocks that stay in the cache. Zero stays zero."""
    for start in range(0, len(values), BLOCK_ROWS):
        block = values[start : start + BLOCK_ROWS]
        block ^= block >> np.uint64(30)
        block *= np.uint64(0xBF58476D1CE4E5B9)
        block ^= block >> np.uint64(27)
        block *= np.uint64(0x94D049BB133111EB)
        block ^= block >> np.uint64(31)
    return values


def _cells(series: pl.Series) -> Array:
    """A hash of each value: 0 if missing, and the same for a number whether read as a number or as text."""
    series = series.alias("")
    if series.dtype == pl.Datetime:
        seconds = (series.dt.epoch("ms") + 500) // 1000 + 2**40  # Spreadsheets store times inexactly.
        return _mix(seconds.fill_null(0).to_numpy().astype(np.uint64))
    if series.dtype.is_numeric():
        return _number_cells(series)

    series = series.cast(pl.String)
    distinct = series.drop_nulls().unique()
    texts = distinct.str.strip_chars()
    # Formats disagree on how to write true and false, but elsewhere case matters, as in SMILES.
    texts = texts.replace(["TRUE", "True", "FALSE", "False"], ["true", "true", "false", "false"])
    checksums = [zlib.crc32(text) << 32 | zlib.adler32(text) for text in texts.cast(pl.Binary).to_list()]
    numbers = _number_cells(texts.cast(pl.Float64, strict=False))
    hashes = pl.Series(np.where(numbers == 0, _mix(np.array(checksums, np.uint64)), numbers))
    return series.replace_strict(distinct, hashes, default=0, return_dtype=pl.UInt64).to_numpy(writable=True)


def _number_cells(series: pl.Series) -> Array:
    """Numbers are compared as float32, the least precise form that a file is likely to hold them in."""
    values = series.cast(pl.Float32).to_numpy() + np.float32(0)  # Adding zero turns -0.0 into 0.0.
    bits = values.view(np.uint32) + np.uint64(2**32)
    bits[np.isnan(values)] = 0
    return _mix(bits)


def _named_rows(frame: pl.DataFrame, names: list[str]) -> Array:
    rows = np.zeros(frame.height, np.uint64)
    for name in names:
        rows = _mix(rows + _cells(frame.get_column(name)) + np.uint64(1))
    return rows


def _number_copies(hashes: Array) -> Array:
    """Copies are numbered in file order, so that appending rows changes no old fingerprint."""
    later = np.flatnonzero(~pl.Series(hashes).is_first_distinct().to_numpy())
    copy = pl.DataFrame({"hash": hashes[later]}).select(pl.int_range(1, pl.len() + 1).over("hash"))
    hashes[later] += _mix(copy.to_series().to_numpy().astype(np.uint64))
    return hashes


def _are_distinctive(columns: list[pl.Series], loose: Array) -> bool:
    """Shuffles each column apart to make lookalike rows, and sees how often they equal real ones."""
    # Choosing and ordering the sample by hash makes the answer the same for a shuffled file.
    distinct = pl.Series(loose).arg_unique().to_numpy()
    rows = distinct[np.argsort(loose[distinct])[:SAMPLE_ROWS]]
    samples = [series[rows] for series in columns]
    if any(_tells_rows_apart(series) for series in samples):
        return True

    # Any other table can have the same row numbers.
    cells = [_cells(series) for series in samples if not _is_row_number(series, len(loose))]
    if not cells:
        return False
    draws = np.arange(1, SAMPLE_ROWS + 1, dtype=np.uint64)
    real, lookalikes = np.zeros(len(rows), np.uint64), np.zeros(SAMPLE_ROWS, np.uint64)
    for column in cells:
        real += column
        lookalikes += column[_mix(draws + (column * loose[rows]).sum()) % np.uint64(len(rows))]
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


def _is_row_number(series: pl.Series, height: int) -> bool:
    if series.dtype == pl.Datetime:
        return False
    values = series.cast(pl.Float64, strict=False).to_numpy()
    is_whole = (values == np.floor(values)).all() and np.abs(values).max() <= 2 * height
    return bool(is_whole and series.n_unique() == len(series))
