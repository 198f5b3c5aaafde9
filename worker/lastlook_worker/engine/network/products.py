"""Batched matrix products, by whichever library is quicker on this processor."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

# On AMD's processors MKL is slower than NumPy's OpenBLAS. Small products do not repay the detour.
CPU_FACTS = Path("/proc/cpuinfo")
IS_AMD = CPU_FACTS.exists() and "AuthenticAMD" in CPU_FACTS.read_text()[:1000]
LARGE = 2**20

# (left, right, out, bias or None)
Product = Callable[[Tensor, Tensor, Tensor, Tensor | None], Tensor]


def product_for(sizes: Sequence[int], device: str) -> Product:
    """By one fit's units, inputs and rows alone, so that its rounding does not depend on its stack."""
    is_large = math.prod(sizes) >= LARGE and min(sizes) > 1
    return _by_numpy if IS_AMD and is_large and device == "cpu" else _by_torch


def _by_torch(left: Tensor, right: Tensor, out: Tensor, bias: Tensor | None) -> Tensor:
    return torch.bmm(left, right, out=out) if bias is None else torch.baddbmm(bias, left, right, out=out)


def _by_numpy(left: Tensor, right: Tensor, out: Tensor, bias: Tensor | None) -> Tensor:
    np.matmul(left.numpy(), right.numpy(), out=out.numpy())
    return out if bias is None else out.add_(bias)
