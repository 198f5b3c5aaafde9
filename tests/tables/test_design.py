from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from lastlook.errors import LastlookError
from lastlook.protocol.experiment import ExperimentSpec
from lastlook.protocol.preprocessing import Preprocessing
from lastlook.protocol.splits import NEW, TEST, TRAIN, UNUSED, VALIDATION
from lastlook.tables.design.designer import design_experiment
from lastlook.tables.design.features import feature_frame, targets
from lastlook.tables.design.suggestions import suggest
from lastlook.tables.samples import SAMPLES

MOLECULES = ["CCO", "OCC", "c1ccccc1", "Cc1ccccc1", "C1CCCCC1", "c1ccncc1", "C1CC1", "C1CCOC1", "oops("]


def kinds_of(frame):
    kinds = {pl.Float64: "number", pl.String: "category", pl.Datetime("us"): "date"}
    return {name: "smiles" if name == "smiles" else kinds[dtype] for name, dtype in frame.schema.items()}


def table(rows=200, seed=0, **columns):
    """Two noisy features and two classes, with the given columns added or put in their place."""
    random = np.random.default_rng(seed)
    plain = {
        "a": random.normal(size=rows),
        "b": random.normal(size=rows),
        "y": random.choice(["u", "v"], rows),
    }
    series = {name: pl.Series(values) for name, values in (plain | columns).items()}
    return pl.DataFrame(
        {name: s.cast(pl.Float64) if s.dtype.is_numeric() else s for name, s in series.items()}
    )


def design(frame, earlier=None, target="y", **request):
    return design_experiment(frame, kinds_of(frame), ExperimentSpec(target=target, **request), earlier)


def found(result, kind):
    return [finding.columns for finding in result.findings if finding.kind == kind]


def message(result, kind):
    [text] = [finding.message for finding in result.findings if finding.kind == kind]
    return text


def sample(name):
    frame = SAMPLES[name].table().cast({pl.Int64: pl.Float64})
    return frame, design(frame, **SAMPLES[name].experiment)


def test_breast_cancer_gives_the_reference_rows_and_losses():
    frame, result = sample("breast_cancer")
    assert np.bincount(result.sets).tolist() == [341, 114, 114]
    assert result.schema.classes == ["benign", "malignant"]
    assert result.findings == []

    features, y, train = (
        feature_frame(frame, result.schema),
        targets(frame, result.schema),
        result.sets == TRAIN,
    )
    x = Preprocessing.fit(features.filter(train)).transform(features).astype(float)
    model = LogisticRegression(max_iter=2000).fit(x[train], y[train])
    losses = [
        log_loss(y[result.sets == s], model.predict_proba(x[result.sets == s])) for s in (VALIDATION, TEST)
    ]
    assert losses == pytest.approx([0.07169, 0.07893], abs=1e-5)

    recoded = frame.with_columns((pl.col("diagnosis") == "benign").cast(pl.Float64))
    assert (design(recoded, target="diagnosis").sets == result.sets).all()


def test_the_other_samples_raise_no_alarm():
    assert sample("noise")[1].sets.tolist() == [TRAIN] * 400 + [VALIDATION] * 100 + [TEST] * 100
    for name in "noise", "digits", "diabetes":
        assert {finding.kind for finding in sample(name)[1].findings} <= {"constant"}


def untidy(seed, rows=100):
    """Columns that are on the edge of every rule, each in one of two ways."""
    random = np.random.default_rng(seed)
    few = random.integers(0, 2, rows)
    choices = {
        "y": [few, random.integers(0, 4, rows), random.normal(size=rows)],
        "a": [few, random.normal(size=rows)],
        "b": [np.zeros(rows), random.choice([1.0, np.inf], rows)],
        "n": [np.arange(rows), random.integers(0, 3, rows)],
        "code": [[f"{seed}-{i}" for i in range(rows)], random.choice(["p", "q"], rows)],
        "patient": [np.ones(rows), random.integers(0, 9, rows)],
        "smiles": [["CCO"] * rows, random.choice(MOLECULES, rows)],
    }
    return table(rows, **{name: ways[random.integers(len(ways))] for name, ways in choices.items()})


def outcome(frame, earlier, **request):
    try:
        result = design(frame, earlier, **request)
    except LastlookError as error:
        return str(error)
    return result.schema, result.findings, result.sets.tolist(), [rows.tolist() for _, rows in result.folds]


