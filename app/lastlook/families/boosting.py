"""Histogram gradient boosting."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from lastlook.families.family import HUGE, WIDE, Choices, Family, Shape
from lastlook.families.onnx_graph import Graph
from lastlook.families.trees import Walker, tree_of_nodes
from lastlook.protocol.fields import setting
from lastlook.protocol.preprocessing import Encoding
from lastlook.protocol.settings import StoppingSettings
from lastlook.protocol.task import Array, Forward, Task, Weights

MOST_TREES = 3_000  # For one fit of the recommended search. Each class takes a tree a round.
TREE_NODE_BYTES = 16


class BoostingSettings(StoppingSettings):
    """Histogram gradient boosting. An epoch is one boosting round."""

    model: Literal["boosting"] = "boosting"
    max_epochs: int = setting(1000, "Most rounds", "Each round adds one tree a class.", ge=1, le=10_000)
    learning_rate: float = setting(0.1, "Learning rate", "How much each tree contributes.", gt=0, le=1)
    max_leaves: int = setting(31, "Leaves", "The most leaves in one tree.", ge=2, le=1024)
    min_leaf_rows: int = setting(
        20, "Rows in a leaf", "The fewest training rows in a leaf.", expert=True, ge=1, le=100_000
    )
    l2: float = setting(0.0, "L2 penalty", "Shrinks each leaf's value.", expert=True, ge=0, le=1e6)
    feature_share: float = setting(
        1.0, "Feature share", "The share of features tried at each split.", expert=True, gt=0, le=1
    )
    categories: Literal["one_hot", "native"] = setting(
        "one_hot",
        "Categories and gaps",
        "Native trees part categories into any two sets, and learn which way a missing value goes.",
        expert=True,
    )


class Boosting(Family[BoostingSettings]):
    settings, label, complexity = BoostingSettings, "Boosting", 2
    epoch = "round"
    exports_onnx = True

    def defaults(self, shape: Shape) -> dict[str, Any]:
        return {"categories": "native"}

    def candidates(self, shape: Shape) -> Choices:
        rounds = min(1000, max(30, MOST_TREES // max(1, shape.classes)))
        shared = {"l2": 1.0, "feature_share": 0.3, "patience": 40, "min_delta": 1e-5, "max_epochs": rounds}
        # Where rounds are few or dear, each must do more.
        is_dear = rounds < 300 or shape.rows >= HUGE or shape.width > WIDE
        shared["learning_rate"] = 0.12 if is_dear else 0.06
        choices: Choices = {}
        if shape.rows < HUGE:
            choices["small trees"] = shared | {"max_leaves": 6, "min_leaf_rows": 5, "categories": "one_hot"}
        if shape.rows >= HUGE or shape.width <= WIDE:
            choices["large trees"] = shared | {"max_leaves": 31, "min_leaf_rows": 10}
        return choices

    def space(self, shape: Shape) -> dict[str, Sequence[Any]]:
        return {
            "max_leaves": (3, 4, 8, 12, 20, 48),
            "min_leaf_rows": (2, 5, 10, 20, 40),
            "l2": (0.0, 1.0, 5.0, 20.0),
            "feature_share": (0.15, 0.3, 0.5, 0.8),
            "categories": ("native", "one_hot"),
        }

    def encoding(self, settings: BoostingSettings) -> Encoding:
        return Encoding(native=settings.categories == "native")

    def checkpoint_bytes(self, settings: BoostingSettings, shape: Shape) -> int:
        return settings.max_epochs * shape.outputs * 2 * settings.max_leaves * TREE_NODE_BYTES

    def working_bytes(self, settings: BoostingSettings, shape: Shape) -> int:
        histograms = settings.max_leaves * shape.width * 256 * 20
        return shape.rows * (9 * shape.width + 40 * shape.outputs) + histograms

    def method(self, task: Task) -> str:
        return "histogram gradient boosting"

    def forward(self, settings: BoostingSettings, weights: Weights, width: int) -> Forward:
        return summed(weights["baseline"], weights, width)

    def onnx_outputs(self, graph: Graph, settings: BoostingSettings, weights: Weights, features: str) -> str:
        outputs, leaves = len(weights["baseline"]), np.flatnonzero(weights["right"] == 0)
        targets = tree_of_nodes(weights)[leaves] % outputs
        sums = graph.trees(weights, features, outputs, leaves, targets, weights["number"][leaves])
        return graph.op("Add", sums, weights["baseline"].astype(np.float64))


def summed(baseline: Array, trees: Weights, width: int) -> Forward:
    """Tree t adds to output t % outputs."""
    if baseline.ndim != 1 or not baseline.size:
        raise ValueError("the trees have no baseline")
    walker = Walker(trees, width) if trees else None

    def forward(x: Array) -> Array:
        outputs = np.repeat(baseline.astype(np.float64)[:, None], len(x), axis=1)
        for some, rows, values in walker.leaf_numbers(x) if walker else ():
            if len(some) == 1:
                outputs[some[0] % len(outputs), rows] += values[0]
            else:  # In the same order, so that a row's sum does not depend on its company.
                np.add.at(outputs, some % len(outputs), values)
        return outputs

    return forward
