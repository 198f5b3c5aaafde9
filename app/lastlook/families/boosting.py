"""Histogram gradient boosting."""

from typing import Literal

from lastlook.families.family import HUGE, LARGE, Choices, Family, Shape
from lastlook.protocol.fields import setting
from lastlook.protocol.settings import StoppingSettings
from lastlook.protocol.task import Task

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


class Boosting(Family[BoostingSettings]):
    settings, label, complexity = BoostingSettings, "Boosting", 2
    epoch = "round"

    def candidates(self, shape: Shape) -> Choices:
        rounds = min(1000, max(30, MOST_TREES // max(1, shape.classes)))
        shared = {"l2": 1.0, "patience": 30, "max_epochs": rounds}
        choices: Choices = {}
        if shape.rows < HUGE:
            choices["small trees"] = shared | {"max_leaves": 6, "min_leaf_rows": 5, "feature_share": 0.3}
        if shape.rows >= LARGE:
            large = {"max_leaves": 31, "min_leaf_rows": 10, "feature_share": 0.5}
            choices["large trees"] = shared | large | {"learning_rate": 0.08 if shape.rows < HUGE else 0.15}
        return choices

    def checkpoint_bytes(self, settings: BoostingSettings, shape: Shape) -> int:
        return settings.max_epochs * shape.outputs * 2 * settings.max_leaves * TREE_NODE_BYTES

    def working_bytes(self, settings: BoostingSettings, shape: Shape) -> int:
        histograms = settings.max_leaves * shape.width * 256 * 20
        return shape.rows * (9 * shape.width + 40 * shape.outputs) + histograms

    def method(self, task: Task) -> str:
        return "histogram gradient boosting"
