import itertools
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import StandardScaler

from lastlook.protocol.preprocessing import Encoding, Preprocessing
from lastlook.protocol.preprocessing.categories import MAX_LEVELS
from lastlook.protocol.preprocessing.numbers import MAX_RAMPS
from lastlook.protocol.preprocessing.words import MAX_WORDS

# These names are special to polars.
ODD_SCHEMA = {"": pl.Float64, "*": pl.String, "^a.*$": pl.Datetime("us"), "bit": pl.Boolean}
odd_rows = st.tuples(
    st.none() | st.floats(),
    st.none() | st.sampled_from(["a", "b", "", "null"]),
    st.none() | st.datetimes(),
    st.booleans(),
)
odd_frames = st.lists(odd_rows, min_size=1, max_size=12).map(
    lambda rows: pl.DataFrame(rows, schema=ODD_SCHEMA, orient="row")
)


def encode(training, other=None, bins=0):
    frames = [pl.DataFrame({"x": values}) for values in (training, training if other is None else other)]
    return Preprocessing.fit(frames[0], Encoding(bins)).transform(frames[1])


# Another test's socket may be collected meanwhile. The upper mark prevails.
@pytest.mark.filterwarnings("ignore:unclosed <socket:ResourceWarning")
@pytest.mark.filterwarnings("error")
@given(odd_frames, odd_frames, st.sampled_from([0, 1, 4]))
def test_any_values_give_a_finite_matrix_that_survives_json(training, other, bins):
    fitted = Preprocessing.fit(training, Encoding(bins))
    restored = Preprocessing.model_validate_json(fitted.model_dump_json())
    matrix = restored.transform(other)
    assert restored == fitted
    assert matrix.shape == (other.height, fitted.width)
    assert matrix.dtype == np.float32 and matrix.flags.c_contiguous
    assert np.abs(matrix).max() < 1e4
    assert fitted.transform(other.clear()).shape == (0, fitted.width)


def test_ordinary_numbers_are_imputed_and_standardised_from_training_rows():
    values = np.random.default_rng(0).lognormal(size=(400, 3))
    values[::7, 1] = np.nan
    frame = pl.DataFrame(values, schema=["a", "b", "c"]).fill_nan(None)
    fitted = Preprocessing.fit(frame[:300])
    filled = SimpleImputer(strategy="median").fit(values[:300]).transform(values)
    matrix = fitted.transform(frame)
    assert fitted.spans() == {"a": slice(0, 1), "b": slice(1, 3), "c": slice(3, 4)}
    assert matrix[:, [0, 1, 3]] == pytest.approx(
        StandardScaler().fit(filled[:300]).transform(filled), abs=1e-5
    )
    assert (matrix[:, 2] == np.isnan(values[:, 1])).all()


@pytest.mark.parametrize("scale", [1e-300, 1e-20, 1e20, 1e290])
def test_the_scale_of_a_column_does_not_matter(scale):
    values = np.random.default_rng(0).normal(size=50)
    assert encode(values * scale, bins=4) == pytest.approx(encode(values, bins=4), abs=1e-5)


@pytest.mark.parametrize("wild", [1e9, 1e300, np.inf])
def test_one_wild_training_value_does_not_flatten_the_rest(wild):
    values = np.random.default_rng(0).normal(size=50)
    matrix = encode(np.append(values, wild))
    assert matrix[:-1] == pytest.approx(encode(values), abs=0.01)
    assert matrix[:-1].max() < matrix[-1] < 20


HEAVY_TAILS = {
    "two groups": lambda r, n: np.where(r.random(n) < 0.03, r.uniform(500, 5000, n), r.uniform(1, 10, n)),
    "far groups": lambda r, n: np.where(r.random(n) < 0.03, r.uniform(1e8, 1e9, n), r.uniform(1, 10, n)),
    "amounts": lambda r, n: r.lognormal(0, 2.5, n),
    "losses": lambda r, n: -r.pareto(1, n),
    "sparse counts": lambda r, n: r.zipf(2, n) * (r.random(n) < 0.2) * 1.0,
}


@pytest.mark.parametrize("draw", HEAVY_TAILS.values(), ids=HEAVY_TAILS)
def test_a_heavy_tail_is_only_standardised_even_beyond_the_training_range(draw):
    for seed in range(20):
        values = draw(np.random.default_rng(seed), 1600)
        expected = StandardScaler().fit(values[:1200, None]).transform(values[:, None])
        np.testing.assert_allclose(encode(values[:1200], values), expected, rtol=1e-6, atol=1e-9)


def test_a_heavy_tail_keeps_its_order():
    values = np.unique(np.random.default_rng(0).lognormal(0, 2.5, 2000).round(2))
    assert (np.diff(encode(values)[:, 0]) > 0).all()


def test_a_few_typos_and_a_repeated_sentinel_are_all_wild():
    values = np.random.default_rng(0).normal(size=200)
    matrix = encode(np.append(values, [-1e12, 1e300, *[9.9e36] * 5]))
    assert matrix[:200] == pytest.approx(encode(values), abs=1e-5)
    assert np.abs(matrix).max() < 20


def test_ramps_run_between_the_training_quantiles_and_follow_the_indicator():
    matrix = encode([0.0, 1.0, 2.0, 4.0, 10.0, None], [-5.0, 0.5, 7.0, 25.0, None], bins=4)
    shares = [[0, 0, 0, 0], [0.5, 0, 0, 0], [1, 1, 1, 0.5], [1, 1, 1, 1], [1, 1, 0, 0]]
    assert matrix[:, 1].tolist() == [0, 0, 0, 0, 1]
    assert matrix[:, 2:] + 0.5 == pytest.approx(np.array(shares), abs=1e-3)


