"""Trees as plain arrays, which scikit-learn's compiled predictor walks.

Trees are `tree_sizes` and arrays over all their nodes. A row goes to the next node if `x[feature] <= number`,
and otherwise to node `right`. A leaf has `right` 0 and its value in `number`. Trees grown on the native
encoding have two more arrays. A NaN goes to the next node if `gap_left`. Where `by_codes`, the next of the
256-bit `code_sets` says which codes go to the next node.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from lastlook.protocol.task import Array, Weights

NODE_ARRAYS = ("feature", "number", "right", "gap_left", "by_codes")
CHUNK_VALUES, FEW_VALUES = 2**17, 256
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


def tree_of_nodes(trees: Weights) -> Array:
    return np.repeat(np.arange(count_trees(trees)), trees["tree_sizes"])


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


class Walker:
    """Finds the leaves that rows reach. Raises ValueError for unsound trees."""

    def __init__(self, trees: Weights, width: int) -> None:
        from sklearn.ensemble._hist_gradient_boosting.predictor import TreePredictor

        self.nodes, code_sets = _nodes(trees, width)
        self.sizes, self.width = trees["tree_sizes"], width
        self.starts = np.cumsum(self.sizes, dtype=np.int64) - self.sizes
        self._predictor = lambda nodes: TreePredictor(nodes, NO_CODE_SETS, code_sets)

    def leaf_numbers(self, x: Array) -> Iterator[tuple[Array, slice, Array]]:
        """Some trees, a stretch of rows, and the `number` of each leaf, shaped (trees, rows)."""
        trees, known = np.arange(len(self.sizes)), np.zeros(self.width + 1, np.uint32)
        if len(x) * self.width <= FEW_VALUES and len(trees) > 1:
            values = np.empty((len(trees), len(x), self.width + 1))
            values[..., :-1], values[..., -1] = x, trees[:, None]
            numbers = self._as_one.predict(values.reshape(-1, self.width + 1), ALL_CODES, known, n_threads=1)
            yield trees, slice(None), numbers.reshape(len(trees), len(x))
            return
        chunk = max(1024, CHUNK_VALUES // self.width)
        for rows in (slice(start, start + chunk) for start in range(0, len(x), chunk)):
            values = x[rows].astype(np.float64, order="C")
            for tree, predictor in enumerate(self._apart):
                yield (
                    trees[tree : tree + 1],
                    rows,
                    predictor.predict(values, ALL_CODES, known, n_threads=1)[None],
                )

    @cached_property
    def _apart(self) -> list[Any]:
        return [
            self._predictor(self.nodes[at : at + size])
            for at, size in zip(self.starts, self.sizes, strict=True)
        ]

    @cached_property
    def _as_one(self) -> Any:
        """For a row or two, a call costs more than its walk. This tree first splits on a tree's number."""
        depth = (len(self.sizes) - 1).bit_length()
        top, nodes = np.zeros(2**depth - 1, self.nodes.dtype), self.nodes.copy()
        places = np.arange(len(top))
        targets = np.append(places, len(top) + np.resize(self.starts, 2**depth))
        top["feature_idx"], top["left"], top["right"] = (
            self.width,
            targets[2 * places + 1],
            targets[2 * places + 2],
        )
        top["num_threshold"] = (
            np.concatenate([(np.arange(2**level) + 0.5) * 2 ** (depth - level) for level in range(depth)])
            - 0.5
        )
        for side in ("left", "right"):
            nodes[side] += (len(top) + np.repeat(self.starts, self.sizes)).astype(np.uint32)
        return self._predictor(np.concatenate([top, nodes]))


def _nodes(trees: Weights, width: int) -> tuple[Array, Array]:
    """The compiled predictor checks nothing, so every path must move forwards and end in a leaf."""
    from sklearn.ensemble._hist_gradient_boosting.common import PREDICTOR_RECORD_DTYPE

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
    return nodes, code_sets
