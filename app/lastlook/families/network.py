"""Multilayer perceptrons."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from lastlook.families.dense import dense_forward
from lastlook.families.family import HUGE, LARGE, MEDIUM, WIDE, Choices, Family, Shape
from lastlook.families.onnx_graph import Graph
from lastlook.protocol.fields import setting
from lastlook.protocol.metrics import MetricName
from lastlook.protocol.preprocessing import Encoding
from lastlook.protocol.preprocessing.numbers import most_ramps
from lastlook.protocol.settings import StoppingSettings
from lastlook.protocol.task import Forward, Task, Weights

MOST_STACKED = 32
STACK_CHECKPOINT_BYTES = 4 * 2**20
# Multiplications in a stack's forward pass. Past this, arithmetic outweighs the overhead it shares.
STACK_WORK = 4 * 2**20
# A batch larger than this is worked through in pieces, which bounds memory and the wait for Stop.
PIECE_ROWS = 1024
PIECE_WORK = 2**29


class NetworkSettings(StoppingSettings):
    """A multilayer perceptron, stopped early on the validation rows."""

    model: Literal["mlp"] = "mlp"
    hidden: list[Annotated[int, Field(ge=1, le=4096)]] = setting(
        [64, 32], "Hidden layers", "Units in each hidden layer, such as 64, 32.", max_length=8
    )
    activation: Literal["relu", "tanh", "gelu", "silu"] = setting(
        "relu", "Activation", "The function applied after each hidden layer.", expert=True
    )
    dropout: float = setting(
        0.1,
        "Dropout",
        "The share of hidden units switched off in each training step.",
        per_fit=True,
        ge=0,
        le=0.95,
    )
    optimizer: Literal["adamw", "rmsprop", "sgd"] = setting(
        "adamw", "Optimiser", "AdamW, RMSprop (smoothing 0.9) or SGD (momentum 0.9).", expert=True
    )
    learning_rate: float = setting(
        0.003,
        "Learning rate",
        "The size of each step. Too large diverges; too small crawls.",
        per_fit=True,
        gt=0,
        le=1e6,
    )
    weight_decay: float = setting(
        0.01,
        "Weight decay",
        "Shrinks the weights a little at each step, apart from the gradient.",
        per_fit=True,
        expert=True,
        ge=0,
        le=100,
    )
    batch_size: int = setting(32, "Batch size", "Rows in each training step.", expert=True, ge=1, le=65_536)
    averaging: float = setting(
        0.0,
        "Weight averaging",
        "Measure and keep a running mean of the weights over about this share of the steps so far. 0 is off.",
        expert=True,
        ge=0,
        le=1,
    )
    monitor: Literal["loss"] | MetricName = setting(
        "loss",
        "Monitored metric",
        "The validation metric that early stopping watches.",
        expert=True,
        per_fit=True,
    )
    bins: int = setting(
        0,
        "Number bins",
        "Also give each number a piecewise-linear encoding with up to this many quantile bins. 0 is off.",
        expert=True,
        ge=0,
        le=256,
    )
    scaling: Literal["standard", "robust"] = setting(
        "standard",
        "Number scaling",
        "Robust scales a heavy-tailed column by its median and quartiles, and clips it smoothly.",
        expert=True,
    )

    @property
    def monitored_metric(self) -> MetricName | None:
        return None if self.monitor == "loss" else self.monitor


class Network(Family[NetworkSettings]):
    settings, label, complexity = NetworkSettings, "Network", 3
    default_seeds = 3
    has_batch_loss = resumes_cheaply = exports_onnx = True
    size_setting = "hidden"

    def defaults(self, shape: Shape) -> dict[str, Any]:
        hidden = [128, 128] if shape.width <= WIDE else [64, 64]
        network = {"hidden": hidden, "averaging": 0.2, "scaling": "robust"}
        if shape.rows < LARGE:
            steps = {"batch_size": 64, "learning_rate": 0.002, "weight_decay": 1.0}
            return (
                network | steps | {"bins": 0 if shape.rows < MEDIUM else 8, "patience": 20, "max_epochs": 400}
            )
        if shape.rows < HUGE:
            steps = {"batch_size": 256, "learning_rate": 0.001, "weight_decay": 0.5}
            return network | steps | {"bins": 32, "patience": 12, "max_epochs": 100}
        return network | {"bins": 32, "batch_size": 1024, "patience": 5, "max_epochs": 40}

    def candidates(self, shape: Shape) -> Choices:
        patient = {"min_delta": 1e-5}
        deep = {"hidden": [64, 64, 64], "activation": "gelu", "bins": 16, "weight_decay": 0.2}
        # A wide table overfits sooner.
        deep |= {"dropout": 0.0, "learning_rate": 0.005} if shape.width <= WIDE else {"dropout": 0.4}
        # The quickest comes first, so that a network has a score early.
        choices: Choices = {"deep": patient | deep, "default": {}}
        if shape.rows < HUGE:
            smooth = {"hidden": [64, 64], "activation": "silu", "bins": 0, "weight_decay": 0.05}
            steps = {"batch_size": 64 if shape.rows < 5 * LARGE else 256, "learning_rate": 0.003}
            choices["smooth"] = patient | smooth | steps
        return choices

    def space(self, shape: Shape) -> dict[str, Sequence[Any]]:
        return {
            "hidden": ([64, 64], [128, 128], [256, 128], [64, 64, 64], [128, 128, 128]),
            "bins": (0, 4, 8, 16, 32),
            "dropout": (0.0, 0.05, 0.15, 0.3),
            "learning_rate": (0.001, 0.002, 0.003, 0.005),
            "weight_decay": (0.02, 0.1, 0.3, 1.0),
        }

    def encoding(self, settings: NetworkSettings) -> Encoding:
        return Encoding(bins=settings.bins, robust=settings.scaling == "robust")

    def stack_size(self, settings: NetworkSettings, shape: Shape) -> int:
        inputs = _inputs(settings, shape.width, shape.rows)
        rows = piece_rows(settings, shape.rows, inputs, shape.outputs)
        by_work = STACK_WORK // (rows * parameter_count(settings, inputs, shape.outputs))
        by_checkpoint = STACK_CHECKPOINT_BYTES // self.checkpoint_bytes(settings, shape)
        return max(1, min(MOST_STACKED, by_work, by_checkpoint))

    def checkpoint_bytes(self, settings: NetworkSettings, shape: Shape) -> int:
        # The weights, two optimiser moments, a part-summed gradient, the kept weights and any average.
        copies = 5 + bool(settings.averaging)
        return copies * 4 * parameter_count(settings, _inputs(settings, shape.width), shape.outputs)

    def working_bytes(self, settings: NetworkSettings, shape: Shape) -> int:
        inputs = _inputs(settings, shape.width, shape.rows)
        rows = piece_rows(settings, shape.rows, inputs, shape.outputs)
        step = 24 * (inputs + sum(settings.hidden) + shape.outputs) * rows
        return 4 * shape.rows * (inputs - shape.width) + step

    def method(self, task: Task) -> str:
        return "a multilayer perceptron"

    def forward(self, settings: NetworkSettings, weights: Weights, width: int) -> Forward:
        return dense_forward(weights, width, settings.hidden, settings.activation)

    def onnx_outputs(self, graph: Graph, settings: NetworkSettings, weights: Weights, features: str) -> str:
        values = graph.dense_layer(weights, 0, features)
        for index in range(len(settings.hidden)):
            values = graph.dense_layer(weights, index + 1, _activation(graph, settings.activation, values))
        return values


def parameter_count(settings: NetworkSettings, width: int, outputs: int) -> int:
    return sum((inputs + 1) * units for inputs, units in pairwise([width, *settings.hidden, outputs]))


def piece_rows(settings: NetworkSettings, rows: int, width: int, outputs: int) -> int:
    """The rows that go through the network at once: a whole batch, or an equal piece of a large one."""
    batch = max(1, min(settings.batch_size, rows))
    most = min(PIECE_ROWS, max(32, PIECE_WORK // parameter_count(settings, width, outputs)))
    pieces = -(-batch // most)
    return -(-batch // pieces)


def _inputs(settings: NetworkSettings, width: int, rows: int = 1) -> int:
    """The most that `width` can become with its bins. Fewer rows leave room for more."""
    return width + min(settings.bins * width, most_ramps(rows))


def _activation(graph: Graph, name: str, sums: str) -> str:
    if name == "silu":
        # Not sums × sigmoid: onnxruntime fuses that into an operator that has no double precision.
        return graph.op("Div", sums, graph.op("Add", graph.op("Exp", graph.op("Neg", sums)), 1.0))
    if name == "gelu":
        # onnxruntime has Erf in single precision only.
        erf = graph.cast(graph.op("Erf", graph.cast(graph.op("Div", sums, math.sqrt(2)), np.float32)))
        return graph.op("Mul", graph.op("Div", sums, 2.0), graph.op("Add", erf, 1.0))
    return graph.op({"relu": "Relu", "tanh": "Tanh"}[name], sums)
