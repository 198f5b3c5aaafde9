"""Predictions as files, separate test files and later cohorts."""

import numpy as np
import polars as pl
import pytest

from lastlook.client import LastlookError
from lastlook.commands import running
from lastlook.errors import ConflictError
from lastlook.export import bundle_file
from lastlook.schemas import experiment_file
from lastlook_worker import offline
from lastlook_worker.reproduction import reproduce
from testbed.server import as_file, make_table
from tests.export_support import written


def guesses(rows):
    yes = 1 / (1 + (pl.col("b") - 2 * pl.col("a")).exp())
    return rows.select("row_id", probability_no=1 - yes, probability_yes=yes)


def test_a_faulty_file_is_explained_and_spends_nothing(new_experiment, api):
    experiment = new_experiment(folds=3)
    rows = pl.read_csv(api.get(f"/experiments/{experiment.id}/development").content)
    split = experiment.split_rows()
    assert [rows.filter(fold=k)["row_id"].to_list() for k in (1, 2, 3)] == [
        each.validation for each in split.folds
    ]
    good, first = guesses(rows), rows["row_id"][0]

    def upload(table):
        return api.post(f"/experiments/{experiment.id}/outside-predictions", files={"file": as_file(table)})

    for table, words in [
        (good[1:], f"lacks 1 row ({first})"),
        (pl.concat([good, good[:1]]), f"repeats 1 row ({first})"),
        (
            good.with_columns(pl.col("row_id").replace(first, split.test[0])),
            f"({split.test[0]}) that are not among",
        ),
        (good.rename({"probability_no": "probability_nay"}), "no class for 'probability_nay'"),
        (good.with_columns(probability_no=0.9), "do not sum to one"),
        (good.with_columns(pl.col("probability_no").shift()), f"no finite prediction for 1 row ({first})"),
        (good.select("row_id", prediction=pl.lit("yes")), "needs the columns 'probability_no'"),
        (good.drop("row_id"), "no column 'row_id'"),
    ]:
        answer = upload(table)
        assert answer.status_code == 422 and words in answer.json()["detail"], answer.text
    assert len(experiment.history()) == 1

    forms = [
        good,
        good.reverse().drop("probability_no"),
        good.rename(lambda name: name.removeprefix("probability_")),
    ]
    scores = [upload(table).json()["score"] for table in forms]
    assert scores == pytest.approx([scores[0]] * 3) and scores[0] < 0.7 * experiment.floor


def test_downloading_the_rows_counts_as_developing_on_them(new_experiment, client):
    experiment = new_experiment()
    experiment.development()
    experiment.delete()
    with pytest.raises(ConflictError, match="used to develop"):
        client.dataset(experiment.dataset_id).create_experiment("Reshuffled", "y", split={"seed": 1})


