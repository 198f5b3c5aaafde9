"""Whether a number is learned as it is or on a log scale."""

import numpy as np

from lastlook.errors import LastlookError
from lastlook.protocol.experiment import ExperimentSpec
from lastlook.protocol.task import Array, TargetScale, Task
from lastlook.tables.design.roles import MIN_ROWS, MOST_NUMBERED_CLASSES

LEAST_SKEW = 1.0


def decide(spec: ExperimentSpec, task: Task, development: Array) -> TargetScale:
    """A log scale changes what counts as an error, so it is proposed, and never taken unasked."""
    scale = spec.target_scale or ("log" if spec.metric == "rmsle" else "plain")
    if scale == "plain" and spec.metric != "rmsle":
        return scale
    field = "target_scale" if spec.target_scale == "log" else "metric"
    if task == "classification":
        raise LastlookError(
            "A log scale is for numbers, and this task predicts classes. Leave it out.", field
        )
    if development.min() < 0:
        raise LastlookError(
            f"'{spec.target}' goes down to {development.min():g}, and a log scale and RMSLE need values "
            "of 0 or more. Use the plain scale with another metric.",
            field,
        )
    if development.max() <= 1:
        raise LastlookError(
            f"'{spec.target}' is never above 1, where log(1 + x) is much like x. "
            "Give it in a smaller unit, or use the plain scale with another metric.",
            field,
        )
    return scale


def reason_for_log(name: str, values: Array) -> str | None:
    if len(values) < MIN_ROWS or values.min() < 0 or len(np.unique(values)) <= MOST_NUMBERED_CLASSES:
        return None
    if (skew := _skew(values)) < LEAST_SKEW or abs(_skew(np.log1p(values))) > skew / 2:
        return None
    return (
        f"'{name}' is skewed and never negative, so its few largest values will decide the RMSE. If errors "
        "matter as ratios, use a log scale. Predictions are then typical values, and their sum falls short."
    )


@np.errstate(all="ignore")
def _skew(values: Array) -> float:
    centred = (scaled := values / values.max()) - scaled.mean()
    return float(np.nan_to_num(np.mean(centred**3) / centred.std() ** 3))
