"""Where a model goes wrong, as plain lists ready to chart. Their size does not grow with the rows."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from lastlook.protocol import measures
from lastlook.protocol.task import Array, Task

CURVE_POINTS = 300
SCATTER_POINTS = 2000
CURVE_CLASSES = 10
CONFUSION_CLASSES = 50
CALIBRATION_BINS = 10
HISTOGRAM_BINS = 40


class Confusion(BaseModel):
    """`counts[actual][predicted]`, both in the order of `classes`.

    A last class of -1 stands for all others: those unseen in training, and the rarest where there are many.
    """

    classes: list[int]
    counts: list[list[int]]


class ClassCurve(BaseModel):
    """One class against the rest. `area` is ROC AUC or average precision, and `chance` a blind guess's."""

    class_index: int
    x: list[float]
    y: list[float]
    area: float
    chance: float


class Calibration(BaseModel):
    """By bin: the positive class's probability or, with more classes, the chosen class's."""

    predicted: list[float]
    observed: list[float]
    rows: list[int]


class Thresholds(BaseModel):
    """Columns of a table with a row for each threshold. A share of no rows is None."""

    threshold: list[float]
    precision: list[float | None]
    recall: list[float | None]
    f1: list[float | None]
    accuracy: list[float]
    balanced_accuracy: list[float]
    true_positives: list[int]
    false_positives: list[int]
    false_negatives: list[int]
    true_negatives: list[int]


class Residuals(BaseModel):
    """Points at `positions` among the given rows, and a histogram of all. Residual: actual − predicted.

    `labels` names each point's row.
    """

    positions: list[int]
    labels: list[str] = []
    actual: list[float]
    predicted: list[float]
    residual: list[float]
    histogram_edges: list[float]
    histogram_counts: list[int]


class Diagnostics(BaseModel):
    """`rows` counts the rows with a finite prediction, which are the ones described."""

    rows: int
    confusion: Confusion | None = None
    roc: list[ClassCurve] = []
    precision_recall: list[ClassCurve] = []
    calibration: Calibration | None = None
    thresholds: Thresholds | None = None
    residuals: Residuals | None = None


def diagnose(task: Task, y: Array, prediction: Array, classes: int, threshold: float = 0.5) -> Diagnostics:
    prediction = np.asarray(prediction, np.float64)
    with np.errstate(all="ignore"):
        usable = np.flatnonzero(
            np.isfinite(y - prediction if task == "regression" else prediction.sum(axis=1))
        )
    if len(usable) == 0:
        return Diagnostics(rows=0)
    y, prediction = y[usable], prediction[usable]
    if task == "regression":
        return Diagnostics(rows=len(y), residuals=_residuals(y, prediction, usable))

    decided = measures.decide(prediction, threshold)
    sizes = np.bincount(y[y >= 0], minlength=classes)
    commonest = sorted(measures.ranked_classes(y, classes), key=lambda c: -sizes[c])[:CURVE_CLASSES]
    curves = [_curves(c, y == c, prediction[:, c]) for c in sorted(commonest)]
    claimed, true = (prediction[:, 1], y == 1) if classes == 2 else (prediction.max(axis=1), decided == y)
    return Diagnostics(
        rows=len(y),
        confusion=_confusion(y, decided, sizes),
        roc=[roc for roc, _ in curves],
        precision_recall=[precision_recall for _, precision_recall in curves],
        calibration=_calibration(claimed, true),
        thresholds=_thresholds(y, prediction, threshold) if classes == 2 else None,
    )


