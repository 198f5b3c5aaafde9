"""Histogram gradient boosting, a tree at a time. An epoch is a round: one tree for each output."""

from time import perf_counter

import numpy as np

from lastlook.protocol.settings import BoostingSettings
from lastlook.protocol.task import Array
from lastlook_worker.engine.fits import Record
from lastlook_worker.engine.outputs import mean_loss, to_prediction, to_targets
from lastlook_worker.engine.rows import Rows
from lastlook_worker.engine.trees import empty_forest, first_trees, forest_outputs, grow_tree, with_trees


def boost(record: Record, settings: BoostingSettings, deadline: float) -> None:
    rows, seed = record.fit.rows, record.fit.seed
    weights = rows.row_weights(settings)
    forest = record.working or empty_forest(_baseline(rows, weights))
    count = len(forest["tree_sizes"])
    if record.derived:
        round_start, train, val = (record.derived[name] for name in ("round_start", "train", "val"))
        train, val = train.copy(), val.copy()
    else:
        train, val = forest_outputs(forest, rows.train.x), forest_outputs(forest, rows.val.x)
        unfinished = count % rows.outputs
        round_start = (
            forest_outputs(first_trees(forest, count - unfinished), rows.train.x)
            if unfinished
            else train.copy()
        )

    trees = []
    gradients, hessians = _derivatives(rows, round_start, weights)
    while True:
        output = count % rows.outputs
        rng = np.random.default_rng([seed, count])
        tree, values = grow_tree(settings, rows.binned, gradients[output], hessians[output], rng)
        trees.append(tree)
        count += 1
        train[output] += values
        val[output] += forest_outputs(tree | {"baseline": np.zeros(1)}, rows.val.x)[0]
        if output == rows.outputs - 1:
            train_loss = mean_loss(train, rows.train.y, rows.classes)
            record.end_epoch(train_loss, mean_loss(val, rows.val.y, rows.classes), train_loss)
            round_start = train.copy()
        if record.stopping.ending or perf_counter() >= deadline:
            break
        if output == rows.outputs - 1:
            gradients, hessians = _derivatives(rows, round_start, weights)

    record.working = with_trees(forest, trees)
    record.derived = {"round_start": round_start, "train": train, "val": val}
    record.within_epoch = count % rows.outputs / rows.outputs
    if record.stopping.best_epoch:
        record.kept = (
            first_trees(record.working, record.stopping.best_epoch * rows.outputs) | rows.target_scaling
        )


def _baseline(rows: Rows, weights: Array | None) -> Array:
    """The best constant outputs. A class that no training row has counts as half a row."""
    if not rows.classes:
        return np.zeros(1)
    logits = np.log(np.maximum(np.bincount(rows.train.y, weights, rows.classes), 0.5))
    return logits - logits.mean() if rows.classes > 2 else np.diff(logits)


def _derivatives(rows: Rows, outputs: Array, weights: Array | None) -> tuple[Array, Array]:
    """The loss's first and second derivatives by each output of each training row."""
    targets = to_targets(rows.train.y, rows.outputs)
    if not rows.classes:
        return outputs - targets, np.ones((1, 1))  # The grower takes a single hessian to be every row's.
    probabilities = to_prediction(outputs, rows.classes).T[-rows.outputs :]
    scale = 1.0 if weights is None else weights
    return (probabilities - targets) * scale, probabilities * (1 - probabilities) * scale
