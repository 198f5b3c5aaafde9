"""Once means once, whatever a hurried user does."""

import io

import numpy as np
import polars as pl
import pytest

from testbed.server import ENDLESS, make_table


def lock(api, experiment):
    return api.read(f"/experiments/{experiment['id']}")["test"]


def values_in(api, experiment, column, part="test"):
    return set(column[api.read(f"/experiments/{experiment['id']}/split")[part]])


def parquet(table):
    table.write_parquet(content := io.BytesIO())
    return content.getvalue()


def test_another_experiment_gets_the_same_test_rows(api):
    table = make_table().with_columns(key=pl.col("a") + pl.col("b") * 1000)
    first = api.experiment(table, exclude=["key"], split={"seed": 5})
    disguised = table.sample(fraction=1, shuffle=True, seed=0).select(
        k="key", t="y", p="c", q="b", r="a", s="colour"
    )
    second = api.experiment(parquet(disguised), target="r", exclude=["k", "p"])
    assert values_in(api, second, disguised["k"]) == values_in(api, first, table["key"])
    assert lock(api, first)["fresh"] and lock(api, second)["fresh"]


def test_another_split_is_announced_first_and_recorded_by_both(api):
    first = api.experiment()
    api.train(first)
    request = {"name": "Again", "dataset_id": first["dataset_id"], "target": "y", "split": {"seed": 1}}
    warned = api.post("/experiments", json=request)
    assert warned.status_code == 409
    assert lock(api, first)["fresh"]

    second = api.submit("/experiments", **request, accept_reuse=True)
    rows = pl.Series(range(300))
    used = len(values_in(api, second, rows) - values_in(api, first, rows))
    assert f"{used} were used to develop a model" in warned.json()["detail"]
    for one, other in ((first, second), (second, first)):
        assert (lock(api, one)["fresh"], lock(api, one)["developed"]) == (False, used)
        assert [each["experiment_id"] for each in lock(api, one)["others"]] == [other["id"]]


def test_unlocking_one_experiment_spends_the_other(api):
    table = make_table()
    first, second = api.experiment(table), api.experiment(table, name="Second")
    run = api.train(second)
    shown = api.submit(f"/experiments/{second['id']}/plan", run_id=run["id"])
    assert api.unlock(first, api.train(first))["fresh"]

    stale = {"run_id": run["id"], "confirm": "Second", "digest": shown["digest"]}
    assert api.post(f"/experiments/{second['id']}/final", json=stale).status_code == 409
    assert not lock(api, second)["fresh"]
    assert api.unlock(second, run)["headline"].startswith(
        "Not a fresh test. Of the 60 test rows, 60 were opened"
    )
    assert lock(api, first)["fresh"]


def test_deleting_takes_data_and_models_but_not_the_record(api, server):
    table = make_table()
    first = api.experiment(table)
    run = api.train(first)
    result = api.unlock(first, run)
    original = api.read(f"/datasets/{first['dataset_id']}")["sha256"]
    assert api.delete(f"/datasets/{first['dataset_id']}").status_code == 409
    for path in (f"/experiments/{first['id']}", f"/datasets/{first['dataset_id']}"):
        assert (api.delete(path).status_code, api.get(path).status_code) == (204, 404)
    assert api.get(f"/runs/{run['id']}/curves").status_code == 404
    assert not list((server.home / "files").glob(f"{original}*"))

    [entry] = (each for each in api.read("/ledger") if each["experiment_id"] == first["id"])
    assert (entry["final"], entry["fits_spent"]) == (result, 4)
    assert lock(api, api.experiment(table))["opened"] == 60


def test_deleting_an_experiment_ends_its_runs_and_their_streams(api):
    experiment = api.experiment()
    with api.stream("GET", f"/runs/{api.launch(experiment, **ENDLESS)['id']}/events") as stream:
        api.delete(f"/experiments/{experiment['id']}")
        assert "event: end" in list(stream.iter_lines())


def test_a_correction_does_not_disguise_the_rows(api):
    first = api.experiment(
        make_table().with_columns(pl.col("c").clip(0).replace(0, -200)), reading={"missing_in": {"c": []}}
    )
    api.unlock(first, api.train(first))
    corrected = api.submit(f"/datasets/{first['dataset_id']}/reread", missing=["-200"])
    assert (
        api.submit("/experiments", name="B", dataset_id=corrected["id"], target="y")["test"]["opened"] == 60
    )


