"""Histogram gradient boosting, a tree at a time. An epoch is a round: one tree for each output."""

from time import perf_counter
from typing import Any

import numpy as np

from lastlook.families.boosting import BoostingSettings, summed
from lastlook.families.predictor import to_prediction
from lastlook.families.trees import count_trees, join_trees, split_trees
from lastlook.protocol.task import Array, Weights
from lastlook_worker.engine.fits import ActiveFit
from lastlook_worker.engine.outputs import mean_loss, to_targets
from lastlook_worker.engine.rows import Rows
from lastlook_worker.engine.trainer import Trainer
from lastlook_worker.engine.trees.growing import grow_tree


class BoostingTrainer(Trainer[BoostingSettings]):
    def train(self, fits: list[ActiveFit[BoostingSettings]], deadline: float, device: str) -> None:
        [fit] = fits
        _boost(fit, deadline)


def _boost(fit: ActiveFit[BoostingSettings], deadline: float) -> None:
    """The working state is the trees grown since the kept round."""
    settings, rows = fit.settings, fit.rows
    weights = rows.row_weights(settings)
    baseline = _baseline(rows, weights)
    trees = [split_trees(fit.kept, count_trees(fit.kept))[0], fit.working]
    count = sum(map(count_trees, trees))
    derived = fit.derived or _replay(baseline, join_trees(trees), rows, weights)
    train, val = derived["train"].copy(), derived["val"].copy()
    gradients, hessians = derived["gradients"], derived["hessians"]
    growth: dict[str, Any] = {
        "native": settings.categories == "native",
        "max_leaf_nodes": settings.max_leaves,
        "min_samples_leaf": settings.min_leaf_rows,
        "l2_regularization": settings.l2,
        "feature_fraction_per_split": settings.feature_share,
        "shrinkage": settings.learning_rate,
    }

    while True:
        output = count % rows.outputs
        rng = np.random.default_rng([fit.seed, count])
        tree, values = grow_tree(rows.binned, gradients[output], hessians[output], rng=rng, **growth)
        trees.append(tree)
        count += 1
        train[output] += values
        val[output] += summed(np.zeros(1), tree, rows.width)(rows.val.x)[0]
        if count % rows.outputs == 0:
            train_loss = mean_loss(train, rows.train.y, rows.classes)
            fit.end_epoch(train_loss, mean_loss(val, rows.val.y, rows.classes), train_loss)
            gradients, hessians = _derivatives(train, rows, weights)
        if fit.stopping.ending or perf_counter() >= deadline:
            break

    kept, fit.working = split_trees(join_trees(trees), (fit.stopping.best_epoch or 0) * rows.outputs)
    if fit.stopping.best_epoch:
        fit.kept = kept | {"baseline": baseline} | rows.target_scaling
    fit.derived = {"train": train, "val": val, "gradients": gradients, "hessians": hessians}
    fit.within_epoch = count % rows.outputs / rows.outputs


def _replay(baseline: Array, trees: Weights, rows: Rows, weights: Array | None) -> dict[str, Array]:
    """The outputs of the trees so far, and the derivatives as they were when the present round began."""
    finished, unfinished = split_trees(trees, count_trees(trees) // rows.outputs * rows.outputs)
    train = summed(baseline, finished, rows.width)(rows.train.x)
    gradients, hessians = _derivatives(train, rows, weights)
    train += summed(np.zeros(rows.outputs), unfinished, rows.width)(rows.train.x)
    val = summed(baseline, trees, rows.width)(rows.val.x)
    return {"train": train, "val": val, "gradients": gradients, "hessians": hessians}


def _baseline(rows: Rows, weights: Array | None) -> Array:
    """The best constant outputs. A class that no training row has counts as half a row."""
    if not rows.classes:
        return np.zeros(1)
    logits = np.log(np.maximum(np.bincount(rows.train.y, weights, rows.classes), 0.5))
    return logits - logits.mean() if rows.classes > 2 else np.diff(logits)


def _derivatives(outputs: Array, rows: Rows, weights: Array | None) -> tuple[Array, Array]:
    """The loss's first and second derivatives by each output of each training row."""
    targets = to_targets(rows.train.y, rows.outputs)
    if not rows.classes:
        return outputs - targets, np.ones((1, 1))  # The grower takes a single hessian to be every row's.
    probabilities = to_prediction(outputs, rows.classes).T[-rows.outputs :]
    scale = 1.0 if weights is None else weights
    return (probabilities - targets) * scale, probabilities * (1 - probabilities) * scale
