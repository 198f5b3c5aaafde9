"""What it takes for a result to be the same to the last bit, wherever it is computed."""

from functools import cache
from itertools import product

import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

# Units, inputs and rows. Odd sizes leave the later matrices of a stack unaligned.
SHAPES = list(product([1, 3, 21, 130], [2, 11, 30, 256], [2, 7, 25, 64]))
FITS = 3


def use_one_thread() -> None:
    """With more, sums would be rounded by the number of cores. OpenMP keeps its limit thread by thread."""
    torch.set_num_threads(1)
    threadpool_limits(1)


@cache
def stacks_round_alike() -> bool:
    """MKL's strict mode promises it. Other libraries do not, nor an MKL that began in another mode."""
    generator = torch.Generator().manual_seed(0)
    for units, inputs, rows in SHAPES:
        weight, x, delta = (
            torch.randn(FITS, *shape, generator=generator)
            for shape in ((units, inputs), (rows, inputs), (units, rows))
        )
        forward_and_backward = (weight, x.mT), (delta, x), (weight.mT, delta)
        if not all(_is_as_alone(*pair) for pair in forward_and_backward):
            return False
    return True


def _is_as_alone(left: Tensor, right: Tensor) -> bool:
    alone = [torch.bmm(a.clone(), b.clone()) for a, b in zip(left.split(1), right.split(1), strict=True)]
    return torch.equal(torch.bmm(left, right), torch.cat(alone))
