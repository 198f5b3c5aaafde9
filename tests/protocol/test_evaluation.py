import numpy as np
import polars as pl
import pytest
from scipy.optimize import brentq
from scipy.special import expit, logit
from sklearn.linear_model import LinearRegression, LogisticRegression

from lastlook.protocol.evaluation.calibration import fit_calibration
from lastlook.protocol.evaluation.description import describe_sets
from lastlook.protocol.evaluation.effects import effect_of
from lastlook.protocol.evaluation.subgroups import levels_of
from lastlook.tables.design.strength import strength

RANDOM = np.random.default_rng(0)
X, NOISE = RANDOM.normal(size=(2, 2000))


def test_calibration_of_probabilities_matches_scikit_learn():
    y, p = (expit(X) > np.random.default_rng(1).random(2000)).astype(int), expit(2 * X + 0.5)
    fit = fit_calibration(y, np.c_[1 - p, p], None)
    slope = LogisticRegression(C=np.inf, tol=1e-10).fit(logit(p)[:, None], y).coef_.item()
    assert fit.slope.value == pytest.approx(slope, rel=1e-4)
    assert fit.slope.low < 0.5 < fit.slope.high < 0.6
    assert fit.intercept.value == pytest.approx(brentq(lambda a: (expit(logit(p) + a) - y).sum(), -5, 5))


def test_calibration_of_numbers_matches_scikit_learn():
    y, prediction = 500 * (X + NOISE), 1000 * X + 30
    fit = fit_calibration(y, prediction, None)
    assert fit.slope.value == pytest.approx(LinearRegression().fit(prediction[:, None], y).coef_.item())
    assert fit.intercept.value == pytest.approx(np.mean(y - prediction))


def test_parted_classes_and_constant_predictions_have_no_slope():
    y, p = (X > 0).astype(int), expit(X)
    assert fit_calibration(y, np.c_[1 - p, p], None).slope is None
    assert fit_calibration(X, np.full(2000, 0.1), None).slope is None


@pytest.mark.parametrize("known", [pl.Series(X), pl.Series([f"site {i % 30}" for i in range(90)])])
def test_every_row_is_in_one_level_even_if_the_development_rows_lack_its_value(known):
    new = pl.concat([known.head(50), pl.Series([None, 1e9]).cast(known.dtype)])
    assert (sum(inside for _, inside in levels_of(new, known)) == 1).all()


def test_sets_are_described_by_counts_quartiles_and_gaps():
    first = pl.DataFrame({"sex": ["f", "f", "f", "m", "m"], "age": [10.0, 20, 30, 40, 50]})
    second = pl.DataFrame({"sex": ["m", "x"], "age": [None, 7.0]})
    table = describe_sets({"Development": first, "Test": second}, ["sex", "age"])
    assert [(line.measure, *line.cells) for line in table.lines] == [
        ("f", "3 (60.0%)", "0 (0.0%)"),
        ("m", "2 (40.0%)", "1 (50.0%)"),
        ("(others)", "0 (0.0%)", "1 (50.0%)"),
        ("median (quartiles)", "30 (20 to 40)", "7 (7 to 7)"),
        ("(missing)", "0 (0.0%)", "1 (50.0%)"),
    ]


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (np.exp, "rises"),
        (np.negative, "falls"),
        (np.square, "falls, then rises"),
        (np.cos, "rises, then falls"),
    ],
)
def test_an_effect_has_its_shape(function, shape):
    rows = pl.DataFrame({"x": X[:300], "other": NOISE[:300]})
    effect = effect_of(
        "x", rows, [], lambda frame: function(frame["x"].to_numpy()) + frame["other"].to_numpy()
    )
    assert effect.shape == shape
    assert effect.predictions == pytest.approx(function(np.array(effect.values)) + NOISE[:300].mean())


def test_strength_is_the_variance_explained_and_nothing_for_a_subjects_own_number():
    alone, subjects = np.arange(2000), np.arange(2000) % 20
    assert strength(pl.Series(X), X + NOISE, False, alone) == pytest.approx(0.5, abs=0.05)
    assert strength(pl.Series(NOISE), X, False, alone) < 0.01
    assert strength(pl.Series(subjects * 1.0), subjects + NOISE, False, subjects) == 0
