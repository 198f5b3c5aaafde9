import numpy as np
import pytest

from lastlook.protocol.comparison import Contender, advise, lead_is_noise, verdict
from lastlook.protocol.intervals import Estimate, difference


@pytest.mark.parametrize(
    ("low", "high", "for_a_loss", "for_accuracy"),
    [
        (-0.2, -0.1, "ahead", "behind"),
        (0.1, 0.2, "behind", "ahead"),
        (-0.1, 0.2, "tie", "tie"),
        (0, 0, "tie", "tie"),
        (None, None, "tie", "tie"),
    ],
)
def test_the_verdict_follows_the_metrics_direction(low, high, for_a_loss, for_accuracy):
    found = Estimate(value=high or 0, low=low, high=high)
    assert (verdict("log_loss", found), verdict("accuracy", found)) == (for_a_loss, for_accuracy)


def test_no_difference_is_a_tie():
    assert verdict("rmse", None) == "tie"


def test_more_tries_need_a_larger_lead():
    slim, wide = Estimate(value=-1.1, low=-2.1, high=-0.1), Estimate(value=-3, low=-4, high=-2)
    assert not lead_is_noise("rmse", slim, 1)
    assert lead_is_noise("rmse", slim, 50)
    assert not lead_is_noise("rmse", wide, 50)
    assert lead_is_noise("r2", wide, 1)


def test_the_best_of_many_equal_runs_often_looks_ahead_but_is_called_noise():
    rng = np.random.default_rng(0)
    ahead = believed = 0
    for _ in range(100):
        y = rng.normal(size=114)
        baseline, *runs = rng.normal(0, 0.5, (51, 114))
        best = min(runs, key=lambda run: np.square(y - run).sum())
        lead = difference("rmse", y, [best], [baseline])
        ahead += verdict("rmse", lead) == "ahead"
        believed += not lead_is_noise("rmse", lead, len(runs))
    assert ahead > 15
    assert believed <= 5


@pytest.mark.parametrize(
    ("metric", "complex", "simple", "standing", "floor", "choice", "learned"),
    [
        ("rmse", 1.0, 1.48, "tie", 2.0, 0, True),
        ("rmse", 1.0, 1.004, "tie", 2.0, 1, True),
        ("rmse", 1.0, 1.004, "ahead", 2.0, 0, True),
        ("rmse", 1.1, 1.0, "tie", 2.0, 1, True),
        ("rmse", 1.0, 1.004, "tie", 1.002, 0, True),
        ("rmse", 1.0, 1.004, "tie", 0.9, 0, False),
        ("roc_auc", 0.99, 0.988, "tie", 0.5, 0, True),
        ("r2", 0.1, 0.098, "tie", -0.01, 1, True),
        ("accuracy", 1.0, 1.0, "tie", None, 1, True),
    ],
)
def test_the_simpler_model_is_advised_only_where_it_costs_next_to_nothing(
    metric, complex, simple, standing, floor, choice, learned
):
    advice = advise(metric, (Contender("A", complex, 3), Contender("B", simple, 1)), standing, floor)
    assert advice[:2] == (choice, learned)


@pytest.mark.parametrize(
    ("simple", "seed_error", "choice"), [(1.02, 0.015, 1), (1.02, 0.005, 0), (1.1, 0.2, 0)]
)
def test_a_slight_lead_that_seeds_explain_is_small_too(simple, seed_error, choice):
    pair = Contender("A", 1.0, 3, seed_error), Contender("B", simple, 1)
    assert advise("rmse", pair, "tie", None).choice == choice


@pytest.mark.parametrize(
    ("second", "reason"),
    [
        (Contender("B", 1.0, 3), "Either will do: they score the same."),
        (Contender("B", 1.2, 3), "Prefer “A” for its score: a tie is no evidence for the other."),
        (Contender("B", 1.2, 1), "Prefer “A” for its score: a tie is no evidence for the other."),
        (Contender("B", 1.002, 1), "Prefer the simpler “B”: the lead is too small to matter."),
        (Contender("B", 0.9, 1), "Prefer “B”: it is simpler, and scores no worse."),
    ],
)
def test_the_reason_given_in_a_tie_is_true(second, reason):
    assert advise("rmse", (Contender("A", 1.0, 3), second), "tie", 2.0).reason == reason
