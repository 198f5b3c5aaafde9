"""The stored form of networks and linear models: dense layers with an activation between them.

Layer i is `weight.i`, shaped (units, inputs) as in `nn.Linear`, and `bias.i`. A linear model has one layer.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise

import numpy as np

from lastlook.protocol.task import Array, Forward, Weights

CHUNK_VALUES = 2**17


def _gelu(sums: Array) -> Array:
    from scipy.special import ndtr

    return sums * ndtr(sums)


ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": lambda sums: np.maximum(sums, 0, out=sums),
    "tanh": np.tanh,
    "gelu": _gelu,
    "silu": lambda sums: sums / (1 + np.exp(-sums)),
}


def to_weights(layers: Iterable[tuple[Array, Array]]) -> Weights:
    weights: Weights = {}
    for index, (weight, bias) in enumerate(layers):
        weights |= {f"weight.{index}": weight, f"bias.{index}": bias}
    return weights


def to_layers(weights: Weights, width: int, hidden: Sequence[int]) -> list[tuple[Array, Array]]:
    """Each layer's weight and bias. Raises ValueError unless they have these sizes."""
    layers = [(weights[f"weight.{index}"], weights[f"bias.{index}"]) for index in range(len(hidden) + 1)]
    sizes = [width, *hidden, layers[-1][1].size]
    for index, ((weight, bias), (inputs, units)) in enumerate(zip(layers, pairwise(sizes), strict=True)):
        if not units or weight.shape != (units, inputs) or bias.shape != (units,):
            raise ValueError(f"layer {index + 1} does not take {inputs} inputs to {units} units")
    return layers


def dense_forward(weights: Weights, width: int, hidden: Sequence[int] = (), activation: str = "") -> Forward:
    """In double precision, so that any float32 feature is in range."""
    layers = [(w.astype(np.float64).T, b.astype(np.float64)) for w, b in to_layers(weights, width, hidden)]
    chunk = max(64, CHUNK_VALUES // max(max(weight.shape) for weight, _ in layers))

    def forward(x: Array) -> Array:
        outputs = np.empty((len(layers[-1][1]), len(x)))
        for start in range(0, len(x), chunk):
            values = x[start : start + chunk].astype(np.float64)
            for index, (weight, bias) in enumerate(layers):
                values = (ACTIVATIONS[activation](values) if index else values) @ weight
                values += bias
            outputs[:, start : start + chunk] = values.T
        return outputs

    return forward
