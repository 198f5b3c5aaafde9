"""Trains any families' fits for a slice."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from time import perf_counter
from typing import Any

import numpy as np

from lastlook_worker.engine.fits import ActiveFit, FitTask, Progress
from lastlook_worker.engine.registry import TRAINERS


# Overflow is how a fit diverges, and the stopping rule reports it.
@np.errstate(all="ignore")
def advance(tasks: Sequence[FitTask], seconds: float, device: str = "auto") -> list[Progress]:
    """Train for about `seconds`, leaving the arguments as they were. Every unfinished fit gets somewhere.

    On a CPU a fit's curve and weights depend neither on how it is sliced nor on the other fits.
    """
    end = perf_counter() + seconds
    fits = [ActiveFit[Any](task) for task in tasks]
    groups: dict[Hashable, list[ActiveFit[Any]]] = defaultdict(list)
    for fit in fits:
        if fit.stopping.ending is None:
            groups[TRAINERS[type(fit.settings)].lockstep_key(fit)].append(fit)

    waiting = sum(map(len, groups.values()))
    for group in groups.values():
        now = perf_counter()
        deadline = now + (end - now) * len(group) / waiting
        waiting -= len(group)
        TRAINERS[type(group[0].settings)].train(group, deadline, device)
    return [fit.progress() for fit in fits]
