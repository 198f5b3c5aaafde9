import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

from lastlook.protocol.intervals import difference, estimates, resampling_units
from lastlook.protocol.metrics import METRICS, influence, score, scores
from testbed.coverage import CASES, Case, coverage, draw, false_verdicts, truths


def sample(task, rows=114, noises=(1.0,), **options):
    y, model, rivals, _ = draw(Case("", task, **options), np.random.default_rng(0), rows, list(noises))
    shift = 12 * (task == "regression")  # RMSLE needs positive values.
    return y + shift, model + shift, [rival + shift for rival in rivals]


def covered(case, rows, repetitions, true):
    return [share for (kind, _), share in coverage(case, rows, repetitions, true).items() if kind != "open"]


def width(estimate):
    return estimate.high - estimate.low


SIMULATED = {"log loss 0.087", "heavy tails, t(5)", "8 groups", "in time, 0.7"}


@pytest.mark.parametrize(
    "case", [c for c in CASES if c.label in SIMULATED], ids=lambda c: f"{c.task} {c.label}"
)
def test_intervals_hold_the_truth_in_small_test_sets(case):
    assert min(covered(case, 114, 400, truths(case, 100_000))) >= 0.91


def test_intervals_are_no_wider_than_needed_in_large_test_sets():
    case = next(case for case in CASES if case.label == "normal errors")
    assert 0.935 < np.mean(covered(case, 1000, 600, truths(case))) < 0.965


def test_a_lognormal_target_is_covered_and_gets_few_false_verdicts():
    case = next(case for case in CASES if case.lognormal == 1.5)
    assert min(covered(case, 114, 500, truths(case))) >= 0.9
    assert false_verdicts(case, 114, 500, "rmse") <= 0.06


def test_a_tail_that_only_development_rows_show_opens_the_bad_end():
    y, model, rivals = sample("regression")
    known = {"rmse": 100.0, "r2": 100.0}
    found = estimates("regression", y, model, known=known)
    assert (found["rmse"].high, found["r2"].low) == (None, None)
    assert found["rmse"].low < found["rmse"].value
    assert found["mae"] == estimates("regression", y, model)["mae"]
    assert difference("rmse", y, [model], rivals, known=(known, {})).high is None


def test_scores_by_fold_differ_as_their_means_do():
    y, model, rivals = sample("regression")
    folds = [slice(0, 20), slice(20, None)]
    first, second = (np.mean([score("r2", y[f], each[f]) for f in folds]) for each in (model, rivals[0]))
    assert difference("r2", y, [model], rivals, folds=folds).value == pytest.approx(first - second)


def test_accuracy_is_covered_exactly_at_every_true_value():
    rows, true = 114, np.linspace(0.001, 0.999, 500)
    covered = np.zeros_like(true)
    for right in range(rows + 1):
        y = (np.arange(rows) < right).astype(int)
        found = estimates("classification", y, np.tile([0.1, 0.9], (rows, 1)))["accuracy"]
        covered += binom.pmf(right, rows, true) * ((found.low <= true) & (true <= found.high))
    assert covered.min() >= 0.92
    assert covered.mean() < 0.97


def test_a_flawless_test_set_still_leaves_doubt():
    y = np.arange(114) % 2
    found = estimates("classification", y, np.eye(2)[y])
    for name in ("accuracy", "balanced_accuracy", "roc_auc"):
        assert 0.9 < found[name].low < 0.98
        assert found[name].value == found[name].high == 1
    assert found["log_loss"].high > 0.05


@pytest.mark.parametrize("name", METRICS)
def test_a_rows_pull_is_what_repeating_it_does_to_the_score(name):
    shares = (0.5, 0.3, 0.2) if METRICS[name].selectable else (0.6, 0.4)
    y, model, _ = sample(METRICS[name].task, 3000, separation=1, shares=shares)
    value = score(name, y, model)
    pulls = influence(name, y, model, 0.5, value).rows
    for row in range(10):
        repeated = np.r_[:3000, row]
        change = score(name, y[repeated], model[repeated]) - value
        assert change == pytest.approx(pulls[row], abs=0.01 * pulls.std())


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_copies_of_rows_in_one_unit_add_no_certainty(task):
    y, model, _ = sample(task, 400, separation=1)
    copies = np.repeat(np.arange(400), 9)
    grouped = estimates(task, y[copies], model[copies], 7 * copies - 50)
    for name, alone in estimates(task, y, model).items():
        assert 0.99 < width(grouped[name]) / width(alone) < 1.25


