"""One plan, one result."""

import io
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from statistics import median_high

import numpy as np
import polars as pl
import pytest

from testbed.server import QUICK, make_table


def final_path(experiment):
    return f"/experiments/{experiment['id']}/final"


def test_unlocking_takes_the_name_and_happens_once(api):
    experiment = api.experiment()
    path, run, other = final_path(experiment), api.train(experiment), api.train(experiment)
    plan = {"run_id": run["id"], "confirm": experiment["name"]}
    assert api.post(path, json=plan | {"confirm": "trial"}).status_code == 422
    assert api.get(path).status_code == 404

    assert api.post(path, json=plan).status_code == 202
    result = api.unlock(experiment, run)
    assert [each["run_id"] for each in result["results"]] == [run["id"], experiment["baseline_id"]]
    assert api.post(path, json=plan).status_code == 200
    for change in ({"run_id": other["id"]}, {"seeds": "first"}, {"refit": True}, {"threshold": 0.3}):
        assert api.post(path, json=plan | change).status_code == 409
    assert api.read(path) == result
    assert api.read(f"/experiments/{experiment['id']}")["test"]["state"] == "opened"


def test_simultaneous_unlocks_give_one_result(api):
    experiment = api.experiment()
    runs = [api.train(experiment) for _ in range(2)] * 4
    with ThreadPoolExecutor(8) as pool:
        plans = ({"run_id": run["id"], "confirm": experiment["name"]} for run in runs)
        responses = list(pool.map(lambda plan: api.post(final_path(experiment), json=plan), plans))
    assert sorted(response.status_code for response in responses) == [200] * 3 + [202] + [409] * 4


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE final_evaluations SET result = '{}'",
        "UPDATE final_evaluations SET plan = '{}'",
        "UPDATE final_evaluations SET stage = 'withdrawn', result = NULL",
        "DELETE FROM final_evaluations",
        "INSERT OR REPLACE INTO final_evaluations SELECT * FROM final_evaluations",
        "REPLACE INTO final_evaluations (created_at, experiment_id, plan, fit_ids, freshness, stage)"
        " SELECT created_at, experiment_id, plan, fit_ids, freshness, 'preparing' FROM final_evaluations",
        "UPDATE test_predictions SET content = x'00'",
        "DELETE FROM test_predictions",
        "DELETE FROM runs",
        "DELETE FROM experiments",
        "UPDATE budgets SET fits = 1000",
    ],
)
def test_the_database_refuses_to_rewrite_the_record(server, opened, statement):
    database = sqlite3.connect(server.home / "lastlook.db", timeout=30)
    with closing(database), pytest.raises(sqlite3.IntegrityError, match="cannot be"):
        database.execute(statement)


@pytest.fixture(scope="module")
def opened(server):
    table = make_table()
    experiment = server.api.experiment(table)
    run = server.api.train(experiment)
    return table, experiment, run, server.api.unlock(experiment, run, seeds="all", threshold=0.3)


def test_the_result_follows_from_its_predictions(api, opened):
    table, experiment, run, result = opened
    predicted = pl.read_csv(io.BytesIO(api.get(f"{final_path(experiment)}/predictions.csv").content))
    assert predicted["row"].to_list() == api.read(f"/experiments/{experiment['id']}/split")["test"]
    assert predicted["actual"].to_list() == table["y"][predicted["row"]].to_list()
    assert ((predicted["prediction"] == "yes") == (predicted["probability_yes"] > 0.3)).all()
    accuracy, baseline = (each["metrics"]["accuracy"] for each in result["results"])
    assert accuracy["low"] < accuracy["value"] == (predicted["prediction"] == predicted["actual"]).mean()
    assert result["differences"]["accuracy"]["value"] == pytest.approx(accuracy["value"] - baseline["value"])
    again = api.predict(final_path(experiment), table[predicted["row"]])
    np.testing.assert_allclose(again["probability_yes"], predicted["probability_yes"], atol=1e-6)
    assert result["plan"]["chosen"]["seeds"] == run["seeds"]


def test_a_refit_uses_training_and_validation_rows_for_fixed_epochs(api):
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    table = make_table(task="regression").drop("colour")
    experiment = api.experiment(table)
    run = api.train(experiment, **QUICK | {"learning_rate": 0.1})
    result = api.unlock(experiment, run, refit=True)
    assert result["plan"]["chosen"]["refit_epochs"] == median_high(fit["best_epoch"] for fit in run["fits"])

    split = api.read(f"/experiments/{experiment['id']}/split")
    development, test = table[split["train"] + split["validation"]], table[split["test"]]
    ridge = make_pipeline(StandardScaler(), Ridge()).fit(development.drop("y").to_numpy(), development["y"])
    expected = np.sqrt(np.mean((ridge.predict(test.drop("y").to_numpy()) - test["y"].to_numpy()) ** 2))
    assert result["results"][1]["metrics"]["rmse"]["value"] == pytest.approx(expected, rel=1e-5)
    assert api.read(f"/experiments/{experiment['id']}/runs")["total"] == 2


def test_a_stale_page_cannot_confirm_a_plan_that_it_did_not_show(api):
    experiment = api.experiment()
    run = api.train(experiment)
    shown = api.submit(f"/experiments/{experiment['id']}/plan", run_id=run["id"])
    api.patch(f"/runs/{run['id']}", json={"threshold": 0.2})
    confirmation = {"run_id": run["id"], "confirm": experiment["name"], "digest": shown["digest"]}
    assert api.post(final_path(experiment), json=confirmation).status_code == 409
    assert api.post(final_path(experiment), json=confirmation | {"threshold": 0.5}).status_code == 202


def test_the_baseline_may_be_the_choice_or_another_run(api):
    experiment = api.experiment()
    api.settle(experiment)
    alone = api.unlock(experiment, {"id": experiment["baseline_id"]})
    assert (len(alone["results"]), alone["verdict"]) == (1, None)

    experiment = api.experiment()
    run, tuned = api.train(experiment), api.train(experiment, model="linear", C=0.1)
    assert api.unlock(experiment, run, baseline_id=tuned["id"])["results"][1]["run_id"] == tuned["id"]


def test_a_run_of_another_experiment_is_never_scored(api, opened):
    experiment = api.experiment()
    response = api.post(
        final_path(experiment), json={"run_id": opened[2]["id"], "confirm": experiment["name"]}
    )
    assert response.status_code == 404


@pytest.mark.parametrize("model", ["mlp", "boosting"])
def test_odd_test_rows_never_spend_the_unlock_without_a_result(api, model):
    odd = pl.DataFrame(
        {
            "a": [float("inf"), 1e300, None, -1e300],
            "b": [None, -float("inf"), 0.0, 1e-300],
            "c": [0.0] * 4,
            "colour": ["unseen", None, "red", ""],
            "y": ["yes", "maybe", "no", "yes"],
        }
    )
    experiment = api.experiment(pl.concat([make_table(), odd]), split={"method": "ordered"})
    result = api.unlock(experiment, api.train(experiment, model=model, max_epochs=10))
    assert experiment["classes"] == ["no", "yes"]
    assert result["status"] == "finished"
    assert "class that no development row has" in result["notes"][0]
