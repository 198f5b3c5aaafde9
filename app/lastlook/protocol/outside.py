"""Predictions that come from outside: what they must be like, and their loss on a curve."""

import math

import numpy as np

from lastlook.errors import LastlookError
from lastlook.protocol.experiment import Schema
from lastlook.protocol.formatting import counted, joined
from lastlook.protocol.measures import log_losses
from lastlook.protocol.preprocessing.target import standardised
from lastlook.protocol.task import Array, Weights

SUM_TOLERANCE = 0.0101  # Probabilities that were rounded to a few decimals still pass.
REPEAT_TOLERANCE = 1e-4  # Of a probability, or of the spread of the predicted values.
MOST_NAMED = 5


def some_rows(ids: Array) -> str:
    """Such as "7 rows (3, 5, 8, 13, 21 and 2 more)"."""
    named = [f"{id:.15g}" for id in ids[:MOST_NAMED].tolist()]
    more = [f"{len(ids) - MOST_NAMED:,} more"] * (len(ids) > MOST_NAMED)
    return f"{counted(len(ids))} ({joined(named + more)})"


def checked(schema: Schema, given: Array, ids: Array) -> Array:
    """A prediction for each of these rows, as the built-in models give it.

    Of two classes, the positive one's probability will do.
    """
    classes = len(schema.classes)
    shapes = [(len(ids), classes)] * bool(classes) + [(len(ids),), (len(ids), 1)] * (classes <= 2)
    if given.shape not in shapes:
        raise LastlookError(f"The predictions have the shape {given.shape}, and should have {shapes[0]}.")
    values = given.reshape(len(ids), -1)
    # A training loop comes here after each epoch, so sound probabilities pass at a glance.
    if not (classes and values.min() >= 0 and values.max() <= 1):
        _refuse(~np.isfinite(values), ids, "There is no finite prediction for {}.")
        if not classes:
            return np.maximum(values[:, 0], 0) if schema.non_negative else values[:, 0]
        _refuse((values < 0) | (values > 1), ids, "Probabilities lie outside 0 to 1 in {}. Are they logits?")
    if values.shape[1] == 1:
        return np.concatenate([1 - values, values], axis=1)
    sums = values.sum(axis=1, keepdims=True)
    _refuse(np.abs(sums - 1) > SUM_TOLERANCE, ids, "The probabilities do not sum to one in {}.")
    return values / sums


def _refuse(is_wrong: Array, ids: Array, message: str) -> None:
    if is_wrong.any():
        raise LastlookError(message.format(some_rows(ids[is_wrong.any(axis=1)])))


def curve_loss(y: Array, prediction: Array | None, scaling: Weights) -> float:
    """Log loss, or with the target's `scaling` the mean squared error of the standardised target."""
    if prediction is None:
        return math.nan
    if not scaling:
        return float(log_losses(y, prediction).mean())
    return float(np.square(standardised(y, scaling) - standardised(prediction, scaling)).mean())


def differing_rows(registered: Array, repeated: Array) -> Array:
    unit = 1.0 if registered.ndim == 2 else registered.std() or abs(registered[0])
    return (np.abs(registered - repeated) > REPEAT_TOLERANCE * unit).reshape(len(registered), -1).any(axis=1)


def own_column(name: str, schema: Schema) -> str:
    """The name of a column that Lastlook adds to the table's own."""
    while name in schema.features or name == schema.target:
        name += "_"
    return name
