"""Searches, budgets, cross-validation, ranking and comparison."""

import io

import polars as pl
import pytest

from testbed.server import QUICK, make_table, wait_for

SMALL = {"hidden": [8], "max_epochs": 10}


def search(api, experiment, **declaration):
    launched = api.submit(f"/experiments/{experiment['id']}/searches", **declaration)
    api.settle(experiment)
    return launched


@pytest.fixture(scope="module")
def searched(server):
    experiment = server.api.experiment(metric="roc_auc")
    grid = {"learning_rate": [1e-5, 0.01], "dropout": [0, 0.5]}
    return experiment, search(server.api, experiment, settings=SMALL, grid=grid)


def test_a_grid_is_counted_first_and_launched_together(api, searched):
    experiment, launched = searched
    preview = api.submit(f"/experiments/{experiment['id']}/searches/preview", grid={"dropout": [0, 0.1, 0.1]})
    assert (preview["runs"], preview["fits"], preview["refusal"]) == (2, 6, None)
    assert (len(launched["run_ids"]), launched["fits"]) == (4, 12)
    assert api.read(f"/searches/{launched['id']}")["status"] == "finished"


def test_a_run_in_a_search_equals_the_run_alone(api, searched):
    member = api.read(f"/runs/{searched[1]['run_ids'][3]}")
    alone = api.train(api.experiment(make_table(seed=1)), **member["settings"])
    stacked = search(
        api,
        api.experiment(make_table(seed=1)),
        settings=SMALL,
        grid={"learning_rate": [0.01], "dropout": [0, 0.5]},
    )
    assert api.read(f"/runs/{stacked['run_ids'][1]}")["score"] == pytest.approx(alone["score"], rel=1e-6)


def test_ranges_are_sampled_within_their_bounds(api):
    experiment = api.experiment(make_table(task="regression"))
    ranges = {"alpha": {"low": 0.01, "high": 100, "log": True}}
    launched = search(api, experiment, model="linear", ranges=ranges, samples=8)
    alphas = [api.read(f"/runs/{id}")["settings"]["alpha"] for id in launched["run_ids"]]
    assert len(set(alphas)) == launched["fits"] == 8
    assert 0.01 <= min(alphas) < 1 < max(alphas) <= 100


def test_ranking_follows_the_metric_and_pages_on_the_server(api, searched):
    path = f"/experiments/{searched[0]['id']}/runs"
    runs = api.read(path)["items"]
    assert [run["score"] for run in runs] == sorted((run["score"] for run in runs), reverse=True)
    assert [run["rank"] for run in runs] == [1, 2, 3, 4, 5]
    assert api.read(path, offset=1, limit=2) == {"items": runs[1:3], "total": 5}
    assert api.read(path, reverse=True)["items"][0]["score"] == runs[-1]["score"]
    assert api.read(path, model="linear")["items"][0]["baseline"]
    assert (api.read(path, text="dropout 0.5")["total"], api.read(path, text="%")["total"]) == (2, 0)


def test_a_comparison_shows_what_differs_and_who_is_behind(api, searched):
    experiment, launched = searched
    compared = api.read(f"/experiments/{experiment['id']}/comparison", runs=launched["run_ids"][::2])
    untrained = compared["versus"][0]
    assert compared["differing"] == ["learning_rate"]
    assert untrained["difference"]["value"] == pytest.approx(
        compared["runs"][0]["score"] - compared["baseline"]["score"]
    )
    assert untrained["difference"]["value"] < 0
    assert untrained["suggested_id"] == experiment["baseline_id"]


def test_an_archived_run_stays_in_the_count_and_the_history(api):
    experiment = api.experiment()
    path, run = f"/experiments/{experiment['id']}", api.train(experiment)
    api.patch(f"/runs/{run['id']}", json={"archived": True, "name": "=1+1", "note": "too small"})
    assert (api.read(f"{path}/runs")["total"], api.read(f"{path}/runs", archived=True)["total"]) == (1, 2)
    assert [(each["name"], each["fits_spent"]) for each in api.read(f"{path}/history")] == [
        ("Baseline", 1),
        ("=1+1", 4),
    ]
    table = pl.read_csv(io.BytesIO(api.get(f"{path}/runs.csv", params={"archived": True}).content))
    assert "'=1+1" in table["name"]