def test_appended_rows_leave_old_rows_in_their_sets(api):
    old = make_table()
    first = api.experiment(old)
    grown = api.experiment(pl.concat([old, make_table(100)]))
    rows = pl.Series(range(400))
    for part in ("train", "validation", "test"):
        assert values_in(api, grown, rows, part) & set(range(300)) == values_in(api, first, rows, part)
    assert max(values_in(api, grown, rows)) >= 300


def test_appended_rows_offer_a_fresh_test_set(api):
    old = make_table()
    first = api.experiment(old)
    api.unlock(first, api.train(first))
    dataset = api.upload(pl.concat([old, make_table(100)]))
    earlier = api.read(f"/datasets/{dataset['id']}/earlier")
    assert (earlier["known_rows"], earlier["new_rows"], earlier["opened"]) == (300, 100, True)

    request = {"name": "Later", "dataset_id": dataset["id"], "target": "y"}
    fresh, rows = api.submit("/experiments", **request, fresh_test=True), pl.Series(range(400))
    assert fresh["test"]["fresh"]
    assert min(values_in(api, fresh, rows)) >= 300
    again = api.submit("/experiments", **request | {"name": "Later again"})
    assert values_in(api, again, rows) == values_in(api, fresh, rows)


def test_runs_after_the_unlock_are_labelled_and_never_scored(api):
    table = make_table()
    experiment = api.experiment(table)
    chosen = api.train(experiment)
    api.unlock(experiment, chosen)
    later = api.train(experiment)
    assert (api.read(f"/runs/{chosen['id']}")["after_test"], later["after_test"]) == (False, True)
    again = api.post(
        f"/experiments/{experiment['id']}/final", json={"run_id": later["id"], "confirm": experiment["name"]}
    )
    assert again.status_code == 409
    assert api.predict(f"/runs/{later['id']}", table)["prediction"].null_count() == 60
    assert api.predict(f"/runs/{chosen['id']}", table)["prediction"].null_count() == 0


def test_predictions_for_locked_rows_are_withheld(api):
    table = make_table()
    experiment = api.experiment(table)
    run = api.train(experiment)
    locked = api.read(f"/experiments/{experiment['id']}/split")["test"]
    predicted = api.predict(f"/runs/{run['id']}", table.drop("y"))
    assert predicted["probability_yes"].is_null().arg_true().to_list() == locked
    assert "test row" in predicted["withheld"][locked[0]]
    assert api.predict(f"/runs/{run['id']}", table[locked[:1]])["prediction"].to_list() == [None]


def test_tables_of_few_distinct_values_raise_no_alarm(api):
    def votes(seed):
        return pl.DataFrame(np.random.default_rng(seed).integers(0, 2, (400, 6)), schema=[*"abcdey"])

    first = api.experiment(votes(0))
    run = api.train(first)
    assert api.predict(f"/runs/{run['id']}", votes(2))["prediction"].null_count() == 0
    api.unlock(first, run)
    assert api.experiment(votes(1), split={"seed": 3})["test"]["fresh"]
    assert not api.experiment(votes(0).reverse())["test"]["fresh"]


def test_a_few_shared_rows_do_not_pass_on_a_split_method(api):
    old = make_table()
    api.experiment(old, split={"method": "ordered"})
    other = api.experiment(pl.concat([make_table(), old.tail(3)]))
    assert other["split"]["method"] == "random"
    assert {300, 301, 302} <= values_in(api, other, pl.Series(range(303)))


@pytest.mark.parametrize("method", ["random", "ordered"])
def test_correcting_test_rows_leaves_the_split_as_it_was(api, method):
    table = make_table()
    split = api.read(f"/experiments/{api.experiment(table, split={'method': method})['id']}/split")
    table[split["test"], "c"] = 9.0
    corrected = api.experiment(table, split={"method": method})
    assert api.read(f"/experiments/{corrected['id']}/split") == split


