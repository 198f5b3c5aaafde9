"""The baseline: logistic regression or ridge, solved in one go."""

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge

from lastlook.families.dense import dense_forward, to_weights
from lastlook.families.linear import LinearSettings
from lastlook.protocol.task import Array
from lastlook_worker.engine.fits import ActiveFit
from lastlook_worker.engine.rows import Rows
from lastlook_worker.engine.trainer import Trainer

MAX_ITERATIONS = 2000


class LinearTrainer(Trainer[LinearSettings]):
    def train(self, fits: list[ActiveFit[LinearSettings]], deadline: float, device: str) -> None:
        [fit] = fits
        weights = to_weights([(_logistic if fit.rows.classes else _ridge)(fit.settings, fit.rows)])
        fit.solve(weights, dense_forward(weights, fit.rows.width))


def _ridge(settings: LinearSettings, rows: Rows) -> tuple[Array, Array]:
    x, y = rows.train
    # Without a penalty, one-hot columns make the usual solver's equations singular.
    solver = "auto" if settings.alpha >= 1e-6 else "lsqr"
    model = Ridge(settings.alpha, copy_X=False, solver=solver, tol=1e-10).fit(x.astype(np.float64), y)
    return model.coef_.reshape(1, -1), np.array([model.intercept_])


def _logistic(settings: LinearSettings, rows: Rows) -> tuple[Array, Array]:
    x, y = rows.train
    present = np.flatnonzero(rows.class_counts)
    # A class that no training row has gets about one row's share, so that its loss stays finite.
    weight, bias = np.zeros((rows.classes, rows.width)), np.full(rows.classes, -np.log(len(y) + 1))
    bias[present] = 0
    if len(present) > 1:
        model = LogisticRegression(C=settings.C, max_iter=MAX_ITERATIONS)
        model.fit(x.astype(np.float64), y, sample_weight=rows.row_weights(settings))
        fitted = present[1:] if len(present) == 2 else present
        weight[fitted], bias[fitted] = model.coef_, model.intercept_
    if rows.classes == 2:
        return weight[1:] - weight[:1], bias[1:] - bias[:1]
    return weight, bias
