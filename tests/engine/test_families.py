"""What holds for every family, and the two families that scikit-learn can check."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge

from lastlook.errors import LastlookError
from lastlook.families.boosting import BoostingSettings
from lastlook.families.family import Shape
from lastlook.families.linear import LinearSettings
from lastlook.families.network import NetworkSettings
from lastlook.families.registry import FAMILIES, family_of
from lastlook.protocol.metrics import score
from lastlook_worker.engine import FitTask, advance, dump_state, kept_weights, predict
from tests.engine.support import finish, make_rows, through_checkpoint

NETWORK = NetworkSettings(hidden=[16], activation="silu", learning_rate=0.05, patience=3)
LINEAR = LinearSettings()
BOOSTING = BoostingSettings(learning_rate=0.5, min_leaf_rows=5, patience=3)
families = pytest.mark.parametrize("settings", [NETWORK, LINEAR, BOOSTING], ids=lambda each: each.model)
tasks = pytest.mark.parametrize("classes", [0, 2, 4])


def trained(settings, rows, **options):
    return finish([FitTask(settings, 0, rows, **options)], carry=through_checkpoint)[0]


def losses(settings, weights, rows):
    """Training and validation loss, by way of predictions."""
    for x, y in ((rows.x_train, rows.y_train), (rows.x_val, rows.y_val)):
        prediction = predict(settings, weights, x)
        if rows.classes:
            yield score("log_loss", y, prediction)
        else:
            yield score("rmse", y, prediction) ** 2 / rows.y_train.var()


@families
@tasks
def test_restored_weights_reproduce_the_kept_epochs_losses(settings, classes):
    rows = make_rows(classes)
    curve, weights, last, _ = trained(settings, rows)
    ending, stale = ("solved", 0) if settings is LINEAR else ("patience", 3)
    assert (last.ending, last.stale, len(curve)) == (ending, stale, last.best_epoch + stale)
    assert list(losses(settings, weights, rows)) == pytest.approx(curve[last.best_epoch - 1, :2], rel=1e-5)


@pytest.mark.parametrize("settings", [NETWORK, BOOSTING], ids=lambda each: each.model)
def test_the_kept_model_is_ready_at_any_pause(settings):
    fit, curve = FitTask(settings, 0, make_rows(3)), []
    while not (progress := advance([fit], 0)[0]).ending:
        fit.state = progress.state
        curve.extend(progress.curve)
        assert (
            len(dump_state(fit.state))
            < family_of(settings).checkpoint_bytes(settings, Shape(70, 5, 3)) + 1024
        )
        if curve:
            restored = list(losses(settings, kept_weights(fit.state), fit.rows))
            assert restored == pytest.approx(curve[progress.best_epoch - 1][:2], rel=1e-5)


@pytest.mark.parametrize("settings", [NETWORK, BOOSTING], ids=lambda each: each.model)
def test_a_refit_runs_its_epochs_and_keeps_the_last(settings):
    rows = make_rows(2, val=0)
    curve, weights, last, _ = trained(settings.model_copy(update={"max_epochs": 5}), rows, fixed_epochs=30)
    assert (len(curve), last.best_epoch, last.ending) == (30, 30, "max_epochs")
    assert np.isnan(curve[:, 1]).all()
    assert next(losses(settings, weights, rows)) == pytest.approx(curve[-1, 0], rel=1e-4)


@families
def test_validation_rows_teach_nothing(settings):
    rows = make_rows(0)
    other = replace(rows, x_val=rows.x_val * 3, y_val=rows.y_val * 7)
    np.testing.assert_equal(*(trained(settings, each, fixed_epochs=3).weights for each in (rows, other)))


@families
@pytest.mark.parametrize("scale", [2.0**-700, 2.0**700])
def test_the_targets_units_do_not_matter(settings, scale):
    rows = make_rows(0)
    plain = trained(settings, rows)
    scaled = trained(settings, replace(rows, y_train=rows.y_train * scale, y_val=rows.y_val * scale))
    np.testing.assert_array_equal(plain.curve, scaled.curve)
    expected = predict(settings, plain.weights, rows.x_val) * scale
    np.testing.assert_allclose(predict(settings, scaled.weights, rows.x_val), expected)


@families
def test_a_constant_target_is_predicted(settings):
    rows = replace(make_rows(0), y_train=np.full(70, 0.1), y_val=np.full(30, 0.1))
    assert predict(settings, trained(settings, rows).weights, rows.x_val) == pytest.approx(0.1, rel=0.05)


@families
@pytest.mark.parametrize(("classes", "absent"), [(2, 0), (2, 1), (3, 0), (4, 2)])
def test_a_class_absent_from_training_is_unlikely_but_possible(settings, classes, absent):
    rows = make_rows(classes, train=150)
    rest = rows.y_train != absent
    rows = replace(rows, x_train=rows.x_train[rest], y_train=rows.y_train[rest])
    settings = settings.model_copy(update={"class_weights": "balanced"})
    result = trained(settings, rows, fixed_epochs=10)
    probabilities = predict(settings, result.weights, rows.x_val)
    assert np.isfinite(result.curve).all()
    assert probabilities.sum(axis=1) == pytest.approx(1)
    assert 0 < probabilities[:, absent].mean() < 0.05


@families
@pytest.mark.parametrize("classes", [2, 3])
def test_an_unknown_validation_class_costs_what_it_costs_in_the_score(settings, classes):
    rows = make_rows(classes)
    rows.y_val[:2] = -1
    curve, weights, last, _ = trained(settings, rows)
    assert list(losses(settings, weights, rows)) == pytest.approx(curve[last.best_epoch - 1, :2], rel=1e-5)


@families
@tasks
def test_predictions_are_finite_for_extreme_rows_and_empty_for_none(settings, classes):
    weights = trained(settings, make_rows(classes)).weights
    x = np.finfo(np.float32).max * np.array([[1, -1, 1, 0, 1], [-1] * 5], dtype=np.float32)
    assert np.isfinite(predict(settings, weights, x)).all()
    assert predict(settings, weights, x[:0]).shape == ((0, classes) if classes else (0,))


@pytest.mark.parametrize(
    ("classes", "monitor", "pick"), [(2, "roc_auc", max), (0, "mae", min), (0, "r2", max)]
)
def test_a_monitored_metric_picks_the_kept_epoch(classes, monitor, pick):
    rows, settings = make_rows(classes), NETWORK.model_copy(update={"monitor": monitor, "min_delta": 0})
    curve, weights, last, _ = trained(settings, rows)
    value = score(monitor, rows.y_val, predict(settings, weights, rows.x_val))
    assert curve[last.best_epoch - 1, 3] == pick(curve[:, 3])
    assert pick(curve[:, 3]) == pytest.approx(
        value / (rows.y_train.std() if monitor == "mae" else 1), rel=1e-5
    )


def test_an_undefined_metric_falls_back_on_the_loss():
    rows = replace(make_rows(2), y_val=np.ones(30, dtype=np.int64))
    by_metric = trained(NETWORK.model_copy(update={"monitor": "roc_auc"}), rows)
    assert by_metric.last.state.stopping == trained(NETWORK, rows).last.state.stopping


def test_reference_logistic_regression(cancer):
    rows, x_test, y_test = cancer
    result = trained(LINEAR, rows)
    assert (len(rows.y_train), len(rows.y_val), len(y_test)) == (341, 114, 114)
    assert result.curve[0, 1] == pytest.approx(0.07169, abs=1e-5)
    prediction = predict(LINEAR, result.weights, x_test)
    scores = [score(name, y_test, prediction) for name in ("log_loss", "roc_auc", "accuracy")]
    assert scores == pytest.approx([0.07893, 0.99537, 0.97368], abs=1e-5)


@tasks
@pytest.mark.parametrize("balanced", [False, True])
@pytest.mark.parametrize("family", ["linear", "boosting"])
def test_predictions_match_scikit_learn(family, classes, balanced):
    # With under 256 distinct values a column, scikit-learn's weighted bins equal unweighted ones.
    rows = make_rows(classes, train=250 if balanced else 600)
    ours = {"class_weights": "balanced" if balanced else "none"}
    theirs = {"class_weight": "balanced"} if balanced and classes else {}
    if family == "linear":
        settings = LinearSettings(C=0.3, alpha=5, **ours)
        model = LogisticRegression(C=0.3, **theirs) if classes else Ridge(5)
    else:
        settings = BoostingSettings(learning_rate=0.2, max_leaves=7, min_leaf_rows=15, l2=1, **ours)
        model = (HistGradientBoostingClassifier if classes else HistGradientBoostingRegressor)(
            learning_rate=0.2,
            max_leaf_nodes=7,
            min_samples_leaf=15,
            l2_regularization=1,
            max_iter=12,
            **theirs,
        )
    model.fit(rows.x_train.astype(np.float64), rows.y_train)
    expected = model.predict_proba(rows.x_val) if classes else model.predict(rows.x_val)
    weights = trained(settings, rows, fixed_epochs=12).weights
    np.testing.assert_allclose(predict(settings, weights, rows.x_val), expected, rtol=1e-5)


def test_ridge_without_a_penalty_copes_with_repeated_columns():
    rows, settings = make_rows(0), LinearSettings(alpha=0)
    doubled = replace(rows, x_train=np.tile(rows.x_train, 2), x_val=np.tile(rows.x_val, 2))
    np.testing.assert_allclose(trained(settings, doubled).curve, trained(settings, rows).curve)


@pytest.mark.parametrize(
    ("settings", "name", "damage"),
    [
        (NETWORK, "weight.0", lambda array: array[:, 1:]),
        (NETWORK, "bias.0", lambda array: array[:1]),
        (NETWORK, "weight.1", lambda array: array * math.nan),
        (LINEAR, "bias.0", None),
        (LINEAR, "target_scale", lambda array: np.ones(2)),
        (BOOSTING, "feature", lambda array: array + 5),
        (BOOSTING, "feature", lambda array: array - 1),
        (BOOSTING, "right", lambda array: array * 1000),
        (BOOSTING, "right", lambda array: np.minimum(array, 1)),
        (BOOSTING, "right", lambda array: array.astype(np.float64)),
        (BOOSTING, "tree_sizes", lambda array: array + 1),
        (BOOSTING, "number", lambda array: array[1:]),
        (BOOSTING, "baseline", lambda array: array[:0]),
    ],
)
def test_malformed_weights_are_refused(settings, name, damage):
    rows = make_rows(0)
    weights = trained(settings, rows).weights
    sound = weights.pop(name)
    with pytest.raises(LastlookError, match="weights cannot be used"):
        predict(settings, weights | ({name: damage(sound)} if damage else {}), rows.x_val)


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_without_a_gpu_auto_means_cpu_and_cuda_is_refused():
    fits = [FitTask(NetworkSettings(hidden=[512, 512]), 0, make_rows(2))]
    assert advance(fits, 0)[0].device == "cpu"
    with pytest.raises(LastlookError, match="no GPU"):
        advance(fits, 0, "cuda")


def test_a_search_shares_a_stack_unless_it_varies_the_shape():
    def stack_size(settings, rows, width, classes):
        return family_of(settings).stack_size(settings, Shape(rows, width, classes))

    stack_key = FAMILIES["mlp"].stack_key
    varied = NetworkSettings(
        learning_rate=1, weight_decay=0, dropout=0, patience=None, class_weights="balanced"
    )
    assert stack_key(varied) == stack_key(NetworkSettings()) != stack_key(NetworkSettings(batch_size=64))
    assert stack_size(varied, 341, 30, 2) >= 12
    assert stack_size(NetworkSettings(hidden=[256, 128], batch_size=256), 60_000, 50, 2) == 1
    assert stack_size(BOOSTING, 341, 30, 2) == stack_size(LINEAR, 341, 30, 2) == 1
