"""The arithmetic that metrics and diagnostics share.

A target of -1 is a class that training never saw, so it is always missed.
"""

import math

import numpy as np

from lastlook.protocol.task import Array, TargetScale

PROBABILITY_FLOOR = float(np.finfo(np.float64).eps)


def decide(probabilities: Array, threshold: float = 0.5) -> Array:
    """Class indices. Of two classes, the positive one needs a probability above the threshold."""
    if probabilities.shape[1] == 2:
        # In float64, so that a stored float32 probability is decided the same way everywhere.
        return (probabilities[:, 1] > np.float64(threshold)).astype(np.int64)
    return probabilities.argmax(axis=1)


def constant_prediction(y_train: Array, classes: int, rows: int, scale: TargetScale = "plain") -> Array:
    """The floor: the training rows' class shares for every row, or their mean when `classes` is 0."""
    if not classes:
        return np.full(rows, np.expm1(mean(np.log1p(y_train))) if scale == "log" else mean(y_train))
    return np.tile(np.bincount(y_train, minlength=classes) / len(y_train), (rows, 1))


def log_losses(y: Array, probabilities: Array) -> Array:
    given = np.where(y < 0, 0.0, probabilities[np.arange(len(y)), y])
    return -np.log(np.maximum(given, PROBABILITY_FLOOR))


def ranked_classes(y: Array, classes: int) -> list[int]:
    """The classes that ROC AUC ranks against the rest: the positive one of two, or else all that occur."""
    rows = np.bincount(y + 1, minlength=classes + 1)[1:]
    return [c for c in ([1] if classes == 2 else range(classes)) if 0 < rows[c] < len(y)]


def _outranked(values: Array, rivals: Array) -> Array:
    """The share of the sorted rivals that each value beats. A tie counts half."""
    return (rivals.searchsorted(values, "left") + rivals.searchsorted(values, "right")) / (2 * len(rivals))


def roc_area(inside: Array, probability: Array) -> float:
    return _outranked(np.sort(probability[inside]), np.sort(probability[~inside])).mean()


def placements(inside: Array, probability: Array) -> Array:
    """DeLong's: each row's share of rightly ordered pairs, less the mean share."""
    probability = np.ascontiguousarray(probability)  # A column of a wide table is slow to reorder.
    order = probability.argsort()
    ranked, is_member = probability[order], inside[order]
    members, others = order[is_member], order[~is_member]
    ours, theirs = ranked[is_member], ranked[~is_member]
    wins, losses = _outranked(ours, theirs), _outranked(theirs, ours)
    rows = np.empty(len(inside))
    rows[members] = (wins - wins.mean()) / len(members)
    rows[others] = (losses.mean() - losses) / len(others)
    return rows


def mean(values: Array) -> float:
    """Divides before it sums, so that huge values do not overflow."""
    return float((values / len(values)).sum())


def root_mean_square(values: Array) -> float:
    """Scales before it squares, so that 1e200 does not overflow nor 1e-200 vanish."""
    scale = float(np.abs(values).max()) or 1.0
    return scale * math.sqrt(np.square(values / scale).mean())


def precision_steps(inside: Array, probability: Array) -> tuple[Array, Array, Array]:
    """Each row's step, from the highest probability down; then each step's members, and its rows so far."""
    _, step = np.unique(-probability, return_inverse=True)
    return step, np.bincount(step, inside), np.bincount(step).cumsum()


def average_precision(inside: Array, probability: Array) -> float:
    _, members, called = precision_steps(inside, probability)
    return float(members @ (members.cumsum() / called) / members.sum())


def precision_influence(inside: Array, probability: Array) -> Array:
    """A row counts with its own precision if it is a member, and moves that of every member below it."""
    step, members, called = precision_steps(inside, probability)
    precision = members.cumsum() / called
    helps, hinders = (np.cumsum((members * each / called)[::-1])[::-1] for each in (1, precision))
    own = precision - members @ precision / members.sum()
    return (inside * (own + helps)[step] - hinders[step]) / members.sum()
