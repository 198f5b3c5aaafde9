"""Every metric, as one object: its score, each row's influence on that score, and where it applies."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Annotated, NamedTuple, TypeAlias

import numpy as np

from lastlook.protocol.fields import one_of
from lastlook.protocol.measures import (
    average_precision,
    decide,
    log_losses,
    mean,
    placements,
    precision_influence,
    ranked_classes,
    roc_area,
    root_mean_square,
)
from lastlook.protocol.task import Array, Task


class Influence(NamedTuple):
    """A score as a sum over rows, to first order, so that one kind of interval serves every metric.

    `rows` holds each row's influence, and sums to zero. `possible` holds the influence of the rows that a
    sample can lack by luck, such as a single wrong one.
    """

    rows: Array
    possible: Sequence[float] = ()


class Metric(ABC):
    name: str
    label: str
    help: str
    task: Task
    higher_is_better = False
    least, most = 0.0, math.inf
    needs_two_classes = False
    # Whether it can rank runs. One that a threshold can drive to perfection cannot.
    selectable = True
    # Two models share most of a confident mistake, so just this part of it reaches their difference.
    unshared = 1.0

    @abstractmethod
    def score(self, y: Array, prediction: Array, threshold: float) -> float: ...

    @abstractmethod
    def influence(self, y: Array, prediction: Array, threshold: float, value: float) -> Influence:
        """`value` is the prediction's score, which must be defined."""

    @property
    def perfect(self) -> float:
        return self.most if self.higher_is_better else self.least

    def unbounded_losses(self, y: Array, prediction: Array) -> Array | None:
        """Each row's loss, up to a factor, for a metric in which one row can outweigh all the others."""
        return None


class LogLoss(Metric):
    name, label, task = "log_loss", "log loss", "classification"
    help = "Rewards honest probabilities and punishes confident mistakes."
    unshared = 1 / 8

    def score(self, y: Array, prediction: Array, threshold: float) -> float:
        return log_losses(y, prediction).mean()

    def influence(self, y: Array, prediction: Array, threshold: float, value: float) -> Influence:
        # A label given a chance of 1 in n is about the rarest that n rows can be expected to show.
        return Influence((log_losses(y, prediction) - value) / len(y), [math.log(len(y)) / len(y)])


class Brier(Metric):
    name, label, task = "brier", "Brier score", "classification"
    help = "Mean squared error of the probabilities."
    most, unshared = 2.0, 1 / 4

    def _losses(self, y: Array, prediction: Array) -> Array:
        errors = np.square(prediction - (y[:, None] == np.arange(prediction.shape[1]))).sum(axis=1) + (y < 0)
        return errors / 2 if prediction.shape[1] == 2 else errors

    def score(self, y: Array, prediction: Array, threshold: float) -> float:
        return self._losses(y, prediction).mean()

    def influence(self, y: Array, prediction: Array, threshold: float, value: float) -> Influence:
        return Influence(
            (self._losses(y, prediction) - value) / len(y), [-value / len(y), (1 - value) / len(y)]
        )


class Accuracy(Metric):
    name, label, task = "accuracy", "accuracy", "classification"
    help = "The share of rows given the right class."
    higher_is_better, most = True, 1.0

    def score(self, y: Array, prediction: Array, threshold: float) -> float:
        return (decide(prediction, threshold) == y).mean()

    def influence(self, y: Array, prediction: Array, threshold: float, value: float) -> Influence:
        right, n = decide(prediction, threshold) == y, len(y)
        return Influence((right - value) / n, [-value / n, (1 - value) / n])


class BalancedAccuracy(Metric):
    name, label, task = "balanced_accuracy", "balanced accuracy", "classification"
    help = "Accuracy with every class counting equally."
    higher_is_better, most = True, 1.0
    needs_two_classes = True

    def score(self, y: Array, prediction: Array, threshold: float) -> float:
        if y.min() == y.max():
            return math.nan
        rows = np.bincount(y + 1)
        right = np.bincount(y + 1, decide(prediction, threshold) == y)
        return (right[rows > 0] / rows[rows > 0]).mean()

    def influence(self, y: Array, prediction: Array, threshold: float, value: float) -> Influence:
        right = decide(prediction, threshold) == y
        _, member, sizes = np.unique(y, return_inverse=True, return_counts=True)
        recalls = np.bincount(member, right) / sizes
        weights = 1 / (sizes * len(sizes))
        possible = [-(recalls * weights).max(), ((1 - recalls) * weights).max()]
        return Influence((right - recalls[member]) * weights[member], possible)


