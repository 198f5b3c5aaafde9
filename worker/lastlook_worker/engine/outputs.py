"""From a model's raw outputs to losses, the same for every family.

Outputs are shaped (..., outputs, rows): a logit for each class, one logit for two classes, or the
standardised target.
"""

import math

import numpy as np

from lastlook.protocol.measures import PROBABILITY_FLOOR
from lastlook.protocol.task import Array

# The same cap as in scores, so that a curve's value at the kept epoch is the fit's score.
WORST_LOG_LOSS = -math.log(PROBABILITY_FLOOR)


def row_losses(outputs: Array, y: Array, classes: int) -> Array:
    """Each row's log loss or squared error. `y` is shaped (..., rows), or (rows,) if all share it."""
    if not classes:
        return np.square(outputs[..., 0, :] - y)
    losses = np.minimum(_log_losses(outputs, y), WORST_LOG_LOSS, order="C")
    losses[..., y < 0] = WORST_LOG_LOSS
    return losses


def _log_losses(outputs: Array, y: Array) -> Array:
    if outputs.shape[-2] == 1:
        against = outputs[..., 0, :] * (1 - 2 * y).astype(outputs.dtype)
        return np.maximum(against, 0) + np.log1p(np.exp(-np.abs(against)))
    shifted = outputs - outputs.max(axis=-2, keepdims=True)
    if y.ndim == 1:
        right = shifted[..., y, np.arange(len(y))]
    else:
        right = np.take_along_axis(shifted, y[..., None, :], axis=-2)[..., 0, :]
    return np.log(np.exp(shifted, out=shifted).sum(axis=-2)) - right


def mean_loss(outputs: Array, y: Array, classes: int) -> float:
    """NaN where there are no rows."""
    return float(row_losses(outputs, y, classes).mean()) if len(y) else math.nan


def to_targets(y: Array, outputs: int) -> Array:
    """What ideal outputs would give after the sigmoid or softmax, if there is one."""
    return y[..., None, :] if outputs == 1 else y[..., None, :] == np.arange(outputs)[:, None]
