"""Each activation and its derivative, writing into buffers that already exist."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

aten = torch.ops.aten


class Activation(NamedTuple):
    # (sums, out): writes the activation of `sums` to `out`, which may be the same tensor.
    forward: Callable[[Tensor, Tensor], object]
    # (delta, sums): multiplies `delta` by the derivative at `sums`.
    backward: Callable[[Tensor, Tensor], object]


ACTIVATIONS = {
    "relu": Activation(
        lambda sums, out: torch.clamp_min(sums, 0.0, out=out),
        lambda delta, sums: aten.threshold_backward.grad_input(delta, sums, 0, grad_input=delta),
    ),
    "tanh": Activation(
        lambda sums, out: torch.tanh(sums, out=out),
        lambda delta, sums: aten.tanh_backward.grad_input(delta, sums.tanh_(), grad_input=delta),
    ),
    "gelu": Activation(
        lambda sums, out: aten.gelu.out(sums, out=out),
        lambda delta, sums: aten.gelu_backward.grad_input(delta, sums, grad_input=delta),
    ),
    "silu": Activation(
        lambda sums, out: aten.silu.out(sums, out=out),
        lambda delta, sums: aten.silu_backward.grad_input(delta, sums, grad_input=delta),
    ),
}
