import json

import numpy as np
import pytest
from sklearn import metrics as reference
from sklearn.calibration import calibration_curve

from lastlook.protocol.evaluation.diagnostics import diagnose, thin
from lastlook.protocol.measures import decide
from lastlook.protocol.metrics import score


def classified(rows, classes):
    rng = np.random.default_rng(0)
    p = rng.dirichlet([0.5] * classes, rows)
    return (p.cumsum(axis=1) < rng.random((rows, 1))).sum(axis=1), p


def strict_json(diagnostics):
    return json.dumps(diagnostics.model_dump(), allow_nan=False)


def test_curves_match_scikit_learn():
    y, p = classified(200, 2)
    p = p.round(2).clip(0.001, 0.999) * 0.999
    found = diagnose("classification", y, p, 2, threshold=0.3)
    (roc,), (precision_recall,) = found.roc, found.precision_recall
    false_rate, true_rate, _ = reference.roc_curve(y, p[:, 1], drop_intermediate=False)
    precision, recall, _ = reference.precision_recall_curve(y, p[:, 1])
    observed, predicted = calibration_curve(y, p[:, 1], n_bins=10)
    np.testing.assert_allclose([roc.x, roc.y], [false_rate, true_rate])
    np.testing.assert_allclose([precision_recall.x, precision_recall.y], [recall[::-1], precision[::-1]])
    np.testing.assert_allclose(
        [found.calibration.predicted, found.calibration.observed], [predicted, observed]
    )
    assert roc.area == pytest.approx(score("roc_auc", y, p))
    assert precision_recall.area == pytest.approx(reference.average_precision_score(y, p[:, 1]))
    assert found.confusion.counts == reference.confusion_matrix(y, decide(p, 0.3)).tolist()


@pytest.mark.parametrize("unseen", [0, 5])
def test_the_threshold_table_agrees_with_the_metrics(unseen):
    y, p = classified(200, 2)
    y[:unseen] = -1
    table = diagnose("classification", y, p, 2, threshold=0.333).thresholds
    for threshold in (0.07, 0.333, 0.5):
        row = {name: column[table.threshold.index(threshold)] for name, column in table}
        called = decide(p, threshold) == 1
        expected = reference.precision_recall_fscore_support(y == 1, called, average="binary")[:3]
        assert (row["precision"], row["recall"], row["f1"]) == pytest.approx(expected)
        for name in ("accuracy", "balanced_accuracy"):
            assert row[name] == pytest.approx(score(name, y, p, threshold))


def test_unseen_classes_get_their_own_row_in_the_confusion_matrix():
    confusion = diagnose("classification", np.array([0, 1, -1]), np.eye(2)[[0, 1, 1]], 2).confusion
    assert confusion.classes == [0, 1, -1]
    assert confusion.counts == [[1, 0, 0], [0, 1, 0], [0, 1, 0]]


@pytest.mark.parametrize(("rows", "classes"), [(100_000, 2), (10_000, 200)])
def test_large_tables_give_small_charts_that_count_every_row(rows, classes):
    found = diagnose("classification", *classified(rows, classes), classes)
    assert len(strict_json(found)) < 300_000
    assert np.sum(found.confusion.counts) == sum(found.calibration.rows) == rows
    for roc in found.roc:
        assert (roc.x[0], roc.y[0], roc.x[-1], roc.y[-1]) == (0, 0, 1, 1)
        assert np.trapezoid(roc.y, roc.x) == pytest.approx(roc.area, abs=0.002)


def test_a_thinned_scatter_keeps_the_worst_rows():
    y, p = np.random.default_rng(0).normal(size=(2, 50_000))
    p[0] = np.nan
    found = diagnose("regression", y, p, 0).residuals
    assert len(found.actual) <= 2000
    assert {np.nanargmin(y - p), np.nanargmax(y - p), y.argmax()} <= set(found.positions)
    assert found.residual == (y - p)[found.positions].tolist()
    assert sum(found.histogram_counts) == 49_999


@pytest.mark.parametrize(
    ("task", "y", "prediction", "classes"),
    [
        ("classification", [0], [[1.0, 0.0]], 2),
        ("classification", [-1, -1], [[0.2, 0.3, 0.5]] * 2, 3),
        ("classification", [0, 1], [[np.nan, np.nan]] * 2, 2),
        ("regression", [3.0, 3.0], [3.0, 3.0], 0),
        ("regression", [1e308, -1e308, 1e308], [0.0, 0.0, -1e308], 0),
    ],
)
def test_degenerate_rows_give_finite_diagnostics(task, y, prediction, classes):
    assert json.loads(strict_json(diagnose(task, np.array(y), np.array(prediction), classes)))["rows"] <= len(
        y
    )


def test_thinning_keeps_the_ends_the_extremes_and_the_chosen():
    values = np.random.default_rng(0).normal(size=10_001)
    values[5000:6000] = np.nan
    values[7000] = np.inf
    values[7001] = 50
    kept = thin(values, 200, keep=[1234, 99_999])
    assert {0, 1234, 7001, 10_000, np.nanargmin(values)} <= set(kept)
    assert 150 < len(kept) <= 201
    assert (np.diff(kept) > 0).all()
    assert kept[-1] == 10_000


def test_a_short_series_is_not_thinned():
    assert thin(np.ones(5), 200).tolist() == [0, 1, 2, 3, 4]
    assert thin(np.zeros(0), 200).tolist() == []
