"""What a request gets when it says little: folds, plans, target scales and free text."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import root_mean_squared_log_error

from testbed.server import QUICK, make_table
from tests.export_support import download, reproduced, run_onnx, written


def test_tables_cross_validate_unless_a_request_or_a_column_names_one_validation_set(api):
    def folds(table=None, **fields):
        return api.experiment(table, folds=None, **fields)["folds"]

    def with_sets(*names):
        return make_table(120).with_columns(set=pl.Series(names * (120 // len(names))))

    assert folds() == folds(split={"test_share": 0.3}) == folds(with_sets("train", "train", "test")) == 5
    assert folds(split={"validation_share": 0.2}) == folds(with_sets("train", "validation", "test")) == 1
    few = make_table(120).with_columns(site=pl.int_range(120) % 4)
    assert folds(few, split={"method": "group", "column": "site"}) == 3


def test_the_default_plan_averages_folds_and_seeds(api):
    experiment = api.experiment(folds=2)
    run = api.train(experiment, **QUICK, seeds=2)
    [step, *_] = api.submit(f"/experiments/{experiment['id']}/plan", run_id=run["id"])["steps"]
    assert "average of its 2 cross-validation models" in step and "over 2 seeds" in step


def skewed_table(rows=300):
    table = make_table(rows, "regression")
    return table.with_columns(((pl.col("y") - 90) / 15).exp().round(1), c=(3 * pl.col("c")).exp())


def test_a_log_scale_is_proposed_ranks_by_rmsle_and_predicts_in_the_target_s_units(api):
    table = skewed_table()
    plain = api.experiment(table)
    assert api.read(f"/datasets/{plain['dataset_id']}/suggestions", target="y")["target_scale"] == "log"
    assert (plain["metric"], plain["target_scale"]) == ("rmse", "plain")
    assert "skewed_target" in {finding["kind"] for finding in plain["findings"]}

    experiment = api.experiment(table, target_scale="log")
    run, path = api.train(experiment, **QUICK, learning_rate=0.03), f"/experiments/{experiment['id']}"
    assert experiment["metric"] == "rmsle"
    assert run["score"] < 0.7 * api.finished(plain["baseline_id"])["metrics"]["rmsle"]
    final = api.unlock(experiment, run)
    test = pl.read_csv(api.get(f"{path}/final/predictions.csv").content)
    expected = root_mean_squared_log_error(test["actual"], test["prediction"])
    assert final["results"][0]["metrics"]["rmsle"]["value"] == pytest.approx(expected)

    far = skewed_table(20).with_columns(pl.col("a") * 5)
    for model in (f"{path}/final", f"/runs/{plain['baseline_id']}"):
        served = api.predict(model, far)["prediction"]
        assert served.min() >= 0 and served.max() > 50
        np.testing.assert_allclose(
            run_onnx(api.get(f"{model}/model.onnx").content, far)[0], served, rtol=1e-5
        )
    assert served.min() == 0


@pytest.mark.parametrize(
    ("target", "fields", "cause"),
    [
        (pl.col("a"), {"target_scale": "log"}, "goes down to -"),
        (pl.col("a"), {"metric": "rmsle"}, "goes down to -"),
        (pl.col("a").abs() / 1e6, {"target_scale": "log"}, "never above 1"),
        (pl.col("y"), {"target_scale": "log"}, "predicts classes"),
    ],
)
def test_a_log_scale_that_cannot_work_is_refused(api, target, fields, cause):
    dataset = api.upload(make_table().with_columns(y=target).drop("a"))
    answer = api.post(
        "/experiments", json={"name": cause, "dataset_id": dataset["id"], "target": "y"} | fields
    )
    assert answer.status_code == 422 and cause in answer.json()["detail"]


def test_a_table_of_messages_trains_and_its_names_stay_out(api, tmp_path):
    random = np.random.default_rng(0)
    words = ["".join(random.choice(list("abcdefghij"), 5)) for _ in range(200)]
    is_spam = random.random(300) < 0.4
    table = pl.DataFrame(
        {
            "sender": [" ".join(random.choice(words, 2)).title() for _ in is_spam],
            "message": [
                " ".join([*random.choice(words, 7), "prize" if spam else "lunch"]) for spam in is_spam
            ],
            "y": np.where(is_spam, "spam", "ham"),
        }
    )
    experiment = api.experiment(table)
    assert experiment["features"] == experiment["texts"] == ["message"]
    run = api.train(experiment, model="boosting", max_epochs=5, learning_rate=0.5)
    assert run["metrics"]["accuracy"] == 1
    baseline = f"/runs/{experiment['baseline_id']}"
    new = pl.DataFrame({"message": ["Claim your PRIZE today", "lunch at noon?"]})
    assert api.predict(baseline, new)["prediction"].to_list() == ["spam", "ham"]
    assert "cannot split 'message' into words" in api.get(f"{baseline}/model.onnx").json()["detail"]
    bundle = download(api, f"{baseline}/bundle", tmp_path / "model.zip")
    assert reproduced(bundle, written(table, tmp_path / "table.csv"))[0]
