import math

import numpy as np
import pytest
from sklearn import metrics as reference

from lastlook.protocol.measures import PROBABILITY_FLOOR, constant_prediction, decide
from lastlook.protocol.metrics import score, scores


@pytest.mark.parametrize("classes", [2, 5])
def test_class_metrics_match_scikit_learn_with_tied_probabilities(classes):
    rng = np.random.default_rng(0)
    y = rng.choice(classes, 300, p=rng.dirichlet([3] * classes))
    weights = rng.integers(1, 4, (300, classes)) + np.eye(classes)[y]
    p = weights / weights.sum(axis=1, keepdims=True)
    called, one_hot = p.argmax(axis=1), np.eye(classes)[y]
    of_two = classes == 2 and {
        "sensitivity": reference.recall_score(y, called),
        "specificity": reference.recall_score(y, called, pos_label=0),
        "precision": reference.precision_score(y, called),
        "f1": reference.f1_score(y, called),
        "pr_auc": reference.average_precision_score(y, p[:, 1]),
    }
    assert scores("classification", y, p) == pytest.approx(
        {
            "brier": reference.brier_score_loss(y, p),
            "pr_auc": reference.average_precision_score(one_hot, p),
            **(of_two or {}),
            "log_loss": reference.log_loss(y, p),
            "accuracy": reference.accuracy_score(y, p.argmax(axis=1)),
            "balanced_accuracy": reference.balanced_accuracy_score(y, p.argmax(axis=1)),
            "roc_auc": reference.roc_auc_score(y, p[:, 1] if classes == 2 else p, multi_class="ovr"),
        }
    )


@pytest.mark.parametrize("scale", [1, 1e200, 1e-200, 1e306])
def test_regression_metrics_match_scikit_learn_at_any_scale(scale):
    y, error = np.random.default_rng(0).normal(5, 1, (2, 300))
    p = y + error - 5
    found = scores("regression", y * scale, p * scale)
    assert found["rmse"] / scale == pytest.approx(reference.root_mean_squared_error(y, p))
    assert found["mae"] / scale == pytest.approx(reference.mean_absolute_error(y, p))
    assert found["r2"] == pytest.approx(reference.r2_score(y, p))


def test_a_class_unseen_in_training_is_always_wrong():
    y, p = np.array([0, 1, -1]), np.array([[1.0, 0], [0, 1], [0, 1]])
    found = scores("classification", y, p)
    assert found["accuracy"] == found["balanced_accuracy"] == pytest.approx(2 / 3)
    assert found["log_loss"] == pytest.approx(-math.log(PROBABILITY_FLOOR) / 3)


def test_roc_auc_averages_over_the_classes_present():
    y, p = np.array([0, 0, 2]), np.array([[0.6, 0.1, 0.3], [0.2, 0.5, 0.3], [0.4, 0.1, 0.5]])
    assert score("roc_auc", y, p) == pytest.approx((0.5 + 1) / 2)


def test_undefined_metrics_are_left_out():
    assert "roc_auc" not in scores("classification", np.ones(3, int), np.full((3, 2), 0.5))
    assert set(scores("regression", np.full(7, 0.1), np.arange(7.0))) == {"rmse", "mae", "rmsle"}
    assert scores("classification", np.arange(2), np.full((2, 2), np.nan)) == {}
    assert scores("regression", np.zeros(0), np.zeros(0)) == {}
    assert math.isnan(score("r2", np.arange(2.0), np.full(2, 1e200)))


def test_the_threshold_applies_to_two_classes_only():
    two = np.array([[0.7, 0.3], [0.5, 0.5], [0.1, 0.9]])
    assert decide(two).tolist() == two.argmax(axis=1).tolist()
    assert decide(two, 0.2).tolist() == [1, 1, 1]
    assert score("accuracy", np.ones(3, int), two, 0.2) == 1
    assert decide(np.array([[0.6, 0.3, 0.1]]), 0.2).tolist() == [0]


def test_the_constant_prediction_is_the_class_shares_or_the_mean():
    assert constant_prediction(np.array([0, 0, 0, 1]), 3, 2).tolist() == [[0.75, 0.25, 0]] * 2
    assert constant_prediction(np.array([1.0, 2.0]), 0, 3).tolist() == [1.5] * 3
