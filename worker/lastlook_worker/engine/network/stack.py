"""Several networks of one shape, trained as one with an explicit backward pass.

Values are shaped (fits, units, rows) and weights (fits, units, inputs). Rows come last because the narrow
output layer then still fills whole vector registers.
"""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from lastlook.families.network import NetworkSettings
from lastlook.protocol.task import Array
from lastlook_worker.engine.activations import ACTIVATIONS
from lastlook_worker.engine.network.batches import Batch, Schedule
from lastlook_worker.engine.network.optimisers import Optimiser
from lastlook_worker.engine.network.products import product_for

VECTOR = 64
Flat = TypeVar("Flat", Tensor, Array)


class Buffer(NamedTuple):
    """Values, and the same memory rounded up to whole vectors.

    torch finishes a ragged end with scalar code, which rounds functions such as the sigmoid differently.
    Applying those to `whole` makes a fit's result the same wherever in a stack it lies.
    """

    values: Tensor
    whole: Tensor


def new_buffer(shape: tuple[int, ...], device: str) -> Buffer:
    size = math.prod(shape)
    whole = torch.empty(size + -size % VECTOR, device=device)
    return Buffer(whole[:size].view(shape), whole)


class Layer:
    """One layer's views of the parameters and the gradient, and its values during a step."""

    def __init__(
        self, parameters: Sequence[Tensor], gradient: Sequence[Tensor], rows: int, relu: bool
    ) -> None:
        self.weight, self.bias = parameters
        self.weight_gradient, self.bias_gradient = gradient
        shape, device = (*self.weight.shape[:2], rows), str(self.weight.device)
        self.sums, self.delta = new_buffer(shape, device), new_buffer(shape, device)
        # ReLU's derivative can be read from its output, which saves a buffer's worth of cache.
        self.out = self.sums if relu else new_buffer(shape, device)
        self.product = product_for([*self.weight.shape[1:], rows], device)
        self.weight_t, self.out_t = self.weight.mT, self.out.values.mT


class Stack:
    def __init__(
        self, settings: NetworkSettings, schedule: Schedule, memories: Sequence[Array], device: str
    ) -> None:
        """A fit's memory has rows for parameters, two moments, any part-summed gradient and any average."""
        self.fits, self.classes, self.device = len(memories), schedule.classes, device
        self.activation = ACTIVATIONS[settings.activation]
        self.shapes = [
            shape for inputs, units in pairwise(schedule.sizes) for shape in ((units, inputs), (units, 1))
        ]
        ends = accumulate((units * inputs for units, inputs in self.shapes), initial=0)
        self.spans = [slice(start, stop) for start, stop in pairwise(ends)]
        self.memory = self._flatten(memories)
        self.gradient = torch.zeros_like(self.memory[0])
        self.optimiser = Optimiser(settings.optimizer, self.memory[0], self.memory[1:3])
        self.averaging = settings.averaging
        # The parameters that are measured and kept.
        self.model = self.memory[-1 if self.averaging else 0]
        views = self._views(self.model)
        self.model_layers = list(zip(views[::2], views[1::2], strict=True))
        parameters, gradient = self._views(self.memory[0]), self._views(self.gradient)
        relu = settings.activation == "relu"
        *self.hidden, self.last = (
            Layer(parameters[at : at + 2], gradient[at : at + 2], schedule.piece_rows, relu)
            for at in range(0, len(parameters), 2)
        )

    def set_rates(self, rates: Sequence[float], decays: Sequence[float]) -> None:
        """Give each fit its learning rate and weight decay, from the next step on."""
        self.optimiser.set_rates(self._spread(rates), self._spread(decays))

    def backpropagate(self, batch: Batch) -> None:
        """Fill `gradient` from one batch, and leave the network's outputs in it."""
        values = batch.x_t
        for layer, mask in zip(self.hidden, batch.masks, strict=True):
            layer.product(layer.weight, values, layer.sums.values, layer.bias)
            self.activation.forward(layer.sums.whole, layer.out.whole)
            values = layer.out.values if mask is None else layer.out.values.mul_(mask)
        layer, delta = self.last, self.last.delta.values
        torch.baddbmm(layer.bias, layer.weight, values, out=batch.outputs)

        # For all three losses, the derivative by the outputs is a multiple of prediction minus target.
        if self.classes > 2:
            torch.softmax(batch.outputs, 1, out=delta)
        else:
            delta.copy_(batch.outputs)
            if self.classes:
                layer.delta.whole.sigmoid_()
        delta.sub_(batch.targets).mul_(batch.shares)

        for below, mask in zip(reversed(self.hidden), reversed(batch.masks), strict=True):
            layer.product(delta, below.out_t, layer.weight_gradient, None)
            torch.sum(delta, 2, keepdim=True, out=layer.bias_gradient)
            delta = layer.product(layer.weight_t, delta, below.delta.values, None)
            if mask is not None:
                delta.mul_(mask)
            self.activation.backward(below.delta.whole, below.sums.whole)
            layer = below
        layer.product(delta, batch.x, layer.weight_gradient, None)
        torch.sum(delta, 2, keepdim=True, out=layer.bias_gradient)

    def step(self, gradient: Tensor, number: int) -> None:
        """Take step `number`, counted from 1. An average's memory grows with it, so early weights fade."""
        self.optimiser.step(gradient, number)
        if self.averaging:
            self.model.lerp_(self.optimiser.parameters, 1 / (1 + self.averaging * (number - 1)))

    def outputs(self, fits: slice, x: Array) -> Array:
        """The outputs of some fits for rows that they share, with dropout off."""
        values = torch.from_numpy(x.T).to(self.device).expand(fits.stop - fits.start, -1, -1)
        *hidden, (last_weight, last_bias) = ((weight[fits], bias[fits]) for weight, bias in self.model_layers)
        for weight, bias in hidden:
            sums = new_buffer((*weight.shape[:2], len(x)), self.device)
            values = product_for([*weight.shape[1:], len(x)], self.device)(weight, values, sums.values, bias)
            self.activation.forward(sums.whole, sums.whole)
        return torch.baddbmm(last_bias, last_weight, values).numpy(force=True)

    def by_fit(self, flat: Tensor) -> Array:
        """A copy of flat buffers, shaped (..., fits, parameters)."""
        return np.concatenate(self._parts(flat.numpy(force=True)), axis=-1)

    def _flatten(self, arrays: Sequence[Array]) -> Tensor:
        """Flat buffers from each fit's array, shaped (..., parameters)."""
        size = self.fits * self.spans[-1].stop
        flat = np.zeros((*arrays[0].shape[:-1], size + -size % VECTOR), dtype=np.float32)
        for part, span in zip(self._parts(flat), self.spans, strict=True):
            np.stack([array[..., span] for array in arrays], axis=-2, out=part)
        return torch.from_numpy(flat).to(self.device)

    def _spread(self, values: Sequence[float]) -> Tensor:
        if len(set(values)) == 1:
            return self.memory.new_tensor(values[0])
        return self._flatten([np.full(self.spans[-1].stop, value, np.float32) for value in values])

    def _views(self, flat: Tensor) -> list[Tensor]:
        return [part.unflatten(1, shape) for part, shape in zip(self._parts(flat), self.shapes, strict=True)]

    def _parts(self, flat: Flat) -> list[Flat]:
        """Each weight and bias as (..., fits, values): all fits lie together, as batched products need."""
        shape = (*flat.shape[:-1], self.fits, -1)
        return [
            flat[..., self.fits * span.start : self.fits * span.stop].reshape(shape) for span in self.spans
        ]
