"""Caruana's ensemble selection: a blend's weights from its members' validation predictions."""

import numpy as np

from lastlook.protocol.metrics import METRICS, MetricName, metrics_of, score
from lastlook.protocol.task import Array

STEPS = 20
PARTS = 5
MOST_CELLS = 100_000  # Of one member's predictions. More rows would hardly move weights in steps this size.


def choose_weights(metric: MetricName, y: Array, predictions: Array) -> Array:
    """Each step adds the member, with replacement, that leaves the best mean. `predictions` has one each."""
    if not len(y):
        return np.full(len(predictions), 1 / len(predictions))
    if (most := max(1000, MOST_CELLS // predictions[0, 0].size)) < len(y):
        sample = np.random.RandomState(0).choice(len(y), most, replace=False)
        y, predictions = y[sample], predictions[:, sample]
    # A metric such as accuracy has ties, which the task's own loss breaks.
    judges = list(dict.fromkeys([metric, metrics_of(METRICS[metric].task)[0]]))

    def losses(blended: Array) -> list[float]:
        signed = ((-1) ** METRICS[name].higher_is_better * score(name, y, blended) for name in judges)
        return [np.nan_to_num(loss, nan=np.inf) for loss in signed]

    counts, total = np.zeros(len(predictions)), np.zeros_like(predictions[0])
    for step in range(1, STEPS + 1):
        best = min(range(len(predictions)), key=lambda member: losses((total + predictions[member]) / step))
        counts[best] += 1
        total += predictions[best]
    return counts / STEPS


def blended(weights: Array, predictions: Array) -> Array:
    return np.einsum("m,m...->...", weights, predictions)


def cross_fitted(metric: MetricName, y: Array, predictions: Array, parts: Array) -> Array:
    """The blend's prediction for each row, with weights chosen without the rows of its part."""
    found = np.empty_like(predictions[0])
    for inside in (parts == part for part in np.unique(parts)):
        weights = choose_weights(metric, y[~inside], predictions[:, ~inside])
        found[inside] = blended(weights, predictions[:, inside])
    return found


def parts_of(validation_rows: list[Array], units: Array, in_order: bool) -> Array:
    """For the folds' rows, one fold after another. A row that repeats has the part of its first fold."""
    rows = np.concatenate(validation_rows)
    if len(validation_rows) > 1:
        folds = np.repeat(np.arange(len(validation_rows)), list(map(len, validation_rows)))
        _, first, places = np.unique(rows, return_index=True, return_inverse=True)
        return folds[first][places]
    distinct, places = np.unique(units[rows], return_inverse=True)
    return places * PARTS // len(distinct) if in_order else places % PARTS
