"""The two things that every model family does: train for a slice, and predict."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from time import perf_counter

import numpy as np

from lastlook.errors import LastlookError
from lastlook.protocol.settings import BoostingSettings, LinearSettings, NetworkSettings, Settings
from lastlook.protocol.task import Array
from lastlook_worker.engine.boosting.trainer import boost
from lastlook_worker.engine.boosting.trees import forest_outputs
from lastlook_worker.engine.dense import dense_outputs
from lastlook_worker.engine.fits import ActiveFit, FitTask, Progress
from lastlook_worker.engine.linear import solve
from lastlook_worker.engine.network.trainer import lockstep_key, train
from lastlook_worker.engine.outputs import to_prediction
from lastlook_worker.engine.state import Weights


# Overflow is how a fit diverges, and the stopping rule reports it.
@np.errstate(all="ignore")
def advance(fits: Sequence[FitTask], seconds: float, device: str = "auto") -> list[Progress]:
    """Train for about `seconds`, leaving the arguments as they were. Every unfinished fit gets somewhere.

    On a CPU a fit's curve and weights depend neither on how it is sliced nor on the other fits.
    """
    end = perf_counter() + seconds
    records = [ActiveFit(fit) for fit in fits]
    groups: dict[Hashable, list[ActiveFit]] = defaultdict(list)
    for record in records:
        if record.stopping.ending is None:
            stackable = isinstance(record.fit.settings, NetworkSettings)
            groups[lockstep_key(record) if stackable else record].append(record)

    waiting = sum(map(len, groups.values()))
    for group in groups.values():
        now = perf_counter()
        deadline = now + (end - now) * len(group) / waiting
        waiting -= len(group)
        match settings := group[0].fit.settings:
            case NetworkSettings():
                train(group, deadline, device)
            case BoostingSettings():
                boost(group[0], settings, deadline)
            case LinearSettings():
                solve(group[0], settings)
    return [record.progress() for record in records]


@np.errstate(all="ignore")
def predict(settings: Settings, weights: Weights, x: Array) -> Array:
    """Probabilities shaped (rows, classes), or values in the target's own units. Always finite."""
    try:
        if not all(np.isfinite(array).all() for array in weights.values()):
            raise ValueError("some are not finite")
        if isinstance(settings, BoostingSettings):
            outputs = forest_outputs(weights["baseline"], weights, x)
        else:
            outputs = dense_outputs(settings, weights, x)
        if "target_scale" not in weights:
            return to_prediction(np.nan_to_num(outputs, copy=False), classes=max(2, len(outputs)))
        (values,) = outputs
        return np.nan_to_num(values * weights["target_scale"].item() + weights["target_mean"].item())
    except (KeyError, TypeError, ValueError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise LastlookError(
            f"The model's weights cannot be used: {cause}. Export or train the model again."
        ) from error
