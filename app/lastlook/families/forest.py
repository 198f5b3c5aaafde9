"""Random forests, and extra trees."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from lastlook.families.family import HUGE, WIDE, Choices, Family, Shape
from lastlook.families.onnx_graph import Graph
from lastlook.families.trees import Walker, count_trees
from lastlook.protocol.fields import setting
from lastlook.protocol.preprocessing import Encoding
from lastlook.protocol.settings import Settings
from lastlook.protocol.task import Array, Forward, Task, Weights

MOST_TREE_ROWS = 50_000  # On a longer table each tree gets a sample, which bounds the wait for Stop.
NODE_BYTES = 18
TREE_BYTES = 100_000  # The most that the defaults let one tree take.


class ForestSettings(Settings):
    """A random forest: the mean of deep trees, each grown with some chance. It needs no early stopping."""

    model: Literal["forest"] = "forest"
    trees: int = setting(100, "Trees", "More are steadier, and slower and larger.", ge=1, le=2000)
    min_leaf_rows: int = setting(1, "Rows in a leaf", "The fewest training rows in a leaf.", ge=1, le=100_000)
    feature_share: float = setting(
        0.3, "Feature share", "The share of features tried at each split.", gt=0, le=1
    )
    splits: Literal["best", "random"] = setting(
        "best",
        "Splits",
        "Best is Breiman's forest, on bootstrap samples. Random thresholds on all rows are extra trees.",
    )


class Forest(Family[ForestSettings]):
    settings, label, complexity = ForestSettings, "Forest", 2
    exports_onnx = True
    size_setting = "min_leaf_rows"

    def defaults(self, shape: Shape) -> dict[str, Any]:
        return {"min_leaf_rows": _leaf_rows(shape, 3)}

    def candidates(self, shape: Shape) -> Choices:
        """Extra trees differ more from boosting than a random forest does, so they add more to a blend."""
        # On fingerprints and words, fewer of the columns are plenty.
        share = 0.6 if shape.width <= WIDE else 0.2
        extra = {"splits": "random", "min_leaf_rows": _leaf_rows(shape, 2), "feature_share": share}
        return {"extra trees": extra} if shape.rows < HUGE else {}

    def space(self, shape: Shape) -> dict[str, Sequence[Any]]:
        return {
            "min_leaf_rows": [_leaf_rows(shape, rows) for rows in (1, 2, 4, 8, 16)],
            "feature_share": (0.1, 0.2, 0.35, 0.5, 0.8) if shape.width <= WIDE else (0.03, 0.06, 0.15),
        }

    def encoding(self, settings: ForestSettings) -> Encoding:
        return Encoding(native=True)

    def checkpoint_bytes(self, settings: ForestSettings, shape: Shape) -> int:
        return settings.trees * _full_tree_bytes(shape) // settings.min_leaf_rows

    def working_bytes(self, settings: ForestSettings, shape: Shape) -> int:
        return shape.rows * (8 * shape.width + 64 + 16 * shape.classes)

    def method(self, task: Task) -> str:
        return "a random forest"

    def forward(self, settings: ForestSettings, weights: Weights, width: int) -> Forward:
        return votes_of(weights, width)

    def onnx_outputs(self, graph: Graph, settings: ForestSettings, weights: Weights, features: str) -> str:
        values, prior, leaves = weights["leaves"], weights["prior"], np.flatnonzero(weights["right"] == 0)
        places, targets = np.nonzero(values) if len(prior) else (np.arange(len(values)), 0 * leaves)
        votes = graph.trees(
            weights, features, values.shape[1], leaves[places], targets, values[places, targets]
        )
        if not len(prior):
            return graph.op("Div", votes, float(count_trees(weights)))
        logits = graph.op("Log", graph.op("Add", votes, prior))
        return logits if len(prior) > 2 else graph.op("MatMul", logits, [[-1.0], [1.0]])


def votes_of(weights: Weights, width: int) -> Forward:
    """A leaf's `number` is its row in its tree's part of `leaves`, which holds class shares or a mean."""
    leaves, prior, walker = weights["leaves"], weights["prior"], Walker(weights, width)
    leaf_counts = (walker.sizes.astype(np.int64) + 1) // 2
    if leaves.shape != (leaf_counts.sum(), len(prior) or 1) or not len(leaves):
        raise ValueError("the trees' leaves do not match their nodes")
    starts = np.cumsum(leaf_counts) - leaf_counts

    def forward(x: Array) -> Array:
        votes = np.zeros((len(x), leaves.shape[1]))
        for trees, rows, numbers in walker.leaf_numbers(x):
            reached = leaves.take(starts[trees, None] + numbers.astype(np.int64), axis=0, mode="clip")
            votes[rows] += reached[0] if len(trees) == 1 else reached.cumsum(axis=0, dtype=np.float64)[-1]
        if not len(prior):
            return votes.T / len(starts)
        logits = np.log(votes + prior).T
        return logits if len(prior) > 2 else np.diff(logits, axis=0)

    return forward


def _full_tree_bytes(shape: Shape) -> int:
    return min(shape.rows, MOST_TREE_ROWS) * (2 * NODE_BYTES + 4 * max(1, shape.classes))


def _leaf_rows(shape: Shape, fewest: int) -> int:
    return max(fewest, _full_tree_bytes(shape) // TREE_BYTES)