class RocAuc(Metric):
    name, label, task = "roc_auc", "ROC AUC", "classification"
    help = "How often a row of a class outranks a row outside it."
    higher_is_better, most = True, 1.0
    needs_two_classes = True
    unshared = 1 / 4

    area, area_influence = staticmethod(roc_area), staticmethod(placements)

    def _reach(self, sizes: Array, rows: int) -> float:
        """A row of the rarest class in the midst of the others, where a wrong label would put it."""
        return 0.5 / (min(sizes.min(), rows - sizes.max()) * len(sizes))

    def score(self, y: Array, prediction: Array, threshold: float) -> float:
        areas = [self.area(y == c, prediction[:, c]) for c in ranked_classes(y, prediction.shape[1])]
        return sum(areas) / len(areas) if areas else math.nan

    def influence(self, y: Array, prediction: Array, threshold: float, value: float) -> Influence:
        classes = ranked_classes(y, prediction.shape[1])
        rows = sum((self.area_influence(y == c, prediction[:, c]) for c in classes), np.zeros(len(y)))
        weight = self._reach(np.bincount(y + 1)[1:][classes], len(y))
        return Influence(rows / len(classes), [-value * weight, (1 - value) * weight])


class PrAuc(RocAuc):
    name, label = "pr_auc", "PR AUC"
    help = "Average precision: how few false alarms it takes to find a class. Guessing scores its share."
    area, area_influence = staticmethod(average_precision), staticmethod(precision_influence)

    def _reach(self, sizes: Array, rows: int) -> float:
        """A row of the rarest class that is ranked last, or first."""
        return 1 / (sizes.min() * len(sizes))


class Share(Metric):
    """Of two classes at the threshold: hits among the rows that count, where a row may count in part."""

    task = "classification"
    higher_is_better, most = True, 1.0
    selectable = False

    @abstractmethod
    def counts(self, positive: Array, called: Array) -> Array: ...

    def _parts(self, y: Array, prediction: Array, threshold: float) -> tuple[Array, Array]:
        called = decide(prediction, threshold)
        return called == y, self.counts(y == 1, called == 1) * 1.0

    def score(self, y: Array, prediction: Array, threshold: float) -> float:
        if prediction.shape[1] != 2:
            return math.nan
        right, counts = self._parts(y, prediction, threshold)
        return right @ counts / counts.sum()

    def influence(self, y: Array, prediction: Array, threshold: float, value: float) -> Influence:
        right, counts = self._parts(y, prediction, threshold)
        weights = counts / counts.sum()
        return Influence(
            (right - value) * weights, [-value * weights[counts > 0].min(), (1 - value) * weights.max()]
        )


class Sensitivity(Share):
    name, label, help = (
        "sensitivity",
        "sensitivity",
        "The share of positive rows that are found. Also recall.",
    )

    def counts(self, positive: Array, called: Array) -> Array:
        return positive


class Specificity(Share):
    name, label, help = "specificity", "specificity", "The share of negative rows that raise no alarm."

    def counts(self, positive: Array, called: Array) -> Array:
        return ~positive


class Precision(Share):
    name, label, help = "precision", "precision", "The share of positive calls that are right."

    def counts(self, positive: Array, called: Array) -> Array:
        return called


class F1(Share):
    name, label, help = "f1", "F1", "The harmonic mean of sensitivity and precision."

    def counts(self, positive: Array, called: Array) -> Array:
        return positive / 2 + called / 2


class SquaredError(Metric):
    task = "regression"

    def unbounded_losses(self, y: Array, prediction: Array) -> Array:
        return np.square((y - prediction) / (root_mean_square(y - prediction) or 1))


