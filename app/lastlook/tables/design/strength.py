"""How well one column predicts the target. A subscore or a sibling assay stands out, though no exact leak."""

import numpy as np
import polars as pl

from lastlook.protocol.task import Array

MOST_BINS, ROWS_A_BIN = 32, 15
MOST_CLASSES = 20


def strength(column: pl.Series, y: Array, is_class: bool, units: Array) -> float:
    """The share of variance, or of Brier score, that the mean target of the column's level or bin explains.

    A row's mean leaves out its own unit, so a column that only tells subjects apart earns nothing.
    """
    column = column.alias("")
    if column.dtype == pl.String or column.n_unique() <= MOST_BINS:
        bins = column.rank("dense").fill_null(0).to_numpy().astype(np.int64)
    else:
        count = np.clip(len(y) // ROWS_A_BIN, 2, MOST_BINS)
        bins = (1 + (column.rank("min") - 1).cast(pl.Int64) * count // len(y)).fill_null(0).to_numpy()
    own = np.unique(units.astype(np.int64) * (bins.max() + 1) + bins, return_inverse=True)[1]

    def of_others(values: Array) -> Array:
        return np.bincount(bins, values)[bins] - np.bincount(own, values)[own]

    if is_class:
        outcomes = [1.0 * (y == each) for each in np.argsort(-np.bincount(y), kind="stable")[:MOST_CLASSES]]
    else:
        outcomes = [y / (np.abs(y).max() or 1)]
    centred = [each - each.mean() for each in outcomes]
    # One imagined row at the mean steadies a small bin.
    sizes = of_others(np.ones(len(y))) + 1
    unexplained = sum(np.square(each - of_others(each) / sizes).sum() for each in centred)
    total = sum(np.square(each).sum() for each in centred)
    return max(0.0, float(1 - unexplained / total)) if total else 0.0
