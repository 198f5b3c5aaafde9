from functools import cache

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

from lastlook.protocol.experiment import ExperimentSpec
from lastlook.protocol.preprocessing import Preprocessing
from lastlook.protocol.splits import TEST, TRAIN, VALIDATION
from lastlook.tables import chem
from lastlook.tables.design.designer import design_experiment
from lastlook.tables.design.features import feature_frame, targets
from lastlook.tables.design.suggestions import suggest
from lastlook.tables.identity.equal_rows import matching_rows
from lastlook.tables.identity.fingerprints import fingerprints
from lastlook.tables.read.reader import read_table

# The target, the columns left out by default and the split to propose.
TABLES = {
    "delaney-processed.csv": ("measured log solubility in mols per litre", {"Compound ID"}, "scaffold"),
    "BBBP.csv": ("p_np", {"num", "name"}, "scaffold"),
    "winequality-white.csv": ("quality", set(), "random"),
    "penguins.csv": ("species", set(), "random"),
    "penguins_raw.csv": ("Species", {"Sample Number", "Region", "Stage", "Individual ID"}, "group"),
    "bank.csv": ("y", set(), "random"),
    "titanic_train.csv": ("Survived", {"PassengerId", "Name", "Ticket"}, "random"),
    "day.csv": ("cnt", {"instant"}, "time"),
    "parkinsons_updrs.data": ("total_UPDRS", {"subject#"}, "group"),
    "ENB2012_data.xlsx": ("Y1", set(), "random"),
    "AirQualityUCI.csv": ("CO(GT)", set(), "time"),
    "german.data": (None, set(), "random"),
    "california_housing.csv": ("median_house_value", set(), "random"),
}


@cache
def read(path):
    table = read_table(path, ask=False)
    return table.frame, {column.name: column.kind for column in table.columns}


def design(path, **request):
    frame, kinds = read(path)
    target = TABLES[path.name][0] or frame.columns[-1]
    return frame, design_experiment(frame, kinds, ExperimentSpec(target=target, **request))


def stays_in_one_set(keys, sets):
    return keys.n_unique() == keys.with_columns(pl.Series("set", sets)).n_unique()


@pytest.mark.parametrize("name", TABLES)
def test_every_table_designs_from_its_target_alone(data, name):
    frame, result = design(data / name)
    kinds, target = read(data / name)[1], result.schema.target
    _, left_out, method = TABLES[name]
    assert np.bincount(result.sets) / frame.height == pytest.approx([0.6, 0.2, 0.2], abs=0.01)

    left_out = left_out | {
        column for column, kind in kinds.items() if kind == "text" and column != "Comments"
    }
    assert set(frame.columns) - {target, *result.schema.features} == left_out
    leaks = [finding.columns for finding in result.findings if finding.kind == "leak"]
    assert leaks == ([["casual", "registered"]] if name == "day.csv" else [])

    suggested = suggest(frame, kinds, target)
    assert (set(suggested.left_out), suggested.split.method) == (left_out, method)
    assert suggested.task == result.schema.task


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_no_wine_has_a_twin_in_another_set(data, task):
    frame, result = design(data / "winequality-white.csv", task=task, folds=5)
    assert stays_in_one_set(frame.drop("quality"), result.sets)
    kinds = {finding.kind for finding in result.findings}
    assert kinds == ({"repeats", "rare_class", "imbalance"} if task == "classification" else {"repeats"})


def test_no_parkinsons_subject_is_in_two_sets(data):
    frame, result = design(data / "parkinsons_updrs.data", split={"method": "group", "column": "subject#"})
    assert stays_in_one_set(frame.select("subject#"), result.sets)
    assert np.bincount(result.sets) / frame.height == pytest.approx([0.6, 0.2, 0.2], abs=0.03)
    assert "subject#" not in result.schema.features


@pytest.mark.parametrize(
    ("name", "molecules"), [("delaney-processed.csv", "descriptors"), ("BBBP.csv", "morgan")]
)
def test_smiles_alone_predict_across_scaffolds(data, name, molecules):
    others = [column for column in read(data / name)[1] if column not in ("smiles", TABLES[name][0])]
    frame, result = design(data / name, split={"method": "scaffold"}, exclude=others, molecules=molecules)
    assert stays_in_one_set(chem.scaffolds(frame["smiles"]).to_frame(), result.sets)

    features, y = feature_frame(frame, result.schema), targets(frame, result.schema)
    train, validation = result.sets == TRAIN, result.sets == VALIDATION
    x = Preprocessing.fit(features.filter(train)).transform(features)
    model, least = (Ridge(), 0.7) if molecules == "descriptors" else (LogisticRegression(), 0.82)
    assert model.fit(x[train], y[train]).score(x[validation], y[validation]) > least


def test_real_tables_are_recognised_after_appending_and_share_no_row(data):
    everything = []
    for name in [*TABLES, "titanic_test.csv"]:
        frame = read(data / name)[0]
        everything += fingerprints(frame)[0].tolist()
        assert fingerprints(frame[:-100])[0].tolist() == everything[-frame.height : -100], name
    assert len(set(everything)) == len(everything)


@pytest.mark.parametrize("dropped", [[], ["PassengerId", "Name", "Ticket"]])
def test_only_locked_passengers_match(data, dropped):
    frame, result = design(data / "titanic_train.csv")
    locked, development = frame.filter(result.sets == TEST), frame.filter(result.sets != TEST)
    assert not matching_rows(read(data / "titanic_test.csv")[0].drop(dropped), locked, development).any()
    assert (
        matching_rows(frame.drop("Survived", *dropped), locked, development) == (result.sets == TEST)
    ).all()