def outcomes_with_other_test_rows(seed, method):
    sets = np.repeat([TRAIN, VALIDATION, TEST], [60, 20, 20])
    frames = [untidy(seed), pl.concat([untidy(seed)[:80], untidy(seed + 1)[80:]])]
    split = {"method": method}
    if method in ("column", "two sets"):
        names = pl.Series(["train", "val" if method == "column" else "train", "test"]).gather(sets)
        order = np.random.default_rng(seed).permutation(100)
        frames = [frame.with_columns(part=names)[order] for frame in frames]
        split = {"method": "column", "column": "part"}
    earlier = sets if method == "random" else None
    return [outcome(frame, earlier, split=split, folds=1 + seed % 3) for frame in frames]


@pytest.mark.parametrize("method", ["ordered", "column", "two sets", "random"])
def test_nothing_depends_on_the_values_of_test_rows(method):
    designed = 0
    for seed in range(20):
        first, second = both = outcomes_with_other_test_rows(seed, method)
        # A test row that repeats a development row has it set aside, and then the split is not held fixed.
        if method != "random" or all(UNUSED not in each[2] for each in both if isinstance(each, tuple)):
            assert first == second
            designed += isinstance(first, tuple)
    # Refusals must be equal too, but they alone would show nothing.
    assert designed >= 10


def test_target_findings_do_not_read_validation_rows():
    frame = table(y=np.arange(200) % 2, copy=np.where(np.arange(200) < 120, np.arange(200) % 2, 0))
    assert found(design(frame, split={"method": "ordered"}), "leak") == [["copy"]]


def test_an_identifier_does_not_hide_twins():
    frame = pl.concat([table(100)] * 3).with_columns(n=pl.int_range(300).cast(pl.Float64))
    result = design(frame)
    assert list(result.schema.features) == ["a", "b"]
    assert (result.sets.reshape(3, 100) == result.sets[:100]).all()
    assert "160 rows" in message(result, "repeats")
    assert not found(result, "leak")
    assert "n" in design(frame, include=["n"]).schema.features


