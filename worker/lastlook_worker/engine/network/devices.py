"""Where a stack trains."""

import torch

from lastlook.errors import LastlookError

# Multiplications in a stack's forward pass. A CPU core does this many in about the time that a GPU needs
# just to launch one step's kernels. It is an estimate, not a measurement.
GPU_WORK = 2**22


def choose_device(asked: str, work: int) -> str:
    if asked == "auto":
        return "cuda" if work >= GPU_WORK and torch.cuda.is_available() else "cpu"
    if asked != "cpu" and not torch.cuda.is_available():
        raise LastlookError(
            f"The device is '{asked}', but torch finds no GPU. "
            "Use 'auto' or 'cpu', or install a CUDA build of torch."
        )
    return asked
