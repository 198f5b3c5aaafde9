"""Fits a scikit-learn estimator on each fold, in the user's own process."""

import sys
import time
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from lastlook.client.held import Development, Held, Predict, as_array
from lastlook.client.reporter import Reporter
from lastlook.errors import LastlookError
from lastlook.families.outside import OutsideSettings
from lastlook.protocol.outside import checked
from lastlook.protocol.task import Array
from lastlook.schemas.responses import RunView

LONGEST_VALUE = 200
ENCODING_HINT = 'If it cannot take text or gaps, give it a pipeline that can, or pass features="encoded".'


def check(estimator: Any, classes: list[str]) -> None:
    needed = ["get_params", "fit", "predict_proba" if classes else "predict"]
    if lacking := [name for name in needed if not hasattr(estimator, name)]:
        hint = " Wrap it in CalibratedClassifierCV." * (lacking == ["predict_proba"])
        raise LastlookError(f"{type(estimator).__name__} has no {lacking[0]}, which this task needs.{hint}")


def describe(estimator: Any) -> OutsideSettings:
    """The parameters are those that differ from their defaults, as scikit-learn prints them."""
    from sklearn.base import BaseEstimator

    parts = [estimator, *(each for each in estimator.get_params().values() if hasattr(each, "get_params"))]
    modules = dict.fromkeys(type(part).__module__.partition(".")[0] for part in parts)
    text = (
        estimator.__repr__(N_CHAR_MAX=10_000) if type(estimator).__repr__ is BaseEstimator.__repr__ else None
    )
    parameters = text or ", ".join(
        f"{k}={v!r:.{LONGEST_VALUE}}" for k, v in estimator.get_params(deep=False).items()
    )
    return OutsideSettings(
        description=f"{type(estimator).__module__}.{type(estimator).__qualname__}",
        parameters=" ".join(parameters.split())[:20_000],
        packages=package_versions(*modules),
    )


def package_versions(*modules: str) -> str:
    found = ((name, getattr(sys.modules.get(name), "__version__", None)) for name in modules)
    return ", ".join(f"{name} {version}" for name, version in found if version)


def _states(estimator: Any) -> dict[str, Any]:
    return {name: value for name, value in estimator.get_params().items() if name.endswith("random_state")}


def own_seed(estimator: Any) -> int:
    return next((int(each) for each in _states(estimator).values() if isinstance(each, int | np.integer)), 0)


def train(estimator: Any, development: Development, run: RunView, reporter: Reporter | None) -> Held:
    fit_on = partial(_fit, estimator, development)
    held = Held(development, refit=partial(fit_on, development.ids))
    for fit in run.fits:
        if reporter and reporter.stop:
            reporter.add(fit_id=fit.id, first_epoch=1, epochs=[], ending="stopped")
            continue
        started, fold = time.perf_counter(), development.folds[fit.fold]
        held.models[fit.seed, fit.fold] = predict = fit_on(fold.train, fit.seed)
        checked(development.schema, prediction := predict(development.rows(fold.validation)), fold.validation)
        if reporter:
            seconds = time.perf_counter() - started
            reporter.add(fit_id=fit.id, first_epoch=1, epochs=[{"prediction": prediction}], seconds=seconds)
    return held


def _fit(estimator: Any, development: Development, train: Array, seed: int) -> Predict:
    from sklearn.base import clone

    inputs, y = development.inputs(train), development.targets(train)
    model = clone(estimator).set_params(**dict.fromkeys(_states(estimator), seed))
    # Numbered without gaps, as some libraries demand. A fold may lack a rare class.
    present, codes = np.unique(y, return_inverse=True) if development.schema.classes else (y[:0], y)
    try:
        model.fit(inputs(development.rows(train)), codes)
    except ValueError as error:
        if development.features != "encoded":
            error.add_note(ENCODING_HINT)
        raise

    def predict(rows: pl.DataFrame) -> Array:
        if not development.schema.classes:
            return as_array(model.predict(inputs(rows)))
        probabilities = np.zeros((rows.height, len(development.schema.classes)))
        probabilities[:, present] = model.predict_proba(inputs(rows))
        return probabilities

    return predict