class Rmse(SquaredError):
    name, label, task = "rmse", "RMSE", "regression"
    help = "Root mean squared error, in the target's units."

    def score(self, y: Array, prediction: Array, threshold: float) -> float:
        return root_mean_square(y - prediction)

    def influence(self, y: Array, prediction: Array, threshold: float, value: float) -> Influence:
        return Influence((np.square((y - prediction) / (value or 1)) - 1) * (value / 2 / len(y)))


class Rmsle(Rmse):
    name, label = "rmsle", "RMSLE"
    help = "RMSE of log(1 + target), so that errors count as ratios: 0.1 is about 10%."

    def score(self, y: Array, prediction: Array, threshold: float) -> float:
        if min(y.min(), prediction.min()) < 0:
            return math.nan
        return super().score(np.log1p(y), np.log1p(prediction), threshold)

    def influence(self, y: Array, prediction: Array, threshold: float, value: float) -> Influence:
        return super().influence(np.log1p(y), np.log1p(prediction), threshold, value)

    def unbounded_losses(self, y: Array, prediction: Array) -> Array:
        return super().unbounded_losses(np.log1p(y), np.log1p(prediction))


class Mae(Metric):
    name, label, task = "mae", "MAE", "regression"
    help = "Mean absolute error, in the target's units."

    def score(self, y: Array, prediction: Array, threshold: float) -> float:
        return mean(np.abs(y - prediction))

    def influence(self, y: Array, prediction: Array, threshold: float, value: float) -> Influence:
        return Influence((np.abs(y - prediction) - value) / len(y))

    def unbounded_losses(self, y: Array, prediction: Array) -> Array:
        return np.abs(y - prediction)


class R2(SquaredError):
    name, label, task = "r2", "R²", "regression"
    help = "The share of the target's variance explained."
    higher_is_better, least, most = True, -math.inf, 1.0

    def score(self, y: Array, prediction: Array, threshold: float) -> float:
        if y.min() == y.max():
            return math.nan
        return 1 - np.square(np.divide(root_mean_square(y - prediction), root_mean_square(y - mean(y))))

    def influence(self, y: Array, prediction: Array, threshold: float, value: float) -> Influence:
        centred = y - mean(y)
        spread = root_mean_square(centred)
        unexplained = np.square((y - prediction) / spread)
        return Influence(((1 - value) * np.square(centred / spread) - unexplained) / len(y))


METRICS: dict[str, Metric] = {
    metric.name: metric
    for metric in (
        *(LogLoss(), Brier(), Accuracy(), BalancedAccuracy(), RocAuc(), PrAuc()),
        *(Sensitivity(), Specificity(), Precision(), F1()),
        *(Rmse(), Mae(), R2(), Rmsle()),
    )
}
MetricName: TypeAlias = Annotated[str, one_of(METRICS.keys)]


def metrics_of(task: Task) -> list[MetricName]:
    """Those that can rank runs. The first is the task's default."""
    return [name for name, metric in METRICS.items() if metric.task == task and metric.selectable]


@np.errstate(all="ignore")
def score(name: MetricName, y: Array, prediction: Array, threshold: float = 0.5) -> float:
    """A finite number, or NaN where the metric is undefined or a prediction is not finite."""
    if len(y) == 0 or not np.isfinite(prediction).all():
        return math.nan
    value = float(METRICS[name].score(y, np.asarray(prediction, np.float64), threshold))
    return value if math.isfinite(value) else math.nan


def scores(task: Task, y: Array, prediction: Array, threshold: float = 0.5) -> dict[MetricName, float]:
    """Every metric of the task that is defined on these rows."""
    values = {
        name: score(name, y, prediction, threshold) for name, each in METRICS.items() if each.task == task
    }
    return {name: value for name, value in values.items() if not math.isnan(value)}


@np.errstate(all="ignore")
def influence(name: MetricName, y: Array, prediction: Array, threshold: float, value: float) -> Influence:
    return METRICS[name].influence(y, np.asarray(prediction, np.float64), threshold, value)
