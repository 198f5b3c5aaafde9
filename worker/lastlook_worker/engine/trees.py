"""Boosted trees as plain arrays, and the only use of scikit-learn's inner tree grower and predictor.

Its public estimators bin the table and replay every tree each time they resume, which takes seconds on a
large table. Their parts can stop after any tree. The tests hold the result equal to the estimators'.

Trees are `tree_sizes` and three arrays over all their nodes. Tree t adds to output t % outputs, on top of a
baseline. Within a tree, a row goes to the next node if `x[feature] <= number`, and otherwise to node `right`.
A leaf has `right` 0 and its value in `number`.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.ensemble._hist_gradient_boosting.binning import _BinMapper
from sklearn.ensemble._hist_gradient_boosting.common import PREDICTOR_RECORD_DTYPE
from sklearn.ensemble._hist_gradient_boosting.grower import TreeGrower
from sklearn.ensemble._hist_gradient_boosting.predictor import TreePredictor

from lastlook.protocol.task import Array, Weights

NODE_ARRAYS = ("feature", "number", "right")
CHUNK_VALUES = 2**17
NO_CATEGORIES = np.zeros((0, 8), dtype=np.uint32)


class Binned(NamedTuple):
    x: Array
    bin_counts: Array
    thresholds: list[Array]


def bin_features(x: Array) -> Binned:
    # The seed picks the rows that place the bins in a very large table. All fits share those bins.
    mapper = _BinMapper(random_state=0, n_threads=1)
    binned = mapper.fit_transform(x.astype(np.float64))
    return Binned(binned, mapper.n_bins_non_missing_, mapper.bin_thresholds_)


def grow_tree(binned: Binned, gradient: Array, hessian: Array, **options: Any) -> tuple[Weights, Array]:
    """One tree, and its value for each training row. `options` are the grower's."""
    grower = TreeGrower(
        binned.x,
        gradient.astype(np.float32),
        hessian.astype(np.float32),
        n_bins_non_missing=binned.bin_counts,
        n_threads=1,
        **options,
    )
    grower.grow()
    values = np.empty(len(gradient))
    for leaf in grower.finalized_leaves:
        values[leaf.sample_indices] = leaf.value
    nodes = grower.make_predictor(binned.thresholds).nodes
    tree = {
        "tree_sizes": np.array([len(nodes)], dtype=np.int32),
        "feature": nodes["feature_idx"].astype(np.int32),
        "number": np.where(nodes["is_leaf"], nodes["value"], nodes["num_threshold"]),
        "right": nodes["right"].astype(np.int32),
    }
    return tree, values


def no_trees() -> Weights:
    none = np.empty(0, dtype=np.int32)
    return {"tree_sizes": none, "feature": none, "number": np.empty(0), "right": none}


def join_trees(parts: Sequence[Weights]) -> Weights:
    return {name: np.concatenate([part[name] for part in parts]) for name in ("tree_sizes", *NODE_ARRAYS)}


def split_trees(trees: Weights, count: int) -> tuple[Weights, Weights]:
    """The first `count` trees, and the rest."""
    cuts = {"tree_sizes": count} | dict.fromkeys(NODE_ARRAYS, trees["tree_sizes"][:count].sum())
    first = {name: trees[name][:cut] for name, cut in cuts.items()}
    return first, {name: trees[name][cut:] for name, cut in cuts.items()}


def forest_outputs(baseline: Array, trees: Weights, x: Array) -> Array:
    """Raw outputs shaped (outputs, rows). Raises ValueError unless the trees are sound."""
    if baseline.ndim != 1 or not baseline.size:
        raise ValueError("the trees have no baseline")
    outputs = np.repeat(baseline.astype(np.float64)[:, None], len(x), axis=1)
    predictors = list(_predictors(trees, x.shape[1]))
    no_features = np.zeros(x.shape[1], dtype=np.uint32)
    chunk = max(1024, CHUNK_VALUES // x.shape[1])
    for start in range(0, len(x), chunk):
        rows = x[start : start + chunk].astype(np.float64, order="C")
        for index, predictor in enumerate(predictors):
            values = predictor.predict(rows, NO_CATEGORIES, no_features, n_threads=1)
            outputs[index % len(outputs), start : start + chunk] += values
    return outputs


def _predictors(trees: Weights, width: int) -> Iterator[TreePredictor]:
    """The compiled predictor checks nothing, so every path must move forwards and end in a leaf."""
    sizes, feature, right = (
        trees[name].astype(np.int32, casting="safe") for name in ("tree_sizes", "feature", "right")
    )
    number = trees["number"]
    shape = (sizes.sum(dtype=np.int64),)
    if sizes.ndim != 1 or (sizes < 1).any() or not feature.shape == number.shape == right.shape == shape:
        raise ValueError("the trees' sizes do not match their nodes")
    starts = np.cumsum(sizes, dtype=np.int64) - sizes
    position = np.arange(len(right)) - np.repeat(starts, sizes)
    forwards = (right > position + 1) & (right < np.repeat(sizes, sizes))
    if not ((forwards | (right == 0)) & (feature >= 0) & (feature < width)).all():
        raise ValueError(f"a tree points outside itself or outside the {width} features")
    nodes = np.zeros(len(right), dtype=PREDICTOR_RECORD_DTYPE)
    nodes["is_leaf"], nodes["feature_idx"] = right == 0, feature
    nodes["left"], nodes["right"] = position + 1, right
    nodes["value"] = nodes["num_threshold"] = number
    for start, size in zip(starts, sizes, strict=True):
        yield TreePredictor(nodes[start : start + size], NO_CATEGORIES, NO_CATEGORIES)
