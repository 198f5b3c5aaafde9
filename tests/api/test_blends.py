"""A blend is a run like any other, and the last step of the recommended search."""

import numpy as np
import polars as pl
import pytest

from testbed.server import ENDLESS, QUICK, make_table, wait_for
from tests.export_support import download, predicted_csv, reproduced, run_onnx, written


def curved_table(rows=300):
    """Neither a line nor a forest has all of it, so both get a weight."""
    table = make_table(rows, "regression")
    return table.with_columns(pl.col("y") + 20 * (pl.col("c").abs() > 0.7), day=pl.int_range(rows) * 1.5)


def blend(api, experiment, *run_ids):
    return api.submit(f"/experiments/{experiment['id']}/blends", run_ids=run_ids)


@pytest.mark.parametrize(
    "fields",
    [{"folds": 2}, {"folds": 1}, {"folds": 2, "split": {"method": "time", "column": "day"}}],
    ids=str,
)
def test_a_blend_predicts_unlocks_exports_and_reproduces(api, tmp_path, fields):
    table, new = curved_table(), curved_table(20)
    experiment = api.experiment(table, **fields)
    path, in_time = f"/experiments/{experiment['id']}", "split" in fields
    forest = api.launch(experiment, model="forest", trees=10, feature_share=1, seeds=2)
    run = api.finished(blend(api, experiment, forest["id"], experiment["baseline_id"])["id"])
    weights = {member["run_id"]: member["weight"] for member in run["members"]}
    assert sum(weights.values()) == pytest.approx(1) and min(weights.values()) > 0
    assert api.read(f"{path}/standing")["tries"] == 2 and run["score"] < experiment["floor"]
    assert api.submit(f"/runs/{run['id']}/importance")[0]["feature"] == "a"

    def predicted(run_id):
        return api.predict(f"/runs/{run_id}", new, seeds="all")["prediction"].to_numpy()

    kept = predicted(run["id"])
    np.testing.assert_allclose(kept, sum(weight * predicted(id) for id, weight in weights.items()))

    final = api.unlock(experiment, run)
    assert (final["results"][0]["model"], final["plan"]["refit"]) == ("blend", in_time)
    assert f"{weights[forest['id']]:.0%} “Forest 1”" in final["steps"][0]
    assert "a blend of" in api.read(f"{path}/report.json")["methods"]
    served = api.predict(f"{path}/final", new)["prediction"].to_numpy()
    assert np.allclose(served, kept) != in_time

    bundle = download(api, f"{path}/final/bundle", tmp_path / "model.zip")
    alone = pl.read_csv(predicted_csv(bundle, written(new, tmp_path / "new.csv")))
    assert np.array_equal(alone["prediction"], served)
    matches, said = reproduced(bundle, written(table, tmp_path / "table.csv"))
    assert matches and "test RMSE" in said and ("weight of 'Forest 1'" in said) != in_time, said


def test_a_blend_waits_for_its_members_which_then_stay_as_they_are(api):
    experiment = api.experiment(curved_table())
    member = api.launch(experiment, **ENDLESS | {"hidden": [32], "learning_rate": 0.01})
    waiting = blend(api, experiment, member["id"], experiment["baseline_id"])
    wait_for(lambda: api.read(f"/runs/{member['id']}")["fits"][-1]["epochs_run"] > 30)
    assert api.read(f"/runs/{waiting['id']}")["status"] == "queued"
    assert api.submit(f"/runs/{waiting['id']}/stop")["status"] == "stopped"
    api.submit(f"/runs/{waiting['id']}/resume")
    api.submit(f"/runs/{member['id']}/stop")
    assert api.finished(waiting["id"])["members"][1]["weight"] > 0

    refusal = api.post(f"/runs/{member['id']}/resume")
    assert refusal.status_code == 409 and "part of the blend" in refusal.text
    new = curved_table(10)
    [graph] = run_onnx(api.get(f"/runs/{waiting['id']}/model.onnx").content, new)
    np.testing.assert_allclose(graph, api.predict(f"/runs/{waiting['id']}", new)["prediction"], rtol=1e-6)


def test_a_blend_takes_two_usable_runs_of_its_own_experiment(api):
    experiment, other = api.experiment(), api.experiment()
    failed = api.train(experiment, **QUICK, optimizer="sgd", learning_rate=1e6, weight_decay=100)
    own, path = experiment["baseline_id"], f"/experiments/{experiment['id']}/blends"
    for ids, status in [
        ([], 422),
        ([own, own], 422),
        ([own, other["baseline_id"]], 404),
        ([own, failed["id"]], 409),
    ]:
        assert api.post(path, json={"run_ids": ids}).status_code == status
    first = blend(api, experiment, own, api.launch(experiment)["id"])
    again = blend(api, experiment, first["id"], own)
    assert again["settings"] == first["settings"]
    api.settle(experiment)


def test_the_recommended_search_ends_in_a_blend_and_never_repeats_a_run(api):
    experiment = api.experiment(make_table(60))
    path = f"/experiments/{experiment['id']}"
    default = api.launch(experiment, model="mlp", seeds=1)
    preview = api.read(f"{path}/searches/recommended")
    searches = [api.submit(f"{path}/searches/recommended") for _ in range(2)]
    assert searches[0]["fits"] == preview["fits"]
    api.submit(f"/searches/{searches[1]['id']}/stop")
    api.settle(experiment)
    runs = {run["id"]: run for run in api.read(f"{path}/runs")["items"]}
    assert len({str(run["settings"]) for run in runs.values()}) == len(runs)
    first, second = ([runs[id] for id in search["run_ids"]] for search in searches)
    assert {run["model"] for run in first} == {"mlp", "linear", "boosting", "forest", "blend"}
    members = {experiment["baseline_id"], default["id"], *searches[0]["run_ids"][:-1]}
    assert set(first[-1]["settings"]["members"]) == members < set(second[-1]["settings"]["members"])
    assert first[-1]["status"] == "finished" and second[-1]["status"] == "stopped"

    nested = f"/searches/{searches[0]['id']}"
    api.submit(f"{nested}/nested", outer_folds=2)
    estimate = wait_for(lambda: (found := api.read(nested)["nested"])["status"] == "finished" and found)
    assert estimate["fits"] == 2 * (len(members) + 1) and len(estimate["folds"]) == 2
