"""Trees as plain arrays, which scikit-learn's compiled predictor walks.

Trees are `tree_sizes` and arrays over all their nodes. A row goes to the next node if `x[feature] <= number`,
and otherwise to node `right`. A leaf has `right` 0 and its value in `number`. Trees grown on the native
encoding have two more arrays. A NaN goes to the next node if `gap_left`. Where `by_codes`, the next of the
256-bit `code_sets` says which codes go to the next node.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from sklearn.ensemble._hist_gradient_boosting.common import PREDICTOR_RECORD_DTYPE
from sklearn.ensemble._hist_gradient_boosting.predictor import TreePredictor

from lastlook.protocol.task import Array, Weights

NODE_ARRAYS = ("feature", "number", "right", "gap_left", "by_codes")
CHUNK_VALUES = 2**17
NO_CODE_SETS = np.zeros((0, 8), np.uint32)
ALL_CODES = np.full((1, 8), 2**32 - 1, np.uint32)
# Stored numbers are finite. Like infinity, this sends every value left, and only the gaps right.
ABOVE_ALL = np.finfo(np.float64).max


def one_tree(feature: Array, number: Array, right: Array) -> Weights:
    return {
        "tree_sizes": np.array([len(right)], np.int32),
        "feature": feature.astype(np.int32),
        "number": np.minimum(number, ABOVE_ALL),
        "right": right.astype(np.int32),
    }


def native_arrays(gap_left: Array, by_codes: Array, code_sets: Array) -> Weights:
    flags = {"gap_left": gap_left.astype(np.uint8), "by_codes": by_codes.astype(np.uint8)}
    return flags | {"code_sets": code_sets}


def count_trees(trees: Weights) -> int:
    return len(trees.get("tree_sizes", ()))


def join_trees(parts: Sequence[Weights]) -> Weights:
    """An empty dictionary stands for no trees."""
    parts = [part for part in parts if count_trees(part)]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[-1]} if parts else {}


def split_trees(trees: Weights, count: int) -> tuple[Weights, Weights]:
    """The first `count` trees, and the rest."""
    if not trees:
        return {}, {}
    nodes = trees["tree_sizes"][:count].sum()
    code_sets = np.count_nonzero(trees["by_codes"][:nodes]) if "by_codes" in trees else 0
    cuts = {"tree_sizes": count, "code_sets": code_sets} | dict.fromkeys(NODE_ARRAYS, nodes)
    names = [name for name in cuts if name in trees]
    return {name: trees[name][: cuts[name]] for name in names}, {n: trees[n][cuts[n] :] for n in names}


def leaf_numbers(trees: Weights, x: Array) -> Iterator[tuple[int, slice, Array]]:
    """For each tree and stretch of rows, the `number` of each row's leaf. Raises ValueError if unsound."""
    predictors = list(_predictors(trees, x.shape[1])) if trees else []
    known_codes = np.zeros(x.shape[1], np.uint32)
    chunk = max(1024, CHUNK_VALUES // x.shape[1])
    for rows in (slice(start, start + chunk) for start in range(0, len(x), chunk)):
        values = x[rows].astype(np.float64, order="C")
        for index, predictor in enumerate(predictors):
            yield index, rows, predictor.predict(values, ALL_CODES, known_codes, n_threads=1)


def _predictors(trees: Weights, width: int) -> Iterator[TreePredictor]:
    """The compiled predictor checks nothing, so every path must move forwards and end in a leaf."""
    sizes, feature, right = (
        trees[name].astype(np.int32, casting="safe") for name in ("tree_sizes", "feature", "right")
    )
    shape = (sizes.sum(dtype=np.int64),)
    if (
        sizes.ndim != 1
        or (sizes < 1).any()
        or any(trees[n].shape != shape for n in NODE_ARRAYS if n in trees)
    ):
        raise ValueError("the trees' sizes do not match their nodes")
    starts = np.cumsum(sizes, dtype=np.int64) - sizes
    position = np.arange(len(right)) - np.repeat(starts, sizes)
    forwards = (right > position + 1) & (right < np.repeat(sizes, sizes))
    if not ((forwards | (right == 0)) & (feature >= 0) & (feature < width)).all():
        raise ValueError(f"a tree points outside itself or outside the {width} features")
    nodes = np.zeros(len(right), dtype=PREDICTOR_RECORD_DTYPE)
    nodes["is_leaf"], nodes["feature_idx"] = right == 0, feature
    nodes["left"], nodes["right"] = position + 1, right
    nodes["value"] = nodes["num_threshold"] = trees["number"]
    code_sets = NO_CODE_SETS
    if "by_codes" in trees:
        by_codes, code_sets = trees["by_codes"] != 0, np.require(trees["code_sets"], np.uint32, ["C", "W"])
        if code_sets.shape != (int(by_codes.sum()), 8):
            raise ValueError("the trees' sets of codes do not match their nodes")
        nodes["missing_go_to_left"], nodes["is_categorical"] = trees["gap_left"], by_codes
        nodes["bitset_idx"][by_codes] = np.arange(len(code_sets))
    for start, size in zip(starts, sizes, strict=True):
        yield TreePredictor(nodes[start : start + size], NO_CODE_SETS, code_sets)
