"""Cross-validation on the development rows. Test rows are in no fold."""

import math
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from lastlook.errors import LastlookError
from lastlook.protocol.experiment import Schema
from lastlook.protocol.measures import constant_prediction
from lastlook.protocol.metrics import METRICS, score
from lastlook.protocol.splits import (
    TRAIN,
    VALIDATION,
    cut_in_order,
    deal_units,
    development,
    divide,
    shares_of,
)
from lastlook.protocol.task import Array


class Fold(NamedTuple):
    """Row numbers, ascending."""

    train: Array
    validation: Array


def make_folds(schema: Schema, sets: Array, units: Array, strata: Array | None) -> list[Fold]:
    """The folds that all runs of an experiment share, one repeat after another."""
    if schema.folds == 1:
        return [
            _checked(schema, Fold(np.flatnonzero(sets == TRAIN), np.flatnonzero(sets == VALIDATION)), strata)
        ]
    return _cross_validate(schema, development(sets), units, strata, schema.folds, schema.repeats)


def make_nested(
    schema: Schema, sets: Array, units: Array, strata: Array | None, outer: int
) -> list[tuple[Array, list[Fold]]]:
    """Each outer fold's held-out rows, with the experiment's own procedure applied to the rest."""
    if outer < 2:
        raise LastlookError(f"Nested cross-validation needs 2 or more outer folds, not {outer}.", "outer")
    # A stream of their own keeps the outer folds from being the folds that runs were chosen on.
    outer_folds = _cross_validate(schema, development(sets), units, strata, outer, repeats=1, stream=1)
    return [(held_out, _inner_folds(schema, rest, units, strata)) for rest, held_out in outer_folds]


def constant_score(schema: Schema, folds: Iterable[Sequence[Array]]) -> float | None:
    """A constant guess's mean score, given each fold's training targets and scored targets."""
    classes, scale = len(schema.classes), schema.target_scale
    mean = fmean(
        score(schema.metric, y, constant_prediction(train, classes, len(y), scale)) for train, y in folds
    )
    return mean if math.isfinite(mean) else None


def _inner_folds(schema: Schema, rows: Array, units: Array, strata: Array | None) -> list[Fold]:
    if schema.folds > 1:
        return _cross_validate(schema, rows, units, strata, schema.folds, schema.repeats)
    _check_enough(units[rows], 2, "An inner split needs")
    parts = divide(schema.split, rows, units, strata, shares_of(schema.split)[:2])
    return [_checked(schema, Fold(rows[parts == TRAIN], rows[parts == VALIDATION]), strata)]


def _cross_validate(
    schema: Schema, rows: Array, units: Array, strata: Array | None, count: int, repeats: int, stream: int = 0
) -> list[Fold]:
    _check_enough(units[rows], count + schema.split.in_order, f"{count} folds need")
    if schema.split.in_order:
        # Forward chaining: each block is validated by a model that has seen only the blocks before it.
        blocks = cut_in_order(units[rows], [1] * (count + 1))
        folds = [Fold(rows[blocks < block], rows[blocks == block]) for block in range(1, count + 1)]
    else:
        random = np.random.RandomState([schema.split.seed, stream])
        classes = None if strata is None else strata[rows]
        deals = [deal_units(units[rows], classes, [1] * count, random) for _ in range(repeats)]
        folds = [Fold(rows[parts != part], rows[parts == part]) for parts in deals for part in range(count)]
    return [_checked(schema, fold, strata) for fold in folds]


def _check_enough(units: Array, needed: int, subject: str) -> None:
    if (count := np.count_nonzero(np.bincount(units))) < needed:
        raise LastlookError(
            f"{subject} {needed} separate rows, groups or times, and there are only {count} to divide. "
            "Use fewer folds.",
            field="folds",
        )


def _checked(schema: Schema, fold: Fold, strata: Array | None) -> Fold:
    if strata is None:
        return fold
    if np.ptp(strata[fold.train]) == 0:
        raise LastlookError(
            "One fold's training rows all have the same class, so nothing could be learned from them. "
            "Use fewer folds or another split.",
            field="folds",
        )
    if (metric := METRICS[schema.metric]).needs_two_classes and np.ptp(strata[fold.validation]) == 0:
        whose, remedy = (
            ("The", "a larger validation share") if schema.folds == 1 else ("One fold's", "fewer folds")
        )
        raise LastlookError(
            f"{whose} validation rows all have the same class, so {metric.label} could not rank any run. "
            f"Use {remedy}, another split, or log loss as the metric.",
            field="metric",
        )
    return fold