@pytest.mark.parametrize("values", [[0, 1] * 9, [True, False] * 9, [3.0] * 9, [0.3, 0.1 + 0.2, 5.0] * 6])
def test_a_column_with_two_values_gets_no_ramps(values):
    assert encode(values, bins=8).shape[1] == 1


@pytest.mark.parametrize(("columns", "each"), [(10, 16), (100, MAX_RAMPS // 100), (MAX_RAMPS, 0)])
def test_wide_tables_get_fewer_ramps(columns, each):
    frame = pl.DataFrame(np.random.default_rng(0).normal(size=(40, columns)), orient="row")
    assert Preprocessing.fit(frame, Encoding(bins=16)).width == columns * (1 + each)


def test_a_column_constant_in_training_stays_silent():
    assert not encode([0.1] * 7, [0.1, 5.0, 1e300, None]).any()


def test_categories_are_one_hot_and_unseen_ones_are_zero():
    matrix = encode(["b", "a", None], ["a", "b", None, "new"])
    assert matrix.tolist() == [[1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 0, 0]]


@pytest.mark.parametrize(
    ("levels", "given", "meant"),
    [
        (["False", "True"], ["true", "TRUE", "false", "1", "0.0", "2", None], [1, 1, 0, 1, 0, None, None]),
        (["2", "2.5", "red"], ["2.0", "2,50", "+2", "2,000", "RED"], [0, 1, 0, None, None]),
        (["007", "1.0"], ["7", "1"], [0, 1]),
        (["1.1", "1.10", "2"], ["1.1", "1.10", "1.100", "2.0"], [0, 1, None, 2]),
        (["9007199254740992"], ["9007199254740993"], [None]),
    ],
)
def test_a_boolean_or_number_finds_its_level_however_it_is_spelled(levels, given, meant):
    assert [row.argmax() if row.any() else None for row in encode(levels, given)] == meant


def test_a_rare_training_label_stays_apart_from_a_level_of_the_same_value():
    training = [str(i) for i in range(MAX_LEVELS)] * 2 + ["2.0"]
    assert encode(training, ["2", "2.0", "2.00"])[:, -1].tolist() == [0, 1, 0]


def test_many_levels_are_bounded_and_the_rare_share_a_column():
    matrix = encode([str(i) for i in range(500)] * 2 + ["499"], ["499", "498", "new"])
    assert matrix.shape[1] == MAX_LEVELS + 1
    assert matrix[:, -1].tolist() == [0, 1, 1]
    assert (matrix.sum(axis=1) == 1).all()


def test_a_linear_model_can_read_trend_and_weekend_from_a_date():
    days = [datetime(2020, 1, 1) + timedelta(days=i) for i in range(100)]
    truth = np.array([i / 10 + 5 * (day.weekday() >= 5) for i, day in enumerate(days)])
    matrix = np.column_stack([encode(days[:60], days), np.ones(100)])
    assert matrix @ np.linalg.lstsq(matrix[:60], truth[:60])[0] == pytest.approx(truth, abs=1e-3)


def test_fingerprint_bits_stay_zero_or_one():
    assert encode([True] + [False] * 99, [True, False]).tolist() == [[1], [0]]


def test_robust_scaling_tames_a_heavy_tail_and_leaves_other_columns_alone():
    random = np.random.default_rng(0)
    normal = random.normal(size=1000)
    frame = pl.DataFrame({"normal": normal, "heavy": np.exp(3 * normal), "sparse": np.maximum(normal - 2, 0)})
    plain, robust = (
        Preprocessing.fit(frame, Encoding(robust=flag)).transform(frame) for flag in (False, True)
    )
    assert np.array_equal(plain[:, 0], robust[:, 0])
    assert np.abs(robust[:, 1:]).max() <= 3 < plain[:, 1:].max(axis=0).min()
    middle = [np.ptp(np.quantile(x[:, 1], [0.25, 0.75])) for x in (plain, robust)]
    assert middle[0] < 0.05 and middle[1] > 1


def test_the_native_encoding_has_a_column_each_with_nan_for_gaps_and_unseen_labels():
    train = pl.DataFrame({"x": [1.0, None, 3.0], "c": ["b", "a", None]})
    fitted = Preprocessing.fit(train, Encoding(native=True))
    x = fitted.transform(pl.DataFrame({"x": [None, 2.0, 2.0], "c": ["b", "new", None]}))
    np.testing.assert_array_equal(x, [[np.nan, 1], [0, np.nan], [0, np.nan]])
    assert fitted.code_counts() == {1: 2}


def test_words_are_those_that_several_training_rows_have():
    train = pl.DataFrame({"^t$": ["Win £100 now!", "win £250, NOW", "see you 明天", "明天 once", None]})
    fitted = Preprocessing.fit(train, texts=["^t$"])
    assert fitted.columns[0].words == ["000", "now", "win", "£", "天", "明"]
    x = fitted.transform(pl.DataFrame({"^t$": ["WIN win 999 prizes", None, ""]}))
    np.testing.assert_allclose(x, [[np.log(5) / 2, 1, 0, 1, 0, 0, 0], [0] * 7, [0] * 7], rtol=1e-6)


def test_all_text_columns_together_have_a_bounded_vocabulary():
    words = ["".join(letters) for letters in itertools.product("abcdefghijkl", repeat=3)]
    frame = pl.DataFrame(dict.fromkeys("ab", [" ".join(words)] * 2))
    assert Preprocessing.fit(frame, texts="ab").width == MAX_WORDS + 2