def test_a_table_of_former_training_rows_is_split_anew_and_not_fresh(api):
    table = make_table()
    api.train(api.experiment(table, split={"method": "ordered"}))
    request = {"name": "Part", "dataset_id": api.upload(table.head(100))["id"], "target": "y"}
    assert api.post("/experiments", json=request).status_code == 409
    assert api.submit("/experiments", **request, accept_reuse=True)["test"]["developed"] == 20


def survey(rows, seed, questions=8):
    answers = np.random.default_rng(seed).integers(1, 4, (rows, questions))
    return pl.DataFrame(answers, schema=[f"q{seed}_{i}" for i in range(questions - 1)] + ["y"])


@pytest.mark.parametrize(
    "edit",
    [
        lambda table: table.with_row_index("index"),
        lambda table: table.drop("b").reverse(),
        lambda table: table.with_columns(pl.col("c") * 1000, ab=pl.col("a") * pl.col("b")),
    ],
    ids=["index added", "column dropped", "column rescaled"],
)
def test_rows_are_known_after_their_columns_change(api, edit):
    table = make_table()
    first = api.experiment(table)
    api.unlock(first, {"id": api.finished(first["baseline_id"])["id"]})
    edited = api.experiment(edit(table))
    assert (edited["test"]["opened"], edited["test"]["developed"]) == (60, 0)

    for experiment in (first, edited):
        api.delete(f"/experiments/{experiment['id']}")
        api.delete(f"/datasets/{experiment['dataset_id']}")
    assert api.experiment(parquet(edit(table)))["test"]["opened"] == 60


@pytest.mark.parametrize(("seed", "questions"), [(11, 8), (12, 4)])
def test_a_survey_is_known_after_rows_come_or_go(api, seed, questions):
    table = survey(1100, seed, questions)
    first = api.experiment(table.head(1000))
    api.unlock(first, {"id": api.finished(first["baseline_id"])["id"]})
    assert api.experiment(table.head(999))["test"]["opened"] >= 199
    assert api.experiment(table)["test"]["opened"] == 200

    strangers = survey(1000, seed + 100, questions).rename(
        dict(zip(survey(1, seed + 100, questions).columns, table.columns, strict=True))
    )
    assert api.experiment(strangers)["test"]["fresh"]


def test_tables_that_share_only_a_calendar_are_unrelated(api):
    def shop():
        day = pl.date_range(pl.date(2020, 1, 1), pl.date(2020, 10, 26), eager=True)
        return pl.DataFrame({"day": day, "weekday": day.dt.weekday(), "y": make_table()["a"]})

    api.experiment(shop())
    assert api.experiment(shop(), split={"seed": 1})["test"]["fresh"]


def test_locked_rows_are_withheld_whatever_else_was_changed(api):
    table = make_table().with_row_index("id")
    experiment = api.experiment(table)
    path = f"/runs/{api.train(experiment)['id']}"
    locked = table[api.read(f"/experiments/{experiment['id']}/split")["test"]]
    for change in ({"y": None}, {"y": pl.lit("no")}, {"id": pl.int_range(60)}):
        assert api.predict(path, locked.with_columns(**change))["prediction"].null_count() == 60


def test_an_older_model_does_not_predict_a_fresh_test_set(api):
    old, new = make_table(), make_table(100)
    first = api.experiment(old)
    run = api.train(first)
    api.unlock(first, run)
    later = api.experiment(pl.concat([old, new]), fresh_test=True)
    assert api.predict(f"/runs/{run['id']}", new)["prediction"].null_count() == later["rows"]["test"]


def test_leaving_out_a_column_brings_no_duplicate_of_a_test_row_into_training(api):
    table = pl.concat([make_table(100)] * 3).with_columns(stamp=make_table()["a"] + np.arange(300) * 1e-5)
    first = api.experiment(table)
    second = api.experiment(table, exclude=["stamp"])
    key = table["a"] + 1000 * table["b"]
    train, validation, test = (values_in(api, second, key, part) for part in ("train", "validation", "test"))
    assert test == values_in(api, first, key)
    assert not (train & test or validation & test or train & validation)


def test_a_deliberate_group_split_becomes_the_default(api):
    table = make_table().with_columns(person=pl.int_range(300) // 10)
    api.experiment(table)
    grouped = api.experiment(table, split={"method": "group", "column": "person"})
    assert api.experiment(table)["split"] == grouped["split"]