@given(st.integers(0, 1000))
@settings(max_examples=8)
def test_a_column_that_only_development_rows_rule_out_hides_no_twins(seed):
    frame = pl.concat([table(100)] * 2).with_columns(code=pl.Series([str(i // 2) for i in range(200)]))
    result = design(frame, split={"seed": seed})
    assert "code" not in result.schema.features
    assert (result.sets[:100] == result.sets[100:]).all()


def test_twins_that_inherited_sets_part_are_set_aside():
    earlier = np.repeat([TRAIN, VALIDATION, TEST], [120, 40, 40])
    result = design(pl.concat([table(100)] * 2), earlier)
    assert (
        result.sets.tolist()
        == np.repeat([TRAIN, UNUSED, TRAIN, VALIDATION, TEST], [20, 80, 20, 40, 40]).tolist()
    )
    assert "80 rows" in message(result, "retired")


def test_twins_that_file_order_parts_are_reported():
    result = design(pl.concat([table(100)] * 2), split={"method": "ordered"})
    assert "duplicate of 40 validation rows" in message(result, "repeats")


def test_natural_repeats_are_split_like_any_rows():
    result = design(table(a=np.arange(200) % 2, b=np.arange(200) % 3))
    assert np.bincount(result.sets).tolist() == [120, 40, 40]
    assert "natural" in message(result, "repeats")


def test_one_molecule_written_two_ways_is_one():
    frame = table(27, smiles=MOLECULES * 3).drop("a", "b")
    result = design(frame)
    assert len(set(result.units)) == 8 and result.units[0] == result.units[1]
    by_scaffold = design(frame, split={"method": "scaffold"})
    assert by_scaffold.units[2] == by_scaffold.units[3] != by_scaffold.units[4]
    assert "row 8: oops(" in message(design(frame, split={"method": "ordered"}), "unreadable_smiles")
    for molecules in "descriptors", "morgan":
        features = feature_frame(frame, design(frame, molecules=molecules).schema)
        assert features.row(0) == features.row(1) != features.row(2)
        assert not any(features.row(8))


def test_rows_without_a_target_or_a_time_are_left_out_and_counted():
    times = [datetime(2020, 1, 1) + timedelta(days=i * 7 % 50) for i in range(199)] + [None]
    frame = table(y=[None, np.inf, *np.linspace(0, 1, 198)], when=times)
    result = design(frame, split={"method": "time"})
    assert np.flatnonzero(result.sets == UNUSED).tolist() == [0, 1, 199]
    assert "2 rows" in message(result, "missing_target") and "1 row " in message(
        result, "missing_split_value"
    )
    train, validation, test = (frame["when"].filter(result.sets == s) for s in (TRAIN, VALIDATION, TEST))
    assert train.max() < validation.min() and validation.max() < test.min()


def test_a_split_column_is_obeyed_and_is_no_feature():
    frame = table(part=["Train", "train ", "training", "train", "TEST"] * 40)
    result = design(frame, split=suggest(frame, kinds_of(frame), "y").split)
    assert (result.sets[4::5] == TEST).all() and np.bincount(result.sets).tolist() == [120, 40, 40]
    assert list(result.schema.features) == ["a", "b"]


def test_a_class_seen_only_in_test_rows_is_unknown():
    frame = table(y=["u", "v"] * 99 + ["w"] * 2)
    schema = design(frame, split={"method": "ordered"}).schema
    assert schema.classes == ["u", "v"]
    assert targets(frame, schema)[-3:].tolist() == [1, -1, -1]


def test_old_rows_keep_their_sets_whatever_the_target():
    old = design(table()).sets
    frame, earlier = pl.concat([table(), table(50, seed=1)]), np.append(old, [NEW] * 50)
    assert (design(frame, earlier, target="a").sets[:200] == old).all()
    fresh = design(frame, earlier, fresh_test=True)
    assert np.flatnonzero(fresh.sets == TEST).min() >= 200
    assert "40 rows" in message(fresh, "retired")


@pytest.mark.parametrize(
    ("values", "wanted", "classes"),
    [
        ([0, 1, 1], None, ["0", "1"]),
        (["no", "yes", "yes"], None, ["no", "yes"]),
        (["bad", "good", "good"], None, ["good", "bad"]),
        ([0, 1], 0, ["1", "0"]),
        ([1, 2], 1.0, ["2", "1"]),
        (["False", "True"], False, ["True", "False"]),
        ([10, 9, 2], None, ["2", "9", "10"]),
        ([0.5, 1.5, 2.5], None, []),
    ],
)
def test_task_and_classes(values, wanted, classes):
    assert design(table(60, y=np.resize(values, 60)), positive_class=wanted).schema.classes == classes


@pytest.mark.parametrize(
    "pair",
    [
        *["t/f", "T/F", "disease/no disease", "spam/not_spam", "some/None", "ill/healthy", "+/-", "1/0.0"],
        *["HIV+/HIV-", "smoker/nonsmoker", "toxic/non-toxic", "PCR positive/PCR negative"],
    ],
)
def test_a_rare_negative_label_is_not_the_positive_class(pair):
    positive, negative = pair.split("/")
    assert design(table(60, y=[positive, positive, negative] * 20)).schema.classes == [negative, positive]


@pytest.mark.parametrize(("common", "rare"), [("M", "F"), ("south", "north"), ("plain", "notable")])
def test_otherwise_the_rarer_class_is_positive(common, rare):
    assert design(table(60, y=[common, common, rare] * 20)).schema.classes == [common, rare]


def test_measurements_and_times_are_features_and_identifiers_are_not():
    random, count = np.random.default_rng(0), np.arange(200)
    kept = {
        "NO": random.integers(5, 300, 200),
        "customer": random.choice(["retail", "trade", "state", "school", "export"], 200),
        "year": 1820 + count,
        "logged": 1_700_000_000 + 3600 * count,
        "logged_ms": 1_700_000_000_000 + 60_000 * count,
        "employee number": random.integers(1, 150, 200),
        "Reynolds number": random.choice(10**6, 200, replace=False),
    }
    unique = ["EmployeeNumber", "policy_number", "MRN", "PID", "row_name"]
    dropped = {name: random.choice(10**6, 200, replace=False) for name in unique}
    dropped |= {"No": count, "n": 1_700_000_000 + count, "subject": count % 6}
    frame = table(**kept, **dropped)
    assert list(design(frame).schema.features) == ["a", "b", *kept]
    assert suggest(frame.drop("subject"), kinds_of(frame), "y").split.method == "time"


def test_only_possible_classes_are_suggested():
    frame = table(grade=np.arange(200) % 12)
    assert suggest(frame, kinds_of(frame), "a").classes == []
    assert suggest(frame, kinds_of(frame), "grade").classes == [str(grade) for grade in range(12)]


@pytest.mark.parametrize(
    ("request_", "remedy"),
    [({"folds": 5}, "fewer folds"), ({"split": {"method": "ordered"}}, "validation share")],
)
def test_roc_auc_needs_both_classes_in_every_validation_set(request_, remedy):
    frame = table(y=[1] * 5 + [0] * 195)
    design(frame, **request_)
    design(frame, metric="roc_auc", folds=3)
    with pytest.raises(LastlookError, match=f"ROC AUC.*{remedy}"):
        design(frame, metric="roc_auc", **request_)


def test_a_rare_class_is_named():
    result = design(table(y=["u", "v"] * 99 + ["u", "C"]))
    assert "class 'C' has 1 row" in message(result, "rare_class")
    assert found(result, "imbalance")


def test_odd_column_names_are_only_names():
    frame = table().rename({"a": "", "b": "*", "y": "^.*$"})
    schema = design(frame, target="^.*$").schema
    assert feature_frame(frame, schema).columns == ["", "*"]
    assert set(targets(frame, schema)) == {0, 1}
    assert suggest(frame, kinds_of(frame)).target == "^.*$"
    with pytest.raises(LastlookError, match=r"lacks '' and '\*'"):
        feature_frame(table(), schema)


@pytest.mark.parametrize(
    ("request_", "field", "words"),
    [
        ({"target": "z"}, "target", "no column 'z'"),
        ({"target": "same"}, "target", "same value"),
        ({"target": "empty"}, "target", "Only 0 rows"),
        ({"exclude": ["z"]}, "exclude", "no column 'z'"),
        ({"include": ["y"]}, "include", "it is the target"),
        ({"exclude": ["a", "b", "pair"]}, "include", "no features"),
        ({"task": "regression"}, "task", "needs numbers"),
        ({"target": "a", "task": "classification"}, "task", "160 different values"),
        ({"positive_class": "w"}, "positive_class", "'u' and 'v'"),
        ({"metric": "rmse"}, "metric", "does not measure classification"),
        ({"repeats": 2, "folds": 1}, "repeats", "would be the same"),
        ({"split": {"method": "group"}}, "column", "needs a column"),
        ({"split": {"method": "group", "column": "pair"}}, "split", "make 2 to divide"),
        ({"split": {"method": "time", "column": "pair"}}, "column", "dates or numbers"),
        ({"split": {"method": "column", "column": "pair"}}, "column", "'p' and 'q'"),
        ({"split": {"test_share": 0.8}}, "test_share", "too little to train on"),
    ],
)
def test_a_request_that_cannot_work_is_explained(request_, field, words):
    frame = table(same=np.ones(200), empty=pl.Series([None] * 200, dtype=pl.Float64), pair=["p", "q"] * 100)
    with pytest.raises(LastlookError, match=words) as error:
        design(frame, **request_)
    assert error.value.field == field


def leak_cases():
    random = np.random.default_rng(1)
    p, q, noise = random.uniform(1, 9, 200), random.uniform(1, 9, 200), random.normal(size=200)
    label = random.integers(0, 3, 200)
    return {
        "curve": ({"y": p, "p": np.exp(p)}, [["p"]]),
        "difference": ({"y": q, "p": 100 * p, "q": 100 * p + q}, [["p", "q"]]),
        "product": ({"y": (p * q).round(2), "p": p, "q": q}, [["p", "q"]]),
        "sum with gaps": ({"y": p + q, "p": [None] * 30 + [*p[30:]], "q": q}, [["p", "q"]]),
        "threshold": ({"y": (p > 7) * 1, "p": p}, [["p"]]),
        "threshold on a sum": ({"y": (p + q > 10) * 1, "p": p, "q": q}, [["p", "q"]]),
        "blurred threshold": ({"y": (p + q + noise > 10) * 1, "p": p, "q": q}, []),
        "recoded": ({"y": label, "p": np.array(["z", "x", "y"])[label]}, [["p"]]),
        "missingness": (
            {"y": (label == 0) * 1, "p": pl.Series(p).scatter(np.flatnonzero(label), None)},
            [["p"]],
        ),
        "merely good": ({"y": p + q + noise / 2, "p": p, "q": q}, []),
        "shared outlier": ({"y": [1e9, *p[1:]], "q": [1e9, *q[1:]]}, []),
        "sorted by target": ({"y": np.sort(label), "p": label}, []),
        "rare class": ({"y": (np.arange(200) < 3) * 1}, []),
    }


@pytest.mark.parametrize(("columns", "leaks"), leak_cases().values(), ids=leak_cases())
def test_leaks(columns, leaks):
    assert found(design(table(**columns)), "leak") == leaks
