"""Which rows of one table are rows of another, judged on the columns that share a name.

Fingerprints change when a table gains, loses or rewrites a column. While both tables are at hand, the
columns that they still have in common can tell.
"""

import math

import numpy as np
import polars as pl

from lastlook.protocol.task import Array
from lastlook.tables.design.duplicates import chance_of_agreeing
from lastlook.tables.identity.hashing import cell_hashes, number_copies, positions, row_hashes

SAMPLE_ROWS = 500
# A column is unchanged if the larger table has this share of the smaller one's values.
VALUES_KEPT = 0.9
# Tables that share only a few columns, such as a calendar, are not versions of each other.
MOST_CHANGED = 0.25
FEWEST_IN_ORDER = 30
# Uploaded rows count as locked when this many times more of them match than chance would explain.
BEYOND_CHANCE = 20
RARE_COINCIDENCE = 0.01


def earlier_rows(new: pl.DataFrame, old: pl.DataFrame) -> Array | None:
    """Each new row's number in the old table, or -1. None unless one table is a version of the other."""
    smaller, larger = sorted((new, old), key=len)
    names = _unchanged_columns(smaller, larger)
    if len(names) < 2:
        return None
    ours, theirs = row_hashes(new, names), row_hashes(old, names)
    chance = _coincidence(larger, names, ours if larger is new else theirs)
    count = len(smaller)
    # With few distinct values only the order can tell, and not in a grid that has each combination once.
    in_order = np.array_equal(ours[:count], theirs[:count]) and 1 < len(np.unique(ours[:count])) < count
    in_order &= count >= FEWEST_IN_ORDER
    rows = positions(number_copies(ours), number_copies(theirs))
    share = np.count_nonzero(rows >= 0) / count
    noise = 4 * math.sqrt(chance * (1 - chance) / count) + 3 / count
    return rows if in_order or share - chance >= max(noise, (1 - chance) / 2) else None


def _unchanged_columns(smaller: pl.DataFrame, larger: pl.DataFrame) -> list[str]:
    sample = smaller[:: len(smaller) // SAMPLE_ROWS + 1]
    names, spare = [], MOST_CHANGED * smaller.width
    for name in smaller.columns:
        kept = np.isin(cell_hashes(sample.get_column(name)), cell_hashes(larger.get_column(name)))
        if kept.mean() >= VALUES_KEPT:
            names.append(name)
        elif (spare := spare - 1) < 0:
            return []
    return names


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
