"""Hashes of cells and rows. They are stored for good, and polars' own change between versions."""

import zlib

import numpy as np
import polars as pl

from lastlook.protocol.task import Array

BLOCK_ROWS = 32_768


def mix(values: Array) -> Array:
    """SplitMix64's finaliser, in place, in blocks that stay in the cache. Zero stays zero."""
    for start in range(0, len(values), BLOCK_ROWS):
        block = values[start : start + BLOCK_ROWS]
        block ^= block >> np.uint64(30)
        block *= np.uint64(0xBF58476D1CE4E5B9)
        block ^= block >> np.uint64(27)
        block *= np.uint64(0x94D049BB133111EB)
        block ^= block >> np.uint64(31)
    return values


def cell_hashes(series: pl.Series) -> Array:
    """A hash of each value: 0 if missing, and the same for a number whether read as a number or as text."""
    series = series.alias("")
    if series.dtype == pl.Datetime:
        seconds = (series.dt.epoch("ms") + 500) // 1000 + 2**40  # Spreadsheets store times inexactly.
        return mix(seconds.fill_null(0).to_numpy().astype(np.uint64))
    if series.dtype.is_numeric():
        return _number_cells(series)

    series = series.cast(pl.String)
    # Hashing each label once pays only if labels repeat.
    some = series.head(BLOCK_ROWS)
    if some.n_unique() > len(some) / 2:
        return _text_cells(series)
    distinct = series.drop_nulls().unique()
    hashes = pl.Series(_text_cells(distinct))
    return series.replace_strict(distinct, hashes, default=0, return_dtype=pl.UInt64).to_numpy(writable=True)


def _text_cells(series: pl.Series) -> Array:
    texts = series.fill_null("").str.strip_chars()
    # Formats disagree on how to write true and false, but elsewhere case matters, as in SMILES.
    texts = texts.replace(["TRUE", "True", "true", "FALSE", "False", "false"], ["1", "1", "1", "0", "0", "0"])
    checksums = [zlib.crc32(text) << 32 | zlib.adler32(text) for text in texts.cast(pl.Binary).to_list()]
    numbers = _number_cells(texts.cast(pl.Float64, strict=False))
    return (
        np.where(numbers == 0, mix(np.array(checksums, np.uint64)), numbers) * series.is_not_null().to_numpy()
    )


def _number_cells(series: pl.Series) -> Array:
    """Numbers are compared as float32, the least precise form that a file is likely to hold them in."""
    values = series.cast(pl.Float32).to_numpy() + np.float32(0)  # Adding zero turns -0.0 into 0.0.
    bits = values.view(np.uint32) + np.uint64(2**32)
    bits[np.isnan(values)] = 0
    return mix(bits)


def row_hashes(frame: pl.DataFrame, names: list[str]) -> Array:
    rows = np.zeros(frame.height, np.uint64)
    for name in names:
        rows = mix(rows + cell_hashes(frame.get_column(name)) + np.uint64(1))
    return rows


def number_copies(hashes: Array) -> Array:
    """Copies are numbered in file order, so that appending rows changes no old fingerprint."""
    later = np.flatnonzero(~pl.Series(hashes).is_first_distinct().to_numpy())
    copy = pl.DataFrame({"hash": hashes[later]}).select(pl.int_range(1, pl.len() + 1).over("hash"))
    hashes[later] += mix(copy.to_series().to_numpy().astype(np.uint64))
    return hashes


def positions(wanted: Array, among: Array, order: Array | None = None) -> Array:
    """Where each hash stands among others, or -1. `order` is their `argsort`, if that is at hand."""
    order, asked = np.argsort(among) if order is None else order, np.argsort(wanted)
    found = np.empty(len(wanted), np.int64)
    found[asked] = order[np.searchsorted(among, wanted[asked], sorter=order).clip(max=len(among) - 1)]
    return np.where(among[found] == wanted, found, -1)
