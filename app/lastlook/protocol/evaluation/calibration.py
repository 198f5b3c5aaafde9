"""Calibration slope and intercept. Honest predictions have a slope of 1 and an intercept of 0."""

import numpy as np
from pydantic import BaseModel

from lastlook.protocol.intervals import Estimate, wald
from lastlook.protocol.measures import PROBABILITY_FLOOR, decide, root_mean_square
from lastlook.protocol.task import Array

NEWTON_STEPS = 50


class CalibrationFit(BaseModel):
    """The intercept is calibration-in-the-large: it is fitted with the slope held at 1.

    Either is None where the rows do not settle it, as when the classes are parted perfectly.
    """

    slope: Estimate | None
    intercept: Estimate | None


@np.errstate(all="ignore")
def fit_calibration(y: Array, prediction: Array, units: Array | None) -> CalibrationFit:
    """On log odds for classes: of the positive one of two, or else of the chosen one being right."""
    if is_logistic := prediction.ndim == 2:
        is_binary = prediction.shape[1] == 2
        claimed = (prediction[:, 1] if is_binary else prediction.max(axis=1)).clip(
            PROBABILITY_FLOOR, 1 - PROBABILITY_FLOOR
        )
        x, y, unit = (
            np.log(claimed / (1 - claimed)),
            1.0 * (y == (1 if is_binary else decide(prediction))),
            1.0,
        )
    else:
        unit = root_mean_square(y) or 1.0
        x, y = prediction / unit, y / unit
    ones = np.ones((len(y), 1))
    slope = _last_coefficient(np.c_[ones, x - x.mean()], y, 0 * x, is_logistic)
    intercept = _last_coefficient(ones, y, x, is_logistic)
    return CalibrationFit(
        slope=wald(*slope, units) if slope and np.ptp(x) else None,
        intercept=wald(intercept[0] * unit, intercept[1] * unit, units) if intercept else None,
    )


def _last_coefficient(x: Array, y: Array, offset: Array, is_logistic: bool) -> tuple[float, Array] | None:
    """With each row's influence on it. scikit-learn's regressions have neither an offset nor influences."""
    coefficients = np.zeros(x.shape[1])
    for _ in range(NEWTON_STEPS):
        fitted = x @ coefficients + offset
        fitted = 1 / (1 + np.exp(-fitted)) if is_logistic else fitted
        weights = fitted * (1 - fitted) if is_logistic else np.ones(len(y))
        try:
            influences = np.linalg.solve((x.T * weights) @ x, x.T * (y - fitted))
        except np.linalg.LinAlgError:
            return None
        if np.abs(step := influences.sum(axis=1)).max() < 1e-8:
            return float(coefficients[-1]), influences[-1]
        # From far off, a whole step overshoots.
        coefficients += step / max(1, np.abs(step).max()) if is_logistic else step
    return None
