"""Logistic and ridge regression."""

from typing import Literal

from lastlook.families.dense import dense_forward
from lastlook.families.family import HUGE, Choices, Family, Shape
from lastlook.families.onnx_graph import Graph
from lastlook.protocol.fields import setting
from lastlook.protocol.settings import Settings
from lastlook.protocol.task import Forward, Task, Weights


class LinearSettings(Settings):
    """Logistic regression for classes, ridge for numbers."""

    model: Literal["linear"] = "linear"
    C: float = setting(
        1.0,
        "C",
        "For classes: smaller values shrink the weights more.",
        task="classification",
        ge=1e-12,
        le=1e12,
    )
    alpha: float = setting(
        1.0, "Alpha", "For numbers: larger values shrink the weights more.", task="regression", ge=0, le=1e12
    )


class Linear(Family[LinearSettings]):
    settings, label, complexity = LinearSettings, "Linear", 1
    seeded = False
    exports_onnx = True

    def candidates(self, shape: Shape) -> Choices:
        """The first is the baseline, which so joins the blend."""
        shrunk = {"C": 0.05} if shape.classes else {"alpha": 100.0}
        return {"default": {}} | ({"more shrinkage": shrunk} if shape.rows < HUGE else {})

    def checkpoint_bytes(self, settings: LinearSettings, shape: Shape) -> int:
        return 8 * (shape.width + 1) * shape.outputs

    def working_bytes(self, settings: LinearSettings, shape: Shape) -> int:
        solver = 8 * min(shape.rows, shape.width) ** 2 + 200 * shape.width * shape.outputs
        return shape.rows * (8 * shape.width + 32 * shape.outputs) + solver

    def method(self, task: Task) -> str:
        return "logistic regression" if task == "classification" else "ridge regression"

    def forward(self, settings: LinearSettings, weights: Weights, width: int) -> Forward:
        return dense_forward(weights, width)

    def onnx_outputs(self, graph: Graph, settings: LinearSettings, weights: Weights, features: str) -> str:
        return graph.dense_layer(weights, 0, features)
