"""One boosted tree, from scikit-learn's inner grower.

Its public estimators bin the table and replay every tree each time they resume, which takes seconds on a
large table. Their parts can stop after any tree. The tests hold the result equal to the estimators'.
"""

from typing import Any, NamedTuple

import numpy as np
from sklearn.ensemble._hist_gradient_boosting.binning import _BinMapper
from sklearn.ensemble._hist_gradient_boosting.grower import TreeGrower

from lastlook.families.trees import native_arrays, one_tree
from lastlook.protocol.task import Array, Weights


class Binned(NamedTuple):
    x: Array
    bin_counts: Array
    thresholds: list[Array]
    has_gaps: Array
    is_coded: Array


def bin_features(x: Array, code_counts: dict[int, int]) -> Binned:
    # Two codes part as well by a threshold, and the grower mistakes a single one for a split on gaps.
    counts = [code_counts.get(place, 0) for place in range(x.shape[1])]
    codes = [np.arange(count, dtype=float) if count > 2 else None for count in counts]
    is_coded, gaps = np.greater(counts, 2), np.isnan(x)
    values = x.astype(np.float64)
    values[:, gaps.all(axis=0)] = 0
    # The seed picks the rows that place the bins in a very large table. All fits share those bins.
    mapper = _BinMapper(is_categorical=is_coded, known_categories=codes, random_state=0, n_threads=1)
    binned = mapper.fit_transform(values)
    return Binned(binned, mapper.n_bins_non_missing_, mapper.bin_thresholds_, np.any(gaps, axis=0), is_coded)


def grow_tree(
    binned: Binned, gradient: Array, hessian: Array, native: bool, **options: Any
) -> tuple[Weights, Array]:
    """One tree, and its value for each training row. `options` are the grower's."""
    grower = TreeGrower(
        binned.x,
        gradient.astype(np.float32),
        hessian.astype(np.float32),
        n_bins_non_missing=binned.bin_counts,
        has_missing_values=binned.has_gaps,
        is_categorical=binned.is_coded,
        n_threads=1,
        **options,
    )
    grower.grow()
    values = np.empty(len(gradient))
    for leaf in grower.finalized_leaves:
        values[leaf.sample_indices] = leaf.value
    grown = grower.make_predictor(binned.thresholds)
    nodes = grown.nodes
    number = np.where(nodes["is_leaf"], nodes["value"], nodes["num_threshold"])
    tree = one_tree(nodes["feature_idx"], number, nodes["right"])
    if native:
        tree |= native_arrays(
            nodes["missing_go_to_left"], nodes["is_categorical"], grown.raw_left_cat_bitsets
        )
    return tree, values