def test_a_test_file_is_locked_whole_and_matched_by_name(client, tmp_path):
    train, test = (
        make_table(rows).with_columns(patient_id=pl.int_range(rows) // 4 + at)
        for rows, at in ((200, 0), (60, 45))
    )
    test = pl.concat([test, train[:3]]).with_columns(pl.col("y").str.to_uppercase() + ".").rename({"a": "A"})
    files = [written(table, tmp_path / name) for table, name in ((train, "a.csv"), (test[:, ::-1], "b.csv"))]
    dataset, test_file = map(client.upload, files)
    experiment = dataset.create_experiment("With a test file", "y", test_dataset_id=test_file.id).wait()
    assert (experiment.rows["test"], experiment.rows["unused"], experiment.test.fresh) == (63, 3, True)
    assert experiment.split.method == "group" and experiment.split_rows().test == list(range(63))
    copies, patients = (each.message for each in experiment.findings if each.kind == "overlap")
    assert "Left out 3 rows" in copies and "23 rows of 63 share their 'patient_id'" in patients
    baseline = client.run(experiment.baseline_id)
    assert baseline.predict(files[1])["prediction"].null_count() == 63
    with pytest.raises(ConflictError, match="uses this dataset"):
        test_file.delete()

    final = experiment.unlock(baseline, confirm=experiment.name)
    assert final.results[0].metrics["accuracy"].value > 0.7 and final.notes == []
    assert final.predictions()["actual"].to_list() == [label[:-1].lower() for label in test["y"]]
    assert "with b.csv as the test set" in experiment.report()["methods"]
    bundle, said = bundle_file.load(final.save_bundle(tmp_path / "model.zip")), []
    tables = offline.read_original(bundle, files[0]), offline.read_test_file(bundle, files[1])
    assert reproduce(bundle, tables[0], files[0], said.append, tables[1]) and "test log loss" in "".join(said)
    recipe = experiment_file.parse(experiment.save_file(tmp_path / "again.toml").read_bytes())
    again = running.start(client, recipe, tmp_path).wait()
    assert (again.split_rows(), again.test.opened) == (experiment.split_rows(), 63)


def test_a_test_file_that_cannot_be_scored_is_refused_at_once(client):
    dataset = client.upload(make_table())
    for test, words in [
        (make_table(50).drop("y"), "lacks 'y'"),
        (make_table(50).with_columns(pl.col("y").replace("yes", "Y")), "none has 'yes'"),
        (None, "holds every row"),
    ]:
        with pytest.raises(LastlookError, match=words):
            test_id = dataset.id if test is None else client.upload(test).id
            dataset.create_experiment("Refused", "y", test_dataset_id=test_id)


@pytest.mark.parametrize("spelling", ["yes.", "ja"])
def test_labels_in_a_set_column_are_mapped_or_refused_before_the_opening(new_experiment, spelling):
    is_test = pl.int_range(300) >= 240
    table = make_table().with_columns(
        y=pl.when(is_test).then(pl.col("y").replace("yes", spelling)).otherwise("y"),
        set=pl.when(is_test).then(pl.lit("test")).otherwise(pl.lit("train")),
    )
    experiment = new_experiment(table)
    if spelling == "ja":
        with pytest.raises(ConflictError, match="Nothing was opened"):
            experiment.unlock(experiment.baseline_id, confirm=experiment.name)
        assert experiment.refresh().test.state == "locked"
    else:
        final = experiment.unlock(experiment.baseline_id, confirm=experiment.name)
        assert final.results[0].metrics["accuracy"].value > 0.7


def test_each_later_cohort_is_scored_once_and_remembered(new_experiment, client, api):
    table, later = make_table(task="regression"), make_table(80, "regression")
    experiment, dataset = new_experiment(table), client.upload(later)
    assert (
        api.post(f"/experiments/{experiment.id}/final/cohorts", json={"dataset_id": dataset.id}).status_code
        == 404
    )
    final = experiment.unlock(experiment.baseline_id, confirm=experiment.name)
    cohort = final.score_cohort(dataset)
    errors = final.predict(later)["prediction"] - later["y"]
    assert cohort.fresh and cohort.results[0].metrics["rmse"].value == pytest.approx(
        np.sqrt((errors**2).mean())
    )
    assert cohort.predictions()["row"].to_list() == list(range(80))
    assert final.score_cohort(client.upload(later)).id == cohort.id

    mixed = client.upload(pl.concat([later[:50], table[experiment.split_rows().train[:30]]]).reverse())
    with pytest.raises(ConflictError, match="were used to develop a model and 50 were opened before"):
        final.score_cohort(mixed)
    assert final.score_cohort(mixed, accept_reuse=True).headline.startswith("Not a fresh test")
    assert [each["fresh"] for each in experiment.report()["cohorts"]] == [True, False]
    assert "Later cohorts" in api.get(f"/experiments/{experiment.id}/report.html").text
    assert cohort.id not in [each.id for each in client.experiments()]
    assert api.post(f"/experiments/{cohort.id}/runs", json={"model": "linear"}).status_code == 404

    locked = new_experiment(other := make_table(task="regression"))
    with pytest.raises(ConflictError, match=f"locked test rows of “{locked.name}”"):
        final.score_cohort(client.upload(other[locked.split_rows().test]))

    experiment.delete()
    dataset.delete()
    [entry] = [each for each in client.ledger() if each.experiment_id == cohort.id]
    assert entry.cohort_of == experiment.id and entry.final.results == cohort.results
    edited = client.upload(later.with_columns(pl.col("a") * 2.54))
    lock = edited.create_experiment(f"After {experiment.name}", "y", accept_reuse=True).test
    assert lock.opened == lock.rows


def test_a_test_file_is_read_in_the_units_of_training(client):
    def laps(rows, slowest):
        seconds = np.random.default_rng(rows).integers(900, slowest, rows)
        return make_table(rows).with_columns(
            lap=pl.Series([f"{each // 60}:{each % 60:02}" for each in seconds]),
            y=pl.col("a") + pl.Series(seconds),
        )

    # Alone, laps under 25:00 would pass for times of day.
    dataset, test_file = client.upload(laps(200, 1600)), client.upload(laps(60, 1490))
    experiment = dataset.create_experiment("Laps", "y", test_dataset_id=test_file.id).wait()
    final = experiment.unlock(client.run(experiment.baseline_id), confirm=experiment.name)
    assert final.results[0].metrics["rmse"].value < 20
