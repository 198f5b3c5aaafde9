"""The baseline: logistic regression or ridge, solved in one go."""

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge

from lastlook.protocol.settings import LinearSettings
from lastlook.protocol.stopping import Stopping
from lastlook.protocol.task import Array
from lastlook_worker.engine.dense import dense_outputs, to_weights
from lastlook_worker.engine.fits import ActiveFit
from lastlook_worker.engine.outputs import mean_loss
from lastlook_worker.engine.rows import Rows

MAX_ITERATIONS = 2000


def solve(record: ActiveFit, settings: LinearSettings) -> None:
    rows = record.fit.rows
    layer = _logistic(settings, rows) if rows.classes else _ridge(settings, rows)
    record.kept = to_weights([layer]) | rows.target_scaling
    train_loss, val_loss = (
        mean_loss(dense_outputs(settings, record.kept, x), y, rows.classes) for x, y in (rows.train, rows.val)
    )
    record.curve.append((train_loss, val_loss, train_loss, val_loss))
    record.stopping = Stopping(epochs_run=1, best_epoch=1, best=val_loss, ending="solved")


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
