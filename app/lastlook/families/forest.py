"""Random forests, and extra trees."""

from collections.abc import Sequence
from typing import Any, Literal

from lastlook.families.family import HUGE, WIDE, Choices, Family, Shape
from lastlook.protocol.fields import setting
from lastlook.protocol.preprocessing import Encoding
from lastlook.protocol.settings import Settings
from lastlook.protocol.task import Task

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


def _full_tree_bytes(shape: Shape) -> int:
    return min(shape.rows, MOST_TREE_ROWS) * (2 * NODE_BYTES + 4 * max(1, shape.classes))


def _leaf_rows(shape: Shape, fewest: int) -> int:
    return max(fewest, _full_tree_bytes(shape) // TREE_BYTES)
