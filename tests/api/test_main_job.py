"""From a table to one final result, through the API."""

import json
import math

import numpy as np
import polars as pl
import pytest

from testbed.server import ENDLESS, QUICK, make_table, wait_for


@pytest.fixture(scope="module")
def cancer(server):
    run = server.api.finished(server.api.submit("/samples/breast_cancer/start")["id"])
    experiment = server.api.read(f"/experiments/{run['experiment_id']}")
    server.api.settle(experiment)
    return experiment, run


def test_breast_cancer_gives_the_reference_values(api, cancer):
    experiment, run = cancer
    split = api.read(f"/experiments/{experiment['id']}/split")
    assert [len(split[name]) for name in ("train", "validation", "test")] == [341, 114, 114]
    assert api.read(f"/runs/{experiment['baseline_id']}")["score"] == pytest.approx(0.07169, abs=2e-5)
    assert (run["settings"]["hidden"], run["settings"]["patience"], run["seeds"]) == ([16], 12, [0, 1, 2])

    twenty = api.train(experiment, **run["settings"], seeds=20)
    assert twenty["score"] == pytest.approx(0.0720, abs=0.004)
    [versus] = api.read(f"/experiments/{experiment['id']}/comparison", runs=twenty["id"])["versus"]
    assert "cannot be told apart" in versus["message"]
    assert versus["suggested_id"] == experiment["baseline_id"]

    baseline = api.unlock(experiment, run)["results"][1]["metrics"]
    found = [baseline[name]["value"] for name in ("log_loss", "roc_auc", "accuracy")]
    assert found == pytest.approx([0.07893, 0.99537, 0.97368], abs=5e-5)


def test_scores_come_from_the_kept_epoch(api, cancer):
    _, run = cancer
    for fit, curve in zip(run["fits"], api.read(f"/runs/{run['id']}/curves"), strict=True):
        assert curve["epoch"] == list(range(1, fit["epochs_run"] + 1))
        assert fit["epochs_run"] == fit["best_epoch"] + 12
        assert fit["score"] == pytest.approx(curve["val_loss"][fit["best_epoch"] - 1], rel=1e-4)
    assert run["score"] == pytest.approx(np.mean([fit["score"] for fit in run["fits"]]))


def test_the_network_memorises_noise(api):
    run = api.finished(api.submit("/samples/noise/start")["id"])
    split = api.read(f"/experiments/{run['experiment_id']}/split")
    assert (split["train"], split["test"]) == (list(range(400)), list(range(500, 600)))
    curves = api.read(f"/runs/{run['id']}/curves")
    assert all(len(curve["epoch"]) == 100 for curve in curves)
    train, validation = (
        np.mean([curve[name][-1] for curve in curves]) for name in ("train_loss", "val_loss")
    )
    assert train < math.log(4) < validation


@pytest.mark.parametrize("model", ["mlp", "linear", "boosting"])
@pytest.mark.parametrize("task", ["classification", "regression"])
def test_a_restored_model_reproduces_its_score(api, task, model):
    table = make_table(task=task)
    experiment = api.experiment(table)
    run = api.train(experiment, model=model, seeds=[3])
    rows = table[api.read(f"/experiments/{experiment['id']}/split")["validation"]]
    predicted = api.predict(f"/runs/{run['id']}", rows.select("colour", "c", "b", "a"))
    if task == "regression":
        score = ((predicted["prediction"] - rows["y"]) ** 2).mean() ** 0.5
    else:
        score = -np.log(
            np.where(rows["y"] == "yes", predicted["probability_yes"], predicted["probability_no"])
        ).mean()
    assert run["score"] == pytest.approx(score, rel=1e-5)
    assert run["score"] < experiment["floor"]


def test_prediction_copes_with_gaps_and_names_what_is_missing(api):
    run = api.train(api.experiment())
    odd = b"id,a,b,c,colour\nr1,,1e300,0,purple\nr2,1,1,1,\n"
    predicted = api.predict(f"/runs/{run['id']}", odd)
    assert predicted["id"].to_list() == ["r1", "r2"]
    assert predicted["probability_yes"].is_between(0, 1).all()
    refused = api.post(f"/runs/{run['id']}/predict", files={"file": ("t.csv", b"a,b\n1,2\n")})
    assert refused.status_code == 422
    assert "'c' and 'colour'" in refused.json()["detail"]


