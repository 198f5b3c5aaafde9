"""Workspaces and bundles of every released format still open whole."""

import json
import shutil

import polars as pl
import pytest

from lastlook.store.check import find_faults
from lastlook.store.upgrade import known_formats
from testbed.rig import Rig
from tests.export_support import predicted_csv
from tests.reliability.make_fixture import FIXTURES

# Made afresh for each answer, so a later release may word them otherwise.
WORDING = {"message", "headline", "steps"}


def as_recorded(rows, recorded):
    """Later releases may add columns."""
    return [{name: row[name] for name in recorded[0]} for row in rows]


def assert_contains(found, recorded):
    """A later release may add fields."""
    if isinstance(recorded, dict):
        for name in recorded.keys() - WORDING:
            assert_contains(found[name], recorded[name])
    elif isinstance(recorded, list):
        for pair in zip(found, recorded, strict=True):
            assert_contains(*pair)
    else:
        assert found == recorded


@pytest.mark.parametrize("format", known_formats())
def test_a_released_workspace_opens_whole(tmp_path, format):
    shutil.unpack_archive(FIXTURES / f"{format}.zip", tmp_path)
    recorded = json.loads((tmp_path / "recorded.json").read_text())
    with Rig(tmp_path) as rig:
        api = rig.api
        assert find_faults(rig.workspace) == []
        for path, answer in recorded["answers"].items():
            # A later release may add families, too.
            assert_contains(api.read(path)[: len(answer)] if "budgets" in path else api.read(path), answer)

        rig.add_worker()
        for path, rows in recorded["predictions"].items():
            predicted = api.predict(path, recorded["rows"].encode()).to_dicts()
            # Another processor may round otherwise.
            assert as_recorded(predicted, rows) == [pytest.approx(row, abs=1e-5) for row in rows]

        path = f"/runs/{recorded['stopped_id']}"
        [before] = recorded["answers"][f"{path}/curves"]
        api.submit(f"{path}/resume")
        run = api.finished(recorded["stopped_id"])
        [after] = api.read(f"{path}/curves")
        assert run["status"] == "finished"
        assert after["epoch"] == list(range(1, run["settings"]["max_epochs"] + 1))
        assert after["val_loss"][: len(before["epoch"])] == before["val_loss"]
        assert after["train_loss"][-1] < before["train_loss"][-1]


@pytest.mark.parametrize("format", known_formats())
def test_a_released_ledger_knows_its_rows_after_edits(tmp_path, format):
    shutil.unpack_archive(FIXTURES / f"{format}.zip", tmp_path)
    with Rig(tmp_path) as rig:
        opened = next(each for each in rig.api.read("/experiments") if each["state"] == "opened")
        [(file,)] = rig.sql("SELECT table_file FROM datasets WHERE id = ?", opened["dataset_id"])
        table = pl.read_parquet(rig.workspace.files.path(file)).with_columns(pl.col(pl.Float64) * 2.54)
        lock = rig.api.experiment(table.reverse(), opened["target"])["test"]
        assert (lock["fresh"], lock["opened"]) == (False, lock["rows"])


@pytest.mark.parametrize(
    "released", sorted(FIXTURES.with_name("bundles").glob("*.zip")), ids=lambda it: it.stem
)
def test_released_bundles_predict_as_they_did(tmp_path, released):
    """Each archive holds new rows, and final bundles with what their release predicted for those."""
    shutil.unpack_archive(released, tmp_path)
    bundles = list(tmp_path.glob("*.zip"))
    assert bundles
    for path in bundles:
        predicted = pl.read_csv(predicted_csv(path, tmp_path / "rows.csv"))
        recorded = pl.read_csv(path.with_suffix(".csv")).to_dicts()
        assert as_recorded(predicted.to_dicts(), recorded) == [
            pytest.approx(row, abs=1e-9) for row in recorded
        ]
