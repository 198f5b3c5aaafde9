"""Split conformal prediction: an interval around each predicted number, from errors on unseen rows."""

import math

import numpy as np

from lastlook.protocol.experiment import Schema
from lastlook.protocol.intervals import Estimate, estimates
from lastlook.protocol.task import Array

LEVEL = 0.9


def margin_of(schema: Schema, y: Array, prediction: Array) -> float | None:
    """Half an interval's width on the scale that models learn. None for classes, and below nine rows."""
    rank = math.ceil(round((len(y) + 1) * LEVEL, 6))
    if schema.classes or rank > len(y):
        return None
    errors = np.log1p(y) - np.log1p(prediction) if schema.target_scale == "log" else y - prediction
    margin = float(np.sort(np.abs(errors))[rank - 1])
    return margin if math.isfinite(margin) else None


def bounds(schema: Schema, prediction: Array, margin: float) -> tuple[Array, Array]:
    if schema.target_scale == "log":
        low, high = np.expm1(np.log1p(prediction) - margin), np.expm1(np.log1p(prediction) + margin)
    else:
        low, high = prediction - margin, prediction + margin
    return (np.maximum(low, 0) if schema.non_negative else low), high


def coverage(schema: Schema, y: Array, prediction: Array, margin: float, units: Array | None) -> Estimate:
    """The share of rows inside their intervals. It is an accuracy, and has the same kind of interval."""
    low, high = bounds(schema, prediction, margin)
    is_inside = (low <= y) & (y <= high)
    guesses = np.column_stack([~is_inside, is_inside]).astype(np.float64)
    return estimates("classification", np.ones(len(y), np.int64), guesses, units, 0.5, {})["accuracy"]
