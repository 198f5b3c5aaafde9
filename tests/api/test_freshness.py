"""Used rows are never called fresh, and unused rows never spent."""

import io
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from testbed.rig import working_rig
from testbed.server import QUICK, make_table

RANDOM = {"method": "random"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """One of their own, because these tests spend real tables."""
    with working_rig(tmp_path_factory.mktemp("workspace")) as server:
        yield server


def opened(api, *arguments, **fields):
    experiment = api.experiment(*arguments, **fields)
    api.unlock(experiment, api.finished(experiment["baseline_id"]))
    return experiment


def delete(api, experiment):
    for path in (f"/experiments/{experiment['id']}", f"/datasets/{experiment['dataset_id']}"):
        api.delete(path).raise_for_status()


def rows_of(api, experiment):
    return api.read(f"/experiments/{experiment['id']}/split")


def create(api, experiment, name, **fields):
    request = {"name": name, "dataset_id": experiment["dataset_id"], "target": experiment["target"]}
    return api.post("/experiments", json=request | fields)


def entry_of(api, experiment):
    return next(each for each in api.read("/ledger") if each["experiment_id"] == experiment["id"])


def assert_same_rows(api, first, table):
    again = api.experiment(table, first["target"])
    assert api.read(f"/datasets/{again['dataset_id']}/earlier")["fresh_test_rows"] == 0
    assert rows_of(api, again) == rows_of(api, first)
    assert (again["test"]["fresh"], again["test"]["opened"]) == (False, first["rows"]["test"])


@pytest.mark.parametrize(
    ("file", "separator", "target", "edit"),
    [
        ("titanic_train.csv", ",", "Survived", pl.col("Age").fill_null(pl.median("Age"))),
        ("bank.csv", ";", "y", pl.col("job", "marital", "education", "contact", "month").rank("dense")),
        ("penguins.csv", ",", "species", pl.col("^.*_mm$") / 25.4),
    ],
    ids=["filled", "label-encoded", "other units"],
)
def test_a_cleaned_table_keeps_its_rows_after_deletion(api, data, file, separator, target, edit):
    table = pl.read_csv(data / file, separator=separator, null_values="NA")
    first = opened(api, table, target)
    split = rows_of(api, first)
    delete(api, first)
    again = api.experiment(table.with_columns(edit), target)
    # Filling can make duplicates of two rows in different sets, and then one of them is left out.
    assert all(set(rows) <= set(split[name]) for name, rows in rows_of(api, again).items())
    assert (again["test"]["fresh"], again["test"]["opened"]) == (False, len(split["test"]))


@pytest.mark.parametrize("decimals", [9, 4])
def test_rounding_hides_no_row(api, decimals):
    table = pl.DataFrame(np.random.default_rng(decimals).normal(size=(1000, 4)), schema=[*"pqry"])
    assert_same_rows(api, opened(api, table), table.select(pl.all().round(decimals)))


def test_a_wide_table_is_known_with_its_columns_in_another_order(api):
    table = pl.DataFrame(np.random.default_rng(0).normal(size=(200, 120))).rename({"column_0": "y"})
    assert_same_rows(api, opened(api, table), table.select(pl.col(table.columns[::-1]).round(3)))


def test_a_round_through_pandas_with_a_logged_target_hides_no_row(api):
    table = make_table(600, "regression").with_columns(pl.col("colour").replace("red", "None"))
    frame = pd.read_csv(io.StringIO(table.write_csv()))
    logged = frame.assign(y=np.log(frame["y"])).to_csv(index=False).encode()
    first = api.experiment(table)
    run = api.train(first)
    withheld = api.predict(f"/runs/{run['id']}", logged)["withheld"]
    assert withheld.is_not_null().arg_true().to_list() == rows_of(api, first)["test"]
    assert f"“{first['name']}”" in withheld.drop_nulls()[0]
    api.unlock(first, run)
    assert_same_rows(api, first, logged)


def test_a_file_pasted_under_itself_has_no_fresh_rows(api):
    table = make_table()
    experiment = api.experiment(pl.concat([table, table]), split={"method": "ordered"}, accept_reuse=True)
    assert (experiment["test"]["fresh"], experiment["test"]["developed"]) == (False, 120)


def test_a_deleted_sheet_is_known_when_read_in_another_way(api):
    table = make_table().with_columns(pl.col("c").clip(-0.5).replace(-0.5, -99))
    with xlsxwriter.Workbook(content := io.BytesIO()) as book:
        table.write_excel(book)
    delete(api, opened(api, content.getvalue(), reading={"missing_in": {"c": []}}))
    file = {"file": ("book.xlsx", content.getvalue())}
    dataset = api.post("/datasets", files=file, data={"options": '{"missing": ["-99"]}'}).json()
    assert dataset["columns"][2]["missing"] > 50
    earlier = api.read(f"/datasets/{dataset['id']}/earlier")
    assert (earlier["new_rows"], earlier["opened_rows"]) == (0, 60)


def test_no_value_or_name_stays_in_clear_after_deletion(api, server):
    table = make_table().with_columns(diagnosis=pl.Series(["zoonosis", "xerostomia"] * 150))
    delete(api, opened(api, table))
    secrets = [b"zoonosis", b"diagnosis", table["a"].to_numpy()[:1].tobytes()]
    archives = [path for path in (server.home / "files").iterdir() if zipfile.is_zipfile(path)]
    assert archives
    for path in archives:
        with zipfile.ZipFile(path) as archive:
            assert not any(each in archive.read(name) for name in archive.namelist() for each in secrets)


def test_rows_that_cannot_be_told_apart_are_not_fresh_until_the_user_says_so(api, lookalikes):
    used, strangers = lookalikes
    opened(api, used)
    dataset = api.upload(strangers)
    path, request = (
        f"/datasets/{dataset['id']}",
        {"name": "Doubt", "dataset_id": dataset["id"], "target": "y"},
    )
    assert [doubt["same_rows"] for doubt in api.read(f"{path}/doubts")] == [None]
    assert "cannot be told from" in api.post("/experiments", json=request).json()["detail"]

    api.post(f"{path}/answer", json={"same_rows": False}).raise_for_status()
    experiment = api.submit("/experiments", **request)
    assert experiment["test"]["fresh"] and experiment["test"]["declared_unlike"]
    api.post(f"{path}/answer", json={"same_rows": True}).raise_for_status()
    assert not api.read(f"/experiments/{experiment['id']}")["test"]["fresh"]


def test_the_api_gets_the_proposed_split_and_a_false_start_costs_nothing(api, data):
    mistake = api.experiment(data / "parkinsons_updrs.data", "total_UPDRS", split=RANDOM)
    api.finished(mistake["baseline_id"])
    delete(api, mistake)
    experiment = api.experiment(data / "parkinsons_updrs.data", "total_UPDRS")
    assert (experiment["split"]["method"], experiment["split"]["column"]) == ("group", "subject#")
    assert experiment["test"]["fresh"] and entry_of(api, mistake)["abandoned"]
    assert "Abandoned after the baseline" in api.get(f"/experiments/{experiment['id']}/report.html").text


def test_a_replaced_experiment_costs_nothing_and_cannot_go_on(api):
    first = api.experiment()
    second = create(api, first, "Replacement", split={"seed": 1}).json()
    assert second["test"]["fresh"]
    refused = api.post(f"/experiments/{first['id']}/runs", json=QUICK)
    assert (refused.status_code, "replaced by “Replacement”" in refused.text) == (409, True)
    api.delete(f"/experiments/{second['id']}")
    assert api.train(first)["status"] == "finished"


def test_an_exported_baseline_has_used_its_rows(api):
    first = api.experiment()
    api.finished(first["baseline_id"])
    api.get(f"/runs/{first['baseline_id']}/bundle").raise_for_status()
    api.delete(f"/experiments/{first['id']}")
    assert create(api, first, "After export", split={"seed": 1}).status_code == 409


def test_shares_move_test_rows_only_with_consent(api):
    first = api.experiment()
    api.train(first)
    more = create(api, first, "More validation", split={"validation_share": 0.3}).json()
    assert rows_of(api, more)["test"] == rows_of(api, first)["test"]
    assert more["rows"]["validation"] == pytest.approx(90, abs=1)

    refused = create(api, first, "Less test", split={"test_share": 0.1})
    assert (refused.status_code, first["name"] in refused.json()["detail"]) == (409, True)
    assert entry_of(api, first)["test"]["fresh"]


def test_a_trial_on_the_first_days_does_not_stunt_the_whole_table(api, data):
    days = pl.read_csv(data / "day.csv")
    opened(api, days.head(60), "cnt")
    whole = api.experiment(days, "cnt")
    assert whole["test"]["fresh"]
    assert [whole["rows"][each] for each in ("train", "validation", "test")] == pytest.approx(
        [439, 146, 146], abs=1
    )


def test_training_takes_in_the_past_as_a_series_grows(api):
    series = make_table(1400).with_columns(day=pl.date(2020, 1, 1) + pl.duration(days=pl.int_range(1400)))
    for rows in range(200, 1401, 200):
        experiment = opened(api, series.head(rows), fresh_test=rows > 200)
        split = rows_of(api, experiment)
        assert experiment["test"]["fresh"]
        assert split["train"] + split["validation"] + split["test"] == list(range(rows))
        assert len(split["train"]) >= 0.59 * rows


def test_many_rows_without_a_group_need_an_answer(api):
    person = pl.Series("patient_id", [f"p{row // 10}" if row % 10 == 0 else None for row in range(300)])
    dataset = api.upload(make_table().with_columns(person))
    split = {"method": "group", "column": "patient_id"}
    request = {"name": "Merged cells", "dataset_id": dataset["id"], "target": "y", "split": split}
    assert "270 of the 300 rows have no 'patient_id'" in api.post("/experiments", json=request).text
    rows = rows_of(api, api.submit("/experiments", **request | {"split": split | {"ungrouped": "above"}}))
    people = [{row // 10 for row in rows[each]} for each in ("train", "validation", "test")]
    assert sum(map(len, people)) == 30


def test_the_ledger_names_files_and_the_experiments_that_share_rows(api):
    first = opened(api)
    assert create(api, first, first["name"]).json()["errors"][0]["field"] == "name"
    second = create(api, first, "Sharing").json()
    entry = entry_of(api, second)
    assert (entry["dataset_name"], entry["test"]["fresh"]) == ("table.csv", False)
    assert [each["name"] for each in entry["shares_rows_with"]] == [first["name"]]


def test_naming_the_layers_changes_no_other_setting(api):
    experiment = api.experiment()
    plain, named = (api.launch(experiment, model="mlp", **more)["settings"] for more in ({}, {"hidden": [8]}))
    assert named == plain | {"hidden": [8]}
