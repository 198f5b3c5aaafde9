"""Finds locked rows in an upload by equal cells, however few rows or columns it has."""

import numpy as np
import polars as pl

from lastlook.protocol.task import Array
from lastlook.tables.design.duplicates import chance_of_agreeing
from lastlook.tables.identity.hashing import row_hashes

# Uploaded rows count as locked when this many times more of them match than chance would explain.
BEYOND_CHANCE = 20
RARE_COINCIDENCE = 0.01


def _coincidence(table: pl.DataFrame, names: list[str], hashes: Array) -> float:
    """How often a stranger's row would equal one of this table's: as often as its own rows have twins."""
    columns = (table.get_column(name) for name in names)
    if_independent = len(table) * chance_of_agreeing(columns, floor=RARE_COINCIDENCE / len(table))
    return min(1.0, max(if_independent, float(pl.Series(hashes).is_duplicated().to_numpy().mean())))


def locked_rows(
    upload: pl.DataFrame, locked: pl.DataFrame, development: pl.DataFrame, features: list[str]
) -> Array:
    """Which uploaded rows are locked rows, also where the target was blanked or the ids were renumbered."""
    matches = matching_rows(upload, locked, development)
    table = pl.concat([locked, development])
    known = row_hashes(table, features)
    chance = _coincidence(table, features, known)
    # On the features alone strangers can look alike, unless that is rare or most of the upload is known.
    if chance < RARE_COINCIDENCE or np.isin(row_hashes(upload, features), known).mean() > (1 + chance) / 2:
        seen = pl.DataFrame({name: upload.get_column(name) for name in features})
        matches |= matching_rows(seen, locked, development)
    return matches


def matching_rows(upload: pl.DataFrame, locked: pl.DataFrame, development: pl.DataFrame) -> Array:
    """Which uploaded rows are locked rows, judged on all the columns that share a name."""
    shared = [name for name in upload.columns if name in locked.columns]
    uploaded, closed, known = (row_hashes(frame, shared) for frame in (upload, locked, development))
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
