"""Trees on the native encoding: categories as sets, and gaps as they are."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
)

from lastlook.errors import LastlookError
from lastlook.families.boosting import BoostingSettings
from lastlook.families.forest import ForestSettings
from lastlook.protocol.metrics import score
from lastlook_worker import remote
from lastlook_worker.engine import FitTask, Rows, advance, dump_state, predict
from lastlook_worker.engine.state import changed
from tests.engine.support import assert_identical, finish, make_rows, through_checkpoint

BOOSTING = BoostingSettings(categories="native", max_leaves=7, min_leaf_rows=15, max_epochs=12, patience=None)
FOREST = ForestSettings(trees=20, feature_share=1, min_leaf_rows=5)
every_kind = pytest.mark.parametrize(
    "settings",
    [BOOSTING, FOREST, FOREST.model_copy(update={"splits": "random"})],
    ids=["boost", "rf", "extra"],
)


def native_rows(classes):
    """Odd codes and gaps raise the target. The last two columns are empty and constant."""
    random = np.random.default_rng(0)
    codes, number = random.integers(0, 12, 700).astype(float), random.normal(size=700).round(1)
    signal = 2 * (codes % 2) + 2 * (gap := random.random(700) < 0.3) + random.normal(0, 0.3, 700)
    number[gap], codes[:20] = np.nan, np.nan
    x = np.column_stack([codes, number, np.full(700, np.nan), np.zeros(700)]).astype(np.float32)
    y = np.digitize(signal, [1, 3][: classes - 1]) if classes else signal
    return Rows(x[:500], y[:500], x[500:], y[500:], classes, code_counts={0: 12, 3: 1})


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_native_boosting_matches_scikit_learn(classes):
    rows = native_rows(classes)
    model = (HistGradientBoostingClassifier if classes else HistGradientBoostingRegressor)(
        max_leaf_nodes=7, min_samples_leaf=15, max_iter=12, categorical_features=[0]
    )
    model.fit(rows.x_train[:, :2].astype(float), rows.y_train)
    x = np.vstack([rows.x_val, rows.x_train[:20]])
    expected = (model.predict_proba if classes else model.predict)(x[:, :2].astype(float))
    [ended] = finish([FitTask(BOOSTING, 0, rows, fixed_epochs=12)])
    np.testing.assert_allclose(predict(BOOSTING, ended.weights, x), expected, rtol=1e-4)


@every_kind
@pytest.mark.parametrize("classes", [0, 3])
def test_sets_of_codes_and_gaps_are_learned_however_the_fit_is_sliced(settings, classes):
    rows = native_rows(classes)
    [whole], [sliced] = (
        finish([FitTask(settings, 0, rows)], seconds, through_checkpoint) for seconds in (60, 0)
    )
    assert sliced.slices > 1
    assert_identical(whole, sliced)
    prediction = predict(settings, whole.weights, rows.x_val)
    assert score("accuracy" if classes else "r2", rows.y_val, prediction) > 0.85


def test_one_split_of_a_forest_parts_any_two_sets_of_codes():
    rows, stumps = native_rows(0), ForestSettings(trees=3, feature_share=1, min_leaf_rows=120)
    weights = finish([FitTask(stumps, 0, rows)])[0].weights
    predicted = predict(stumps, weights, np.float32([[code, 0, 0, 0] for code in range(12)]))
    assert weights["tree_sizes"].max() == 3 and predicted[1::2].min() > predicted[::2].max() + 1.5


def test_a_forest_is_scikit_learn_s_with_one_vote_for_the_class_shares():
    rows, settings = make_rows(3, train=200), ForestSettings(trees=10, min_leaf_rows=2)
    seed = np.random.default_rng([0, 0]).integers(2**32)
    model = RandomForestClassifier(10, min_samples_leaf=2, max_features=0.3, random_state=seed)
    votes = 10 * model.fit(rows.x_train, rows.y_train, np.ones(200)).predict_proba(rows.x_val)
    predicted = predict(settings, finish([FitTask(settings, 0, rows)])[0].weights, rows.x_val)
    np.testing.assert_allclose(predicted, (votes + rows.class_counts / 200) / 11, rtol=1e-5)


@pytest.mark.parametrize("name", ["leaves", "code_sets", "by_codes", "gap_left", "prior"])
def test_a_forest_with_a_short_array_is_refused(name):
    rows = native_rows(3)
    weights = finish([FitTask(FOREST, 0, rows)])[0].weights
    with pytest.raises(LastlookError, match="weights cannot be used"):
        predict(FOREST, weights | {name: weights[name][1:]}, rows.x_val)


def test_a_slice_on_a_cluster_carries_only_the_new_trees_and_changes_nothing():
    task = FitTask(BoostingSettings(max_epochs=12, patience=None), 0, make_rows(3, train=5000))
    state, sent, sizes = None, None, []
    while state is None or state.stopping.ending is None:
        asked = pickle.dumps([(replace(task, rows=None, state=sent), 0)])
        answer = remote.advance(asked, 0, "cpu", task.rows)
        [(sent, step)] = pickle.loads(answer)
        state = changed(state, step.state)
        sizes.append(len(asked) + len(answer))
    assert dump_state(state) == dump_state(advance([task], 600)[0].state)
    assert max(sizes) < len(dump_state(state)) / 3
    assert remote.advance(asked, 0, "cpu", task.rows) is None
