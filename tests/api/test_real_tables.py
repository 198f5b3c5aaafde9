"""Every real table goes from upload to a finished run with no editing."""

import polars as pl
import pytest

from testbed.rig import working_rig

SOLUBILITY = "measured log solubility in mols per litre"
SHORT = {"model": "mlp", "seeds": [0], "max_epochs": 12}


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    """A workspace of their own, since other tests split the same tables."""
    with working_rig(tmp_path_factory.mktemp("real")) as server:
        yield server.api


@pytest.mark.parametrize(
    ("file", "target", "task"),
    [
        ("delaney-processed.csv", SOLUBILITY, "regression"),
        ("winequality-white.csv", "quality", None),
        ("penguins.csv", "species", "classification"),
        ("penguins.csv", "sex", "classification"),
        ("penguins_raw.csv", "Species", "classification"),
        ("bank.csv", "y", "classification"),
        ("titanic_train.csv", "Survived", "classification"),
        ("day.csv", "cnt", "regression"),
        ("parkinsons_updrs.data", "total_UPDRS", "regression"),
        ("ENB2012_data.xlsx", "Y1", "regression"),
        ("AirQualityUCI.csv", "CO(GT)", "regression"),
        ("german.data", None, "classification"),
        ("california_housing.csv", "median_house_value", "regression"),
    ],
)
def test_upload_to_finished_run(api, data, file, target, task):
    dataset = api.upload(data / file, missing=["-200"] * file.startswith("Air"))
    target = target or dataset["columns"][-1]["name"]
    # The smaller tables show that the default folds work, in a fraction of the time.
    folds = 1 if dataset["rows"] > 4000 else None
    experiment = api.submit(
        "/experiments", name=f"{file}: {target}", dataset_id=dataset["id"], target=target, folds=folds
    )
    assert task in (None, experiment["task"])
    run = api.train(experiment, **SHORT)
    assert run["status"] == "finished"
    assert max(run["score"], api.read(f"/runs/{experiment['baseline_id']}")["score"]) < experiment["floor"]


@pytest.mark.parametrize(
    ("file", "target", "molecules"),
    [("delaney-processed.csv", SOLUBILITY, "descriptors"), ("BBBP.csv", "p_np", "both")],
)
def test_molecules_from_smiles_alone(empty_api, data, file, target, molecules):
    api = empty_api
    table = pl.read_csv(data / file).select("smiles", target)
    experiment = api.experiment(table, target, split={"method": "scaffold"}, molecules=molecules)
    run = api.train(experiment, **SHORT)
    assert experiment["features"] == ["smiles"]
    assert run["score"] < experiment["floor"]
    assert api.predict(f"/runs/{run['id']}", b"smiles\nCCCCCCCCCCCCCCCCN\nnot a molecule\n").height == 2


def test_a_rare_class_survives_cross_validation(api, data):
    experiment = api.experiment(data / "winequality-white.csv", "quality", task="classification", folds=5)
    assert "9" in experiment["classes"]
    assert api.train(experiment, model="boosting", max_epochs=5)["status"] == "finished"


def test_california_shows_a_clear_win(api, data):
    experiment = api.experiment(data / "california_housing.csv", "median_house_value")
    api.train(experiment, model="boosting", max_epochs=100)
    assert api.read(f"/experiments/{experiment['id']}/standing")["versus"]["verdict"] == "ahead"
