import numpy as np
import pytest

from lastlook.protocol.blending import choose_weights, cross_fitted, parts_of
from lastlook.protocol.metrics import score


@pytest.mark.parametrize("metric", ["rmse", "mae", "r2"])
def test_weights_follow_the_inverse_variance_of_independent_errors(metric):
    random = np.random.default_rng(0)
    y = random.normal(size=20_000)
    predictions = y + random.normal(size=(3, len(y))) * [[1], [np.sqrt(3)], [30]]
    assert choose_weights(metric, y, predictions).tolist() == [0.75, 0.25, 0]


def test_where_accuracy_ties_the_loss_decides():
    y = np.array([0, 1] * 10)
    timid, sure = (np.where(np.eye(2)[y], right, 1 - right) for right in (0.6, 0.9))
    assert choose_weights("accuracy", y, np.stack([timid, sure])).tolist() == [0, 1]


def test_a_row_s_own_part_has_no_say_in_its_weights():
    random = np.random.default_rng(0)
    y, predictions, parts = random.normal(size=100), random.normal(size=(60, 100)), np.arange(100) % 5
    honest = cross_fitted("rmse", y, predictions, parts)
    other = cross_fitted("rmse", np.where(parts == 2, 50, y), predictions, parts)
    assert np.array_equal(honest[parts == 2], other[parts == 2]) and not np.array_equal(honest, other)
    # Sixty noise columns seem to explain noise, unless the weights are kept from the rows.
    assert score("r2", y, honest) < 0 < score("r2", y, choose_weights("rmse", y, predictions) @ predictions)


def test_parts_keep_repeated_rows_and_units_together():
    folds = [np.array(rows) for rows in ([0, 1], [2, 3], [0, 2], [1, 3])]
    assert parts_of(folds, np.arange(4), False).tolist() == [0, 0, 1, 1, 0, 1, 0, 1]
    units = np.arange(20) // 2
    assert parts_of([np.arange(20)], units, False).tolist() == (units % 5).tolist()
    assert parts_of([np.arange(20)], units, True).tolist() == (units // 2).tolist()
