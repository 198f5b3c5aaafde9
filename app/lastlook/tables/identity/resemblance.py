"""Whether two tables look alike, where their rows could not be linked."""

import numpy as np

from lastlook.protocol.task import Array
from lastlook.tables.identity.axes import Pair
from lastlook.tables.identity.matching import sample
from lastlook.tables.identity.sketch import RankedColumn, Sketch

SAMPLE_ROWS = 2_000
# With fewer columns, their correlations form no pattern.
PATTERN_COLUMNS = 5
MANY_TIES = 0.005
MOST = 0.7


def have_one_pattern(pairs: list[Pair]) -> bool:
    """In their ties and rank correlations, which no change of units hides. Equal names need less of that."""
    are_named = np.mean([pair.same_name for pair in pairs]) > 0.5
    if len(pairs := [pair for pair in pairs if not pair.is_text]) < 2:
        return bool(are_named)
    sides = [pair.old for pair in pairs], [pair.new for pair in pairs]
    (share_alike, telling), (old, new) = _tied_alike(*sides), map(_correlations, sides)
    if len(pairs) < PATTERN_COLUMNS:
        return bool(are_named and share_alike > MOST and np.abs(old - new).max() < 0.25)
    # Unlike a correlation, this is low where one pattern is much fainter than the other.
    agreement = 2 * np.cov(old, new, ddof=0)[0, 1] / (old.var() + new.var() + 1e-9)
    return bool((agreement > 0.5 or (telling >= 3 and share_alike > MOST)) if are_named else agreement > 0.8)


def have_one_layout(old: Sketch, new: Sketch) -> bool:
    """Column for column, with as many ties. No edit turns a few levels into many."""
    if len(old.columns) != len(new.columns):
        return False
    if any(len(b.hashes) > 10 * len(a.hashes) for a, b in zip(old.columns, new.columns, strict=True)):
        return False
    share_alike, telling = _tied_alike(old.columns, new.columns)
    return share_alike > MOST and telling >= PATTERN_COLUMNS


def have_one_census(old: Sketch, new: Sketch) -> bool:
    """As many rows, and in most columns just as many of each value, which strangers do not have."""
    # Any two designs, or sets of measurements, can have every value equally often.
    old_ties, ties = ({c.ties for c in table.columns if np.ptp(c.counts) > 1} for table in (old, new))
    fewest = max(2, min(len(old.columns), len(new.columns)) / 2)
    return old.rows == new.rows and len(old_ties & ties) >= fewest


def _tied_alike(old: list[RankedColumn], new: list[RankedColumn]) -> tuple[float, int]:
    """The share of columns with about as many ties on both sides, and how many of those have many."""
    ties = np.array([[each.ties for each in side] for side in (old, new)]) + MANY_TIES / 10
    are_alike = ties.max(axis=0) < 2 * ties.min(axis=0)
    return float(are_alike.mean()), int(np.sum(are_alike & (ties.min(axis=0) > MANY_TIES)))


def have_one_source(pairs: list[Pair]) -> bool:
    """By their names, or by sharing values other than the small codes that any table has."""
    uncommon = [
        pair
        for pair in pairs
        if pair.same_units
        and pair.new.values is not None
        and not np.isin(pair.new.values, range(-1, 21)).all()
    ]
    return len(uncommon) >= 2 or bool(np.mean([pair.same_name for pair in pairs]) > 0.5)


def _correlations(columns: list[RankedColumn]) -> Array:
    rows = sample(len(columns[0].levels), SAMPLE_ROWS)
    ranks = np.array([np.append(each.middles, 0.5)[each.levels[rows]] - 0.5 for each in columns])
    ranks /= np.linalg.norm(ranks, axis=1, keepdims=True) + 1e-9
    return (ranks @ ranks.T)[np.triu_indices(len(columns), 1)]