def thin(values: Array, points: int, keep: Sequence[int] = ()) -> Array:
    """Ascending indices that draw like the whole series: its ends, each bucket's extremes, and `keep`.

    At most `points` (but no fewer than 4) besides those kept. NaN and infinity are never extremes.
    """
    values = np.asarray(values, np.float64)
    n = len(values)
    if n <= max(points, 4):
        return np.arange(n)
    width = -(-n // max((points - 2) // 2, 1))
    buckets = np.pad(values, (0, -n % width), constant_values=np.nan).reshape(-1, width)
    finite, starts = np.isfinite(buckets), np.arange(0, n, width)
    lowest = starts + np.where(finite, buckets, np.inf).argmin(axis=1)
    highest = starts + np.where(finite, buckets, -np.inf).argmax(axis=1)
    return np.unique(np.concatenate([lowest, highest, [0, n - 1, *(i for i in keep if 0 <= i < n)]]))


def _confusion(y: Array, decided: Array, sizes: Array) -> Confusion:
    shown = np.sort(np.argsort(-sizes, kind="stable")[:CONFUSION_CLASSES])
    # One slot more than there are classes, so that a target of -1 lands among the others.
    slots = np.full(len(sizes) + 1, len(shown))
    slots[shown] = np.arange(len(shown))
    side = int(max(len(shown), slots[y].max() + 1, slots[decided].max() + 1))
    counts = np.bincount(slots[y] * side + slots[decided], minlength=side * side).reshape(side, side)
    return Confusion(classes=[*shown.tolist(), -1][:side], counts=counts.tolist())


def _curves(class_index: int, inside: Array, probability: Array) -> tuple[ClassCurve, ClassCurve]:
    """ROC (false against true positive rate) and precision-recall (recall against precision)."""
    _, members, so_far = measures.precision_steps(inside, probability)
    hits, called = np.r_[0, members.cumsum()], np.r_[0, so_far]
    recall, false_rate = hits / hits[-1], (called - hits) / (called[-1] - hits[-1])
    precision = np.r_[1, hits[1:] / called[1:]]

    def curve(x: Array, y: Array, area: float, chance: float) -> ClassCurve:
        # Even steps along the line, not through the rows: a rare class's curve rises within a few rows.
        length = np.r_[0, np.hypot(np.diff(x), np.diff(y)).cumsum()]
        steps = length.searchsorted(np.linspace(0, length[-1], CURVE_POINTS))
        shown = np.arange(len(x)) if len(x) <= CURVE_POINTS else np.unique(steps)
        return ClassCurve(
            class_index=class_index, x=x[shown].tolist(), y=y[shown].tolist(), area=area, chance=chance
        )

    return (
        curve(false_rate, recall, float(np.trapezoid(recall, false_rate)), 0.5),
        curve(recall, precision, measures.average_precision(inside, probability), inside.mean()),
    )


def _calibration(claimed: Array, true: Array) -> Calibration:
    bins = np.clip((claimed * CALIBRATION_BINS).astype(np.int64), 0, CALIBRATION_BINS - 1)
    _, member, rows = np.unique(bins, return_inverse=True, return_counts=True)
    return Calibration(
        predicted=(np.bincount(member, claimed) / rows).tolist(),
        observed=(np.bincount(member, true) / rows).tolist(),
        rows=rows.tolist(),
    )


def _thresholds(y: Array, probabilities: Array, threshold: float) -> Thresholds:
    grid = np.union1d(np.arange(1, 100) / 100, [threshold])
    unseen, negative, positive = (probabilities[y == c] for c in (-1, 0, 1))

    def called(rows: Array) -> Array:
        return np.array([measures.decide(rows, cut).sum() for cut in grid])

    def shares(part: Array, whole: Array) -> list[float | None]:
        return [p / w if w else None for p, w in zip(part.tolist(), whole.tolist(), strict=True)]

    hits, cleared = called(positive), len(negative) - called(negative)
    missed = len(positive) - hits
    alarms = len(negative) - cleared + called(unseen)
    recalls = hits / max(len(positive), 1) + cleared / max(len(negative), 1)
    return Thresholds(
        threshold=grid.tolist(),
        precision=shares(hits, hits + alarms),
        recall=shares(hits, hits + missed),
        f1=shares(2 * hits, 2 * hits + alarms + missed),
        accuracy=((hits + cleared) / len(y)).tolist(),
        balanced_accuracy=(recalls / len(np.unique(y))).tolist(),
        true_positives=hits.tolist(),
        false_positives=alarms.tolist(),
        false_negatives=missed.tolist(),
        true_negatives=cleared.tolist(),
    )


def _residuals(y: Array, prediction: Array, positions: Array) -> Residuals:
    residual = y - prediction
    shown = np.arange(len(y))
    if len(y) > SCATTER_POINTS:
        # A fair sample shows where the rows lie; the few extremes added to it show how bad things get.
        ends = np.r_[:10, -10:0]
        extremes = np.concatenate([values.argsort()[ends] for values in (residual, y, prediction)])
        sample = np.random.default_rng(0).choice(len(y), SCATTER_POINTS - len(extremes), replace=False)
        shown = np.union1d(sample, extremes)
    scale = np.abs(residual).max() or 1.0
    bins = min(HISTOGRAM_BINS, 1 + int(len(y) ** 0.5))
    # Always reaching zero, which shows a bias and gives equal residuals a range.
    span = (min(residual.min() / scale, 0), max(residual.max() / scale, 0))
    counts, edges = np.histogram(residual / scale, bins, span)
    return Residuals(
        positions=positions[shown].tolist(),
        actual=y[shown].tolist(),
        predicted=prediction[shown].tolist(),
        residual=residual[shown].tolist(),
        histogram_edges=(edges * scale).tolist(),
        histogram_counts=counts.tolist(),
    )
