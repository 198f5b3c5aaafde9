"""Any metric as a sum over rows, to first order, so that one kind of interval serves them all."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lastlook.protocol import metrics
from lastlook.protocol.task import Array, MetricName


class Influence(NamedTuple):
    """`rows` holds how far each row pulls the score, and sums to zero.

    `possible` holds the pulls of the rows that a sample can lack by luck, such as a single wrong one.
    """

    rows: Array
    possible: Sequence[float] = ()


@np.errstate(all="ignore")
def influence(name: MetricName, y: Array, prediction: Array, threshold: float, value: float) -> Influence:
    """`value` is the prediction's score, which must be defined."""
    n = len(y)
    prediction = np.asarray(prediction, np.float64)
    match name:
        case "log_loss":
            # A label given a chance of 1 in n is about the rarest that n rows can be expected to show.
            return Influence((metrics.log_losses(y, prediction) - value) / n, [math.log(n) / n])
        case "accuracy":
            right = metrics.decide(prediction, threshold) == y
            return Influence((right - value) / n, [-value / n, (1 - value) / n])
        case "balanced_accuracy":
            right = metrics.decide(prediction, threshold) == y
            _, member, sizes = np.unique(y, return_inverse=True, return_counts=True)
            recalls = np.bincount(member, right) / sizes
            weights = 1 / (sizes * len(sizes))
            possible = [-(recalls * weights).max(), ((1 - recalls) * weights).max()]
            return Influence((right - recalls[member]) * weights[member], possible)
        case "roc_auc":
            classes = metrics.ranked_classes(y, prediction.shape[1])
            rows = sum((_ranking(y == c, prediction[:, c]) for c in classes), np.zeros(n))
            sizes = np.bincount(y + 1)[1:][classes]
            # A row of the rarest class in the midst of the others, where a wrong label would put it.
            weight = 0.5 / (min(sizes.min(), n - sizes.max()) * len(classes))
            return Influence(rows / len(classes), [-value * weight, (1 - value) * weight])
        case "rmse":
            return Influence((np.square((y - prediction) / (value or 1)) - 1) * (value / 2 / n))
        case "mae":
            return Influence((np.abs(y - prediction) - value) / n)
        case "r2":
            centred = y - metrics.mean(y)
            spread = metrics.root_mean_square(centred)
            unexplained = np.square((y - prediction) / spread)
            return Influence(((1 - value) * np.square(centred / spread) - unexplained) / n)


def _ranking(inside: Array, probability: Array) -> Array:
    """DeLong's placements: each row's share of rightly ordered pairs, less the mean share."""
    probability = np.ascontiguousarray(probability)  # A column of a wide table is slow to reorder.
    order = probability.argsort()
    ranked, is_member = probability[order], inside[order]
    members, others = order[is_member], order[~is_member]
    ours, theirs = ranked[is_member], ranked[~is_member]
    wins, losses = metrics.outranked(ours, theirs), metrics.outranked(theirs, ours)
    rows = np.empty(len(inside))
    rows[members] = (wins - wins.mean()) / len(members)
    rows[others] = (losses.mean() - losses) / len(others)
    return rows
