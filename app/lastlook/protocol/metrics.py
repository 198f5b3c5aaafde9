"""Scores of predictions. A target of -1 is a class that training never saw, so it is always missed."""

import math
from dataclasses import dataclass

import numpy as np

from lastlook.protocol.task import Array, MetricName, Task

PROBABILITY_FLOOR = float(np.finfo(np.float64).eps)


@dataclass(frozen=True)
class Metric:
    label: str
    task: Task
    higher_is_better: bool
    help: str
    least: float = 0.0
    most: float = math.inf


METRICS: dict[MetricName, Metric] = {
    "log_loss": Metric(
        "log loss", "classification", False, "Rewards honest probabilities and punishes confident mistakes."
    ),
    "accuracy": Metric(
        "accuracy", "classification", True, "The share of rows given the right class.", most=1
    ),
    "balanced_accuracy": Metric(
        "balanced accuracy", "classification", True, "Accuracy with every class counting equally.", most=1
    ),
    "roc_auc": Metric(
        "ROC AUC", "classification", True, "How often a row of a class outranks a row outside it.", most=1
    ),
    "rmse": Metric("RMSE", "regression", False, "Root mean squared error, in the target's units."),
    "mae": Metric("MAE", "regression", False, "Mean absolute error, in the target's units."),
    "r2": Metric(
        "R²", "regression", True, "The share of the target's variance explained.", least=-math.inf, most=1
    ),
}


def score(name: MetricName, y: Array, prediction: Array, threshold: float = 0.5) -> float:
    """A finite number, or NaN where the metric is undefined or a prediction is not finite."""
    if len(y) == 0 or not np.isfinite(prediction).all():
        return math.nan
    with np.errstate(all="ignore"):
        value = float(_score(name, y, np.asarray(prediction, np.float64), threshold))
    return value if math.isfinite(value) else math.nan


def _score(name: MetricName, y: Array, prediction: Array, threshold: float) -> float:
    match name:
        case "log_loss":
            return log_losses(y, prediction).mean()
        case "accuracy":
            return (decide(prediction, threshold) == y).mean()
        case "balanced_accuracy":
            rows = np.bincount(y + 1)
            right = np.bincount(y + 1, decide(prediction, threshold) == y)
            return (right[rows > 0] / rows[rows > 0]).mean()
        case "roc_auc":
            areas = [_area(y == c, prediction[:, c]) for c in ranked_classes(y, prediction.shape[1])]
            return sum(areas) / len(areas) if areas else math.nan
        case "rmse":
            return root_mean_square(y - prediction)
        case "mae":
            return mean(np.abs(y - prediction))
        case "r2":
            if y.min() == y.max():
                return math.nan
            return 1 - np.square(np.divide(root_mean_square(y - prediction), root_mean_square(y - mean(y))))


def scores(task: Task, y: Array, prediction: Array, threshold: float = 0.5) -> dict[MetricName, float]:
    """Every metric of the task that is defined on these rows."""
    values = {name: score(name, y, prediction, threshold) for name in METRICS if METRICS[name].task == task}
    return {name: value for name, value in values.items() if not math.isnan(value)}


def decide(probabilities: Array, threshold: float = 0.5) -> Array:
    """Class indices. Of two classes, the positive one needs a probability above the threshold."""
    if probabilities.shape[1] == 2:
        # In float64, so that a stored float32 probability is decided the same way everywhere.
        return (probabilities[:, 1] > np.float64(threshold)).astype(np.int64)
    return probabilities.argmax(axis=1)


def constant_prediction(y_train: Array, classes: int, rows: int) -> Array:
    """The floor: the training rows' class shares for every row, or their mean when `classes` is 0."""
    if not classes:
        return np.full(rows, mean(y_train))
    return np.tile(np.bincount(y_train, minlength=classes) / len(y_train), (rows, 1))


def log_losses(y: Array, probabilities: Array) -> Array:
    given = np.where(y < 0, 0.0, probabilities[np.arange(len(y)), y])
    return -np.log(np.maximum(given, PROBABILITY_FLOOR))


def ranked_classes(y: Array, classes: int) -> list[int]:
    """The classes that ROC AUC ranks against the rest: the positive one of two, or else all that occur."""
    rows = np.bincount(y + 1, minlength=classes + 1)[1:]
    return [c for c in ([1] if classes == 2 else range(classes)) if 0 < rows[c] < len(y)]


def outranked(values: Array, rivals: Array) -> Array:
    """The share of the sorted rivals that each value beats. A tie counts half."""
    return (rivals.searchsorted(values, "left") + rivals.searchsorted(values, "right")) / (2 * len(rivals))


def _area(inside: Array, probability: Array) -> float:
    return outranked(np.sort(probability[inside]), np.sort(probability[~inside])).mean()


def mean(values: Array) -> float:
    """Divides before it sums, so that huge values do not overflow."""
    return float((values / len(values)).sum())


def root_mean_square(values: Array) -> float:
    """Scales before it squares, so that 1e200 does not overflow nor 1e-200 vanish."""
    scale = float(np.abs(values).max()) or 1.0
    return scale * math.sqrt(np.square(values / scale).mean())
