"""Random forests and extra trees, grown by scikit-learn a few trees at a time."""

from time import perf_counter
from typing import Any

import numpy as np
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

from lastlook.families.forest import MOST_TREE_ROWS, ForestSettings, votes_of
from lastlook.families.trees import count_trees, join_trees, native_arrays, one_tree
from lastlook.protocol.task import Array, Weights
from lastlook_worker.engine.fits import ActiveFit
from lastlook_worker.engine.rows import Rows
from lastlook_worker.engine.trainer import Trainer

# The trees of one step hold about this many cells. Changing it changes the random streams.
STEP_CELLS = 500_000
MOST_STEP_TREES = 10
# A category's mean target is drawn towards the overall one by this many imagined rows.
PRIOR_ROWS = 10


class ForestTrainer(Trainer[ForestSettings]):
    def train(self, fits: list[ActiveFit[ForestSettings]], deadline: float, device: str) -> None:
        [fit] = fits
        settings, rows = fit.settings, fit.rows
        fit.derived = fit.derived or _ranked(rows)
        step = int(np.clip(STEP_CELLS // rows.x_train.size, 1, MOST_STEP_TREES))
        trees, count = [fit.working], count_trees(fit.working)
        while count < settings.trees and (len(trees) == 1 or perf_counter() < deadline):
            grown = _grow(fit, min(step, settings.trees - count), np.random.default_rng([fit.seed, count]))
            trees += [_stored(each.tree_, fit.derived["ranks"], rows) for each in grown]
            count += len(grown)
        fit.working, fit.within_epoch = join_trees(trees), count / settings.trees
        if count == settings.trees:
            # One more vote, for the training shares, keeps every probability above zero.
            shares = np.maximum(rows.class_counts, 0.5) if rows.classes else np.zeros(0)
            weights = fit.working | {"prior": shares / max(1, shares.sum())}
            fit.solve(weights, votes_of(weights, rows.width))


def _ranked(rows: Rows) -> dict[str, Array]:
    """The features with each category's codes in the order of their mean target.

    A threshold then parts the codes into two sets, as Breiman proposed and ranger does. For many classes,
    the order is along the first principal component of the class shares.
    """
    x, y = rows.train.x.copy(), rows.train.y
    ranks = np.full((rows.width, 256), np.nan, np.float32)
    for place, count in rows.code_counts.items():
        known = ~np.isnan(x[:, place])
        codes = x[known, place].astype(np.int64)
        if not len(codes):
            continue
        sizes, totals = np.bincount(codes, minlength=count), np.zeros((count, rows.classes or 1))
        outputs, values = (y[known], np.ones(len(codes))) if rows.classes else (0 * codes, y[known])
        np.add.at(totals, (codes, outputs), values)
        effects = (totals - np.outer(sizes, totals.sum(axis=0) / len(codes))) / (sizes + PRIOR_ROWS)[:, None]
        axis = np.linalg.svd(effects * np.sqrt(sizes)[:, None], full_matrices=False).Vh[0]
        along = (effects @ axis * np.sign(axis[np.abs(axis).round(9).argmax()])).round(9)
        ranks[place, :count] = along.argsort(kind="stable").argsort()
        x[known, place] = ranks[place, codes]
    return {"x": x, "ranks": ranks}


def _grow(fit: ActiveFit[ForestSettings], count: int, random: np.random.Generator) -> list[Any]:
    settings, rows = fit.settings, fit.rows
    kinds = {
        "best": (RandomForestRegressor, RandomForestClassifier),
        "random": (ExtraTreesRegressor, ExtraTreesClassifier),
    }
    forest = kinds[settings.splits][bool(rows.classes)](
        count,
        min_samples_leaf=settings.min_leaf_rows,
        max_features=settings.feature_share,
        random_state=random.integers(2**32),
    )
    chosen = np.arange(len(rows.y_train))
    if len(chosen) > MOST_TREE_ROWS:
        chosen = np.sort(random.choice(chosen, MOST_TREE_ROWS, replace=False))
    weights = rows.row_weights(settings)
    # Each class gets a row without weight, so that every tree has a share for it.
    absent = np.setdiff1d(np.arange(rows.classes), rows.train.y[chosen])
    y = np.concatenate([rows.train.y[chosen], absent])
    weights = np.concatenate([np.ones(len(chosen)) if weights is None else weights[chosen], 0 * absent])
    x = fit.derived["x"][np.concatenate([chosen, 0 * absent])]
    return forest.fit(x, y, weights).estimators_


def _stored(tree: Any, ranks: Array, rows: Rows) -> Weights:
    is_leaf = tree.children_right < 0
    by_codes = ~is_leaf & np.isin(tree.feature, list(rows.code_counts))
    go_left = ranks[tree.feature[by_codes]] <= tree.threshold[by_codes, None]
    code_sets = np.packbits(go_left, axis=1, bitorder="little").view("<u4")
    number = np.where(is_leaf, is_leaf.cumsum() - 1, tree.threshold)
    return (
        one_tree(tree.feature.clip(0), number, tree.children_right.clip(0))
        | native_arrays(tree.missing_go_to_left * ~is_leaf, by_codes, code_sets)
        | {"leaves": tree.value[is_leaf, 0].astype(np.float32)}
    )