def test_going_past_a_budget_takes_a_recorded_raise(api):
    path = f"/experiments/{api.experiment()['id']}"
    declaration = {
        "settings": {"hidden": [2], "max_epochs": 1},
        "grid": {"dropout": [0, 0.1, 0.2]},
        "seeds": 70,
    }
    refused = api.post(f"{path}/searches", json=declaration)
    assert (refused.status_code, api.read(f"{path}/runs")["total"]) == (409, 1)
    assert api.submit(f"{path}/searches/preview", **declaration)["refusal"] == refused.json()["detail"]
    api.submit(f"{path}/budgets", model="mlp", fits=210, reason="More seeds")
    api.submit(f"{path}/searches", **declaration)
    budget = api.read(f"{path}/budgets")[0]
    assert (budget["spent"], [entry["fits"] for entry in budget["history"]]) == (210, [200, 210])
    assert api.post(f"{path}/runs", json=QUICK).status_code == 409


def test_cross_validation_shares_folds(api):
    experiment = api.experiment(make_table(task="regression"), folds=3, repeats=2, metric="r2")
    run = api.train(experiment, **QUICK, seeds=[0, 1])
    split = api.read(f"/experiments/{experiment['id']}/split")
    assert [(fit["seed"], fit["fold"]) for fit in run["fits"]] == [(s, f) for s in (0, 1) for f in range(6)]
    for fold in split["folds"]:
        assert sorted(fold["train"] + fold["validation"]) == sorted(split["train"] + split["validation"])
    [versus] = api.read(f"/experiments/{experiment['id']}/comparison", runs=run["id"])["versus"]
    baseline = api.read(f"/runs/{experiment['baseline_id']}")
    assert versus["difference"]["value"] == pytest.approx(run["score"] - baseline["score"])


def test_nested_cross_validation_sees_through_a_search_on_noise(api):
    experiment = api.experiment(make_table(seed=7).with_columns(pl.col("y").shuffle(0)), metric="roc_auc")
    ranges = {"learning_rate": {"low": 0.003, "high": 0.3, "log": True}, "dropout": {"low": 0, "high": 0.6}}
    launched = search(
        api, experiment, settings=SMALL | {"monitor": "roc_auc"}, ranges=ranges, samples=50, seeds=1
    )
    assert "within the noise" in api.read(f"/experiments/{experiment['id']}/standing")["caution"]

    api.submit(f"/searches/{launched['id']}/nested", outer_folds=5)
    nested = wait_for(lambda: (n := api.read(f"/searches/{launched['id']}")["nested"])["folds"] and n)
    # An AUC on 240 rows has a standard error of about 0.04.
    assert nested["score"] == pytest.approx(0.5, abs=0.08)
    assert nested["inner_score"] > max(0.6, nested["score"] + 0.05)
    assert {fold["run_id"] for fold in nested["folds"]} <= set(launched["run_ids"])
    assert api.read(f"/experiments/{experiment['id']}/runs")["total"] == 51


def test_diagnostics_follow_the_chosen_threshold(api):
    run = api.train(api.experiment())
    path = f"/runs/{run['id']}"
    usual = api.read(f"{path}/diagnostics")
    assert usual["metrics"] == pytest.approx(run["fits"][0]["metrics"])
    api.patch(path, json={"threshold": 0.05})
    eager = api.read(f"{path}/diagnostics")
    called = [sum(row[1] for row in each["diagnostics"]["confusion"]["counts"]) for each in (usual, eager)]
    assert called[1] > called[0]
    predicted = api.predict(path, make_table())
    assert ((predicted["prediction"] == "yes") == (predicted["probability_yes"] > 0.05)).all()


def test_importance_finds_the_features_that_matter(api):
    experiment = api.experiment(make_table(rows=1000, task="regression"))
    api.settle(experiment)
    features = [each["feature"] for each in api.submit(f"/runs/{experiment['baseline_id']}/importance")]
    assert features == ["a", "b", "colour", "c"]


def test_thinning_keeps_the_extremes_and_the_kept_epoch(api):
    run = api.train(
        api.experiment(), **QUICK | {"max_epochs": 400, "patience": None, "seeds": 1, "batch_size": 999}
    )
    [whole], [thin] = (api.read(f"/runs/{run['id']}/curves", **points) for points in ({}, {"points": 20}))
    assert len(thin["epoch"]) < 25
    assert {1, whole["best_epoch"], 400} <= set(thin["epoch"])
    assert min(thin["val_loss"]) == min(whole["val_loss"])
    table = pl.read_csv(io.BytesIO(api.get(f"/runs/{run['id']}/curves.csv").content))
    assert table["val_loss"].to_list() == whole["val_loss"]
    assert table.filter("kept")["epoch"].to_list() == [whole["best_epoch"]]
