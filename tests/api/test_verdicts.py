"""What verdicts, plans and results say, where they could mislead."""

import io

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as reference

from testbed.rig import working_rig
from testbed.server import QUICK, make_table, wait_for


def home(experiment):
    return f"/experiments/{experiment['id']}"


def checks(api, experiment, run, **plan):
    return {
        each["kind"]: each
        for each in api.submit(f"{home(experiment)}/plan", run_id=run["id"], **plan)["checks"]
    }


def test_on_pure_noise_nothing_was_learned_is_said_first(api):
    random = np.random.default_rng(3)
    noise = pl.DataFrame(random.normal(size=(200, 80)).round(4)).with_columns(
        y=random.choice(["a", "b"], 200)
    )
    experiment = api.experiment(noise, folds=None)
    run = api.train(experiment, model="mlp", seeds=1)
    versus = api.read(f"{home(experiment)}/standing")["versus"]
    assert versus["verdict"] == "ahead"
    assert versus["floor"] == experiment["floor"]
    assert "othing was learned" in versus["caveat"]
    assert versus["message"].startswith(versus["caveat"])
    assert versus["caveat"] in api.get(str(api.base_url).replace("api/", f"runs/{run['id']}")).text
    assert checks(api, experiment, run)["constant"]["warning"]

    result = api.unlock(experiment, run)
    assert "othing was learned" in result["caveat"]
    assert result["headline"].startswith(result["caveat"])
    assert result["floor"]["log_loss"]["value"] == pytest.approx(np.log(2), abs=0.01)