def test_stop_keeps_the_best_weights(api):
    run = api.launch(api.experiment(), **ENDLESS)
    wait_for(lambda: api.read(f"/runs/{run['id']}")["fits"][0]["epochs_run"] > 300)
    api.submit(f"/runs/{run['id']}/stop")
    run = api.finished(run["id"])
    assert run["status"] == "stopped"
    for fit, curve in zip(run["fits"], api.read(f"/runs/{run['id']}/curves"), strict=True):
        assert fit["best_epoch"] < fit["epochs_run"] == len(curve["epoch"])
        assert fit["score"] == pytest.approx(curve["val_loss"][fit["best_epoch"] - 1], rel=1e-4)


def test_a_run_without_a_finite_loss_fails_and_never_ranks(api):
    experiment = api.experiment(make_table(task="regression"))
    run = api.train(experiment, **QUICK, optimizer="sgd", learning_rate=1e6)
    assert (run["status"], run["score"]) == ("failed", None)
    assert "learning rate" in run["error"]
    json.loads(api.get(f"/runs/{run['id']}/curves").text, parse_constant=pytest.fail)
    ranks = [
        (each["id"], each["rank"]) for each in api.read(f"/experiments/{experiment['id']}/runs")["items"]
    ]
    assert ranks == [(experiment["baseline_id"], 1), (run["id"], None)]
    unlock = api.post(
        f"/experiments/{experiment['id']}/final", json={"run_id": run["id"], "confirm": experiment["name"]}
    )
    assert unlock.status_code == 409


@pytest.mark.parametrize(
    ("settings", "field"),
    [
        ({"dropout": 1.5}, "dropout"),
        ({"hidden": [16, 0]}, "hidden"),
        ({"seeds": [1, 1]}, "seeds"),
        ({"learning_rat": 0.1}, "learning_rat"),
        ({"monitor": "rmse"}, "monitor"),
        ({"model": "linear", "alpha": 5}, "alpha"),
        ({"model": "blend"}, "model"),
    ],
)
def test_a_wrong_setting_is_tied_to_its_field(api, cancer, settings, field):
    response = api.post(f"/experiments/{cancer[0]['id']}/runs", json={"model": "mlp"} | settings)
    assert response.status_code == 422
    assert [problem["field"] for problem in response.json()["errors"]] == [field]


def test_a_correction_makes_a_new_dataset(api):
    dataset = api.upload(
        make_table().with_columns(pl.col("c").clip(-1).replace(-1, -200)), missing_in={"c": []}
    )
    corrected = api.submit(f"/datasets/{dataset['id']}/reread", missing=["-200"], kinds={"a": "category"})
    assert (corrected["columns"][0]["kind"], corrected["columns"][2]["missing"] > 10) == ("category", True)
    assert api.read(f"/datasets/{dataset['id']}") == dataset


def test_a_marker_settles_a_stray_word(api):
    table = make_table().with_columns(pl.col("c").cast(pl.String))
    table[5, "c"] = "n.d."
    file, options = ("t.csv", table.write_csv()), json.dumps({"missing": ["n.d."]})
    assert api.post("/datasets", files={"file": file}).status_code == 422
    column = api.post("/datasets", files={"file": file}, data={"options": options}).json()["columns"][2]
    assert (column["kind"], column["missing"]) == ("number", 1)


def test_an_ambiguous_upload_is_asked_about(api):
    file = ("t.csv", b"when,y\n01/02/2024,1\n03/04/2024,2\n05/11/2024,3\n")
    question = api.post("/datasets", files={"file": file}).json()
    assert question["errors"][0]["field"] == "day_first"
    answer = json.dumps({"day_first": question["choices"][0][0]})
    assert (
        api.post("/datasets", files={"file": file}, data={"options": answer}).json()["columns"][0]["kind"]
        == "date"
    )


def test_odd_column_names_are_only_names(api):
    table = make_table().rename({"a": "^a.*$", "b": "*", "c": "prediction", "y": "<b>y</b>"})
    experiment = api.experiment(table, target="<b>y</b>")
    run = api.train(experiment, **QUICK, learning_rate=0.02)
    assert experiment["features"] == ["^a.*$", "*", "prediction", "colour"]
    assert api.predict(f"/runs/{run['id']}", table)["prediction"].null_count() == experiment["rows"]["test"]
    assert api.submit(f"/runs/{run['id']}/importance")[0]["feature"] == "^a.*$"
    assert api.unlock(experiment, run)["status"] == "finished"
