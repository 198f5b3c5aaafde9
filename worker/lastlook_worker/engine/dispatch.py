"""The two things that every model family does: train for a slice, and predict."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from time import perf_counter
from typing import Any

import numpy as np

from lastlook.errors import LastlookError
from lastlook.protocol.preprocessing.target import in_target_units
from lastlook.protocol.settings import Settings
from lastlook.protocol.task import Array, Weights
from lastlook_worker.engine.fits import ActiveFit, FitTask, Progress
from lastlook_worker.engine.outputs import to_prediction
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


@np.errstate(all="ignore")
def predict(settings: Settings, weights: Weights, x: Array) -> Array:
    """Probabilities shaped (rows, classes), or values in the target's own units. Always finite."""
    try:
        if not all(np.isfinite(array).all() for array in weights.values()):
            raise ValueError("some are not finite")
        outputs = TRAINERS[type(settings)].outputs(settings, weights, x)
        if "target_scale" not in weights:
            return to_prediction(np.nan_to_num(outputs, copy=False), classes=max(2, len(outputs)))
        (values,) = outputs
        return np.nan_to_num(in_target_units(values, weights))
    except (KeyError, TypeError, ValueError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise LastlookError(
            f"The model's weights cannot be used: {cause}. Export or train the model again."
        ) from error
