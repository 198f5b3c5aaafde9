"""The stored form of networks and linear models: dense layers with an activation between them.

Layer i is `weight.i`, shaped (units, inputs) as in `nn.Linear`, and `bias.i`. A linear model has one layer.
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
import torch

from lastlook.protocol.task import Array, Weights
from lastlook_worker.engine.activations import ACTIVATIONS

CHUNK_VALUES = 2**19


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


def dense_outputs(weights: Weights, x: Array, hidden: Sequence[int] = (), activation: str = "") -> Array:
    """Raw outputs shaped (outputs, rows), in double precision so that any float32 feature is in range."""
    layers = [
        (torch.from_numpy(weight.astype(np.float64)), torch.from_numpy(bias.astype(np.float64))[:, None])
        for weight, bias in to_layers(weights, x.shape[1], hidden)
    ]
    outputs = np.empty((len(layers[-1][0]), len(x)))
    chunk = max(64, CHUNK_VALUES // max(max(weight.shape) for weight, _ in layers))
    for start in range(0, len(x), chunk):
        values = torch.from_numpy(x[start : start + chunk].astype(np.float64)).T
        for index, (weight, bias) in enumerate(layers):
            if index:
                ACTIVATIONS[activation].forward(values, values)
            values = torch.addmm(bias, weight, values)
        outputs[:, start : start + chunk] = values.numpy()
    return outputs