def test_a_single_group_gives_a_value_without_an_interval():
    y, model, rivals = sample("regression")
    units = np.zeros(len(y), int)
    for found in (
        estimates("regression", y, model, units)["mae"],
        difference("mae", y, [model], rivals, units),
    ):
        assert (found.low, found.high) == (None, None)


def test_a_side_scores_the_mean_of_its_seeds_scores():
    y, model, rivals = sample("regression", noises=[1, 2, 3])
    expected = np.mean([score("rmse", y, rival) for rival in rivals]) - score("rmse", y, model)
    assert difference("rmse", y, rivals, [model]).value == pytest.approx(expected)


def test_seeds_that_disagree_widen_a_difference():
    y, model, rivals = sample("regression", 5000, noises=[1, 1, 1, 0.3, 1, 1.4])
    assert width(difference("rmse", y, rivals[3:], [model])) > 3 * width(
        difference("rmse", y, rivals[:3], [model])
    )


@pytest.mark.parametrize("name", METRICS)
def test_swapping_the_sides_mirrors_a_difference(name):
    y, model, rivals = sample(METRICS[name].task, noises=[1, 2])
    there, back = difference(name, y, [model], rivals), difference(name, y, rivals, [model])
    assert (there.low, there.value, there.high) == pytest.approx((-back.high, -back.value, -back.low))


def test_each_side_has_its_own_threshold():
    y, model, _ = sample("classification")
    found = difference("accuracy", y, [model], [model], thresholds=(0.5, 1.0))
    assert found.value == pytest.approx(score("accuracy", y, model) - np.mean(y == 0))


def test_an_undefined_score_gives_no_difference():
    y, model, rivals = sample("classification")
    assert difference("roc_auc", np.zeros_like(y), [model], rivals) is None
    assert difference("log_loss", y, [model], [*rivals, model * np.nan]) is None
    assert difference("log_loss", y, [model], []) is None


@pytest.mark.parametrize("scale", [1e200, 1e-200])
def test_intervals_scale_with_the_target(scale):
    y, model, _ = sample("regression")
    scaled = estimates("regression", y * scale, model * scale)
    for name, plain in estimates("regression", y, model).items():
        if name != "rmsle":
            assert scaled[name].high / (1 if name == "r2" else scale) == pytest.approx(plain.high)


def assert_ordered(task, y, first, second):
    found = estimates(task, y, first)
    assert set(found) == set(scores(task, y, first))
    differences = [difference(name, y, [first], [first, second]) for name in found]
    for estimate in [*found.values(), *differences]:
        if estimate:
            ends = [end for end in (estimate.low, estimate.value, estimate.high) if end is not None]
            assert ends == sorted(ends)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@given(st.lists(st.tuples(*[st.floats(allow_nan=False, allow_infinity=False)] * 3), min_size=1, max_size=6))
def test_any_numbers_give_ordered_intervals(rows):
    assert_ordered("regression", *np.array(rows).T)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@given(st.lists(st.tuples(st.integers(-1, 1), st.floats(0, 1), st.floats(0, 1)), min_size=1, max_size=6))
def test_any_probabilities_give_ordered_intervals(rows):
    y, first, second = np.array(rows).T
    assert_ordered("classification", y.astype(int), np.c_[1 - first, first], np.c_[1 - second, second])


def test_groups_are_kept_and_lone_rows_are_independent():
    assert resampling_units("group", np.array([9, 4, 9])).tolist() == [1, 0, 1]
    assert resampling_units("random", np.array([9, 4, 5])) is None


@pytest.mark.parametrize("method", ["time", "ordered"])
def test_time_is_cut_into_consecutive_blocks_that_keep_equal_times_together(method):
    times = np.random.default_rng(0).integers(500, 800, 1000)
    blocks = resampling_units(method, times)
    assert (np.diff(blocks[times.argsort()]) >= 0).all()
    assert len(set(zip(times, blocks, strict=True))) == len(set(times))
    assert 6 <= len(set(blocks)) <= 30
