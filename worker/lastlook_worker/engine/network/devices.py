"""Where a stack trains."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

from lastlook.errors import LastlookError
from lastlook_worker.engine.network.optimisers import Optimiser

# Multiplications in a stack's forward pass. A CPU core does this many in about the time that a GPU needs
# just to launch one step's kernels. It is an estimate, not a measurement.
GPU_WORK = 2**22

log = logging.getLogger("lastlook.worker")


def choose_device(asked: str, work: int) -> str:
    if asked == "auto":
        return "cuda" if work >= GPU_WORK and gpu_fault() is None else "cpu"
    if asked != "cpu" and (fault := gpu_fault()):
        raise LastlookError(
            f"The device is '{asked}', but {fault}. "
            "Use 'auto' or 'cpu', or install a CUDA build of torch that suits it."
        )
    return asked


@cache
def gpu_fault() -> str | None:
    """torch only counts devices. One that is too old for its kernels, or full, shows itself at work."""
    if not torch.cuda.is_available():
        return "torch finds no GPU"
    try:
        if torch.allclose(_some_steps("cuda"), _some_steps("cpu"), rtol=1e-3, atol=1e-4):
            return None
        fault = "the GPU's results differ from the CPU's"
    except Exception as error:
        fault = f"the GPU cannot be used ({str(error).strip().partition(chr(10))[0][:200]})"
    log.warning("Networks can train only on the CPU: %s.", fault)
    return fault


def _some_steps(device: str) -> torch.Tensor:
    weights = torch.linspace(0.1, 1, 128).to(device)
    optimiser = Optimiser("adamw", weights, weights.new_zeros(2, 128))
    optimiser.set_rates(weights.new_tensor(0.01), weights.new_tensor(0.1))
    for step in (1, 2):
        stack = weights.view(2, 8, 8)
        optimiser.step(torch.bmm(stack, stack.mT).softmax(1).flatten(), step)
    return weights.cpu()


@contextmanager
def plain_memory_errors() -> Iterator[None]:
    """torch has only RuntimeErrors for these."""
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise LastlookError(
            "The GPU ran out of memory. Choose smaller layers or batches, or start Lastlook with fewer "
            "--workers or with --device cpu, and resume the run."
        ) from error
    except RuntimeError as error:
        if "can't allocate memory" in str(error):
            raise MemoryError from error
        raise