def test_test_rows_without_the_rare_class_get_no_balanced_accuracy(api):
    table = make_table().with_columns(site=pl.format("site {}", pl.int_range(300) // 15))
    split = {"method": "group", "column": "site"}
    # Seven sites in a row hold the rare class, and the test rows take four of the twenty.
    table = table.with_columns(y=pl.when(pl.int_range(300) < 45).then("y").otherwise(pl.lit("no")))
    for seed in range(20):
        experiment = api.experiment(
            table, name=f"Rare {seed}", split=split | {"seed": seed}, accept_reuse=True, folds=2
        )
        if "yes" not in table["y"][api.read(f"{home(experiment)}/split")["test"]]:
            break
    api.settle(experiment)
    result = api.unlock(experiment, {"id": experiment["baseline_id"]})
    assert not {"balanced_accuracy", "roc_auc", "sensitivity"} & result["results"][0]["metrics"].keys()
    assert any("No test row has the class 'yes'" in note for note in result["notes"])


def test_a_heavy_tail_leaves_the_interval_open_and_gives_no_verdict(api):
    table = make_table(570, "regression").with_columns(y=((pl.col("y") - 100) / 12).exp())
    experiment = api.experiment(table, folds=None)
    run = api.train(experiment, model="boosting")
    assert "no end on the bad side" in checks(api, experiment, run)["width"]["message"]
    result = api.unlock(experiment, run)
    assert result["results"][0]["metrics"]["rmse"]["high"] is None
    assert result["verdict"] is None
    assert "no upper end" in result["headline"]
    assert "gets no verdict against “Baseline”" in result["headline"]
    for page in (f"{api.base_url}..{home(experiment)}/final", f"{home(experiment)}/report.html"):
        assert "with no upper end" in api.get(page).text


def test_a_failed_run_counts_as_a_try(api):
    experiment = api.experiment()
    api.train(experiment)
    failed = api.submit(f"{home(experiment)}/outside-runs", settings={"model": "loop"})
    api.submit(f"/runs/{failed['id']}/reports", error="Gave up")
    assert api.read(f"/runs/{failed['id']}")["status"] == "failed"
    assert api.read(f"{home(experiment)}/standing")["tries"] == 2


def test_a_refit_can_be_cancelled_until_the_rows_open(api):
    experiment = api.experiment()
    run, path = api.train(experiment), f"{home(experiment)}/final"
    assert api.post(f"{path}/cancel").status_code == 409
    started = api.submit(path, run_id=run["id"], confirm=experiment["name"], refit=True, epochs=100_000)
    assert started["can_cancel"]
    wait_for(lambda: api.read(path)["refit_progress"])
    assert api.post(f"{path}/cancel").status_code == 204
    test = api.read(home(experiment))["test"]
    assert (test["state"], test["fresh"]) == ("locked", True)

    result = api.unlock(experiment, run)
    assert (result["status"], result["fresh"], result["can_cancel"]) == ("finished", True, False)
    assert api.post(f"{path}/cancel").status_code == 409
    assert api.read(path) == result


@pytest.mark.parametrize("metric", ["brier", "pr_auc"])
def test_a_result_has_what_reviewers_ask_for(api, metric):
    table = make_table(600)
    experiment = api.experiment(table, metric=metric)
    run = api.train(experiment)
    assert run["score"] == run["metrics"][metric]
    wrong = api.post(f"{home(experiment)}/plan", json={"run_id": run["id"], "subgroups": ["sex"]})
    assert (wrong.status_code, wrong.json()["errors"][0]["field"]) == (422, "subgroups")
    before = checks(api, experiment, run)
    assert list(before) == ["units", "events", "width", "difference", "constant"]

    result = api.unlock(experiment, run, threshold=0.3, subgroups=["colour", "a"])
    rows = pl.read_csv(io.BytesIO(api.get(f"{home(experiment)}/final/predictions.csv").content))
    rows = rows.with_columns(table["colour"][rows["row"]], y=pl.col("actual") == "yes", p="probability_yes")
    assert result["plan"]["subgroups"] == ["a", "colour"]
    own = result["results"][0]["metrics"]
    assert own["sensitivity"]["value"] == pytest.approx(reference.recall_score(rows["y"], rows["p"] > 0.3))
    assert f"{own[metric]['value']:.3f}"[:4] in result["headline"]
    promised = float(before["width"]["message"].split(" wide")[0].split()[-1])
    assert 0.5 < promised / (own[metric]["high"] - own[metric]["low"]) < 2

    red = next(each for each in result["subgroups"] if each["level"] == "red")
    its = rows.filter(colour="red")
    assert (red["rows"], red["events"]) == (its.height, its["y"].sum())
    brier = red["metrics"]["brier"]
    assert brier["low"] < brier["value"] == pytest.approx(reference.brier_score_loss(its["y"], its["p"]))
    assert sum(each["rows"] for each in result["subgroups"] if each["column"] == "a") == rows.height
    assert result["sets"]["rows"] == [experiment["rows"][name] for name in ("train", "validation", "test")]
    for page in (f"{api.base_url}..{home(experiment)}/final", f"{home(experiment)}/report.html"):
        text = api.get(page).text
        for words in ("Brier score", "PR AUC", "Calibration slope", "colour: <b>red", "median (quartiles)"):
            assert words in text


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    """A workspace of their own, since other tests split the same tables."""
    with working_rig(tmp_path_factory.mktemp("real")) as server:
        yield server.api


def test_few_people_are_counted_and_a_baseline_below_the_constant_is_not_advised(real, data):
    split = {"method": "group", "column": "subject#"}
    experiment = real.experiment(data / "parkinsons_updrs.data", "total_UPDRS", split=split, folds=None)
    strongest = real.read(f"{home(experiment)}/profile")["strongest"][0]
    assert (strongest["name"], strongest["strength"] > 0.7) == ("motor_UPDRS", True)

    without = real.submit(f"{home(experiment)}/variants", exclude=["motor_UPDRS"])
    assert real.read(f"{home(without)}/split") == real.read(f"{home(experiment)}/split")
    run = real.train(without, **QUICK)
    standing = real.read(f"{home(without)}/standing")
    assert standing["baseline"]["score"] > max(without["floor"], run["score"])
    assert standing["suggested"]["id"] == run["id"]

    people = pl.read_csv(data / "parkinsons_updrs.data")["subject#"][
        real.read(f"{home(without)}/split")["test"]
    ]
    said = f"{len(people):,} test rows from {people.n_unique()} groups by “subject#”"
    assert said in checks(real, without, run)["units"]["message"]
    result = real.unlock(without, run)
    assert (result["test_rows"], result["units"]) == (said, people.n_unique())
    assert said in result["steps"][-1]
    assert said in real.read(f"{home(without)}/report.json")["methods"]


def test_the_intervals_of_rmse_and_r2_agree(real, data):
    target = "measured log solubility in mols per litre"
    table = pl.read_csv(data / "delaney-processed.csv").select("smiles", target)
    experiment = real.experiment(table, target, split={"method": "scaffold"})
    real.settle(experiment)
    found = real.unlock(experiment, {"id": experiment["baseline_id"]})["results"][0]["metrics"]
    rmse, r2 = found["rmse"], found["r2"]
    variance = rmse["value"] ** 2 / (1 - r2["value"])
    low, high = (1 - rmse[end] ** 2 / variance for end in ("high", "low"))
    assert 0 <= r2["high"] - high < 0.03
    assert 0 <= low - r2["low"] < 0.12


def test_scores_differences_and_the_nested_estimate_compare_like_with_like(real, data):
    split = {"method": "time", "column": "dteday"}
    experiment = real.experiment(
        data / "day.csv", "cnt", split=split, metric="r2", folds=5, exclude=["casual", "registered"]
    )
    path = f"{home(experiment)}/searches"
    search = real.submit(path, model="linear", grid={"alpha": [1, 100]})
    real.settle(experiment)
    compared = real.read(f"{home(experiment)}/comparison", runs=search["run_ids"])
    for run, versus in zip(compared["runs"], compared["versus"], strict=True):
        assert versus["difference"]["value"] == pytest.approx(
            run["score"] - compared["baseline"]["score"], abs=1e-6
        )

    search = real.submit(path, model="linear", grid={"alpha": [1]})
    real.submit(f"/searches/{search['id']}/nested", outer_folds=3)
    nested = wait_for(lambda: (found := real.read(f"/searches/{search['id']}")["nested"])["folds"] and found)
    # The one candidate is the baseline again, so on the same rows they score alike.
    assert nested["baseline_score"] == pytest.approx(nested["score"])
    assert nested["baseline_score"] != pytest.approx(compared["baseline"]["score"])
    assert "On the same rows, the baseline has" in nested["message"]
    assert "prefer the baseline" in nested["message"]
