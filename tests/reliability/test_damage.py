"""Damage stays local, deleting frees space, and a backup saves what it can."""

import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest
from sqlalchemy import event

from lastlook.store import backup, queue
from lastlook.store.check import find_faults
from lastlook.store.workspace import Workspace
from testbed.rig import command
from testbed.server import ENDLESS, as_file, make_table, wait_for

LEDGER_FILES = [
    "ledger_file FROM experiments",
    "fingerprints_file FROM datasets",
    "sketch_file FROM datasets",
]


def flip(rig, column):
    [(name,)] = rig.sql(f"SELECT {column} WHERE id = 1")
    content = bytearray((path := rig.workspace.files.folder / name).read_bytes())
    content[-9] ^= 1
    path.write_bytes(content)
    return name


def delete(api, experiment):
    for path in (f"/experiments/{experiment['id']}", f"/datasets/{experiment['dataset_id']}"):
        api.delete(path).raise_for_status()


@pytest.mark.parametrize("column", LEDGER_FILES)
def test_a_deleted_items_damaged_record_touches_only_its_own_rows(rig, api, tmp_path, column):
    rig.add_worker()
    used = api.experiment(table := make_table())
    api.unlock(used, api.finished(used["baseline_id"]))
    delete(api, used)
    name = flip(rig, column)

    stranger = api.experiment(make_table().rename({"a": "age", "b": "mass", "c": "pulse"}))
    assert api.unlock(stranger, {"id": stranger["baseline_id"]})["fresh"]
    again = api.experiment(table.with_columns(pl.col("a").round(2)), accept_reuse=True)
    assert not again["test"]["fresh"]
    assert [each["fresh"] for each in api.read("/experiments")] == [False, True]
    assert len(api.read("/ledger")) == 3

    code, said = command("backup", tmp_path / "copy", "--home", rig.home)
    assert (code, f"{name} is missing or damaged" in said) == (0, True)
    assert find_faults(Workspace(tmp_path / "copy")) == [
        f"The stored file files/{name} is missing or damaged."
    ]


def test_an_experiment_whose_own_record_is_damaged_is_listed_as_not_fresh(rig, api, experiment):
    flip(rig, LEDGER_FILES[0])
    assert [each["fresh"] for each in api.read("/experiments")] == [False]
    assert "is damaged" in api.read(f"/experiments/{experiment['id']}")["test"]["message"]


@pytest.mark.parametrize("vacuum", ["as created", "none, as in format 0001"])
def test_deleting_gives_the_databases_space_back(rig, api, experiment, vacuum):
    if vacuum != "as created":
        sqlite3.connect(rig.workspace.database, timeout=60).executescript(
            "PRAGMA auto_vacuum=0; VACUUM"
        ).connection.close()
    before = rig.workspace.database.stat().st_size
    rig.sql("UPDATE artifacts SET content = zeroblob(3000000)")
    delete(api, experiment)
    assert rig.workspace.database.stat().st_size <= before + 20_000
    assert find_faults(rig.workspace) == []


def test_a_start_collects_files_that_nothing_names(rig, experiment):
    kept = set(rig.workspace.files.folder.iterdir())
    rig.workspace.files.put(lambda path: path.write_text("left by a kill"))
    rig.kill_server()
    rig.start_server()
    assert set(rig.workspace.files.folder.iterdir()) == kept


def test_a_backup_outlasts_a_deletion_and_an_interrupted_one(rig, api, experiment, tmp_path, monkeypatch):
    kept, copy_file = api.upload(make_table()), shutil.copy
    (left := tmp_path / "copy.partial/files").mkdir(parents=True)
    for path in left / "half", left.with_name(backup.LOCK), left.with_name("lastlook.db"):
        path.write_text("from a backup that was killed")

    def delete_then_copy(*paths):
        monkeypatch.undo()
        delete(api, experiment)
        return copy_file(*paths)

    monkeypatch.setattr(shutil, "copy", delete_then_copy)
    assert backup.back_up(rig.workspace, tmp_path / "copy") == []
    assert find_faults(Workspace(tmp_path / "copy")) == []
    copied, own = (
        {path.name for path in (home / "files").iterdir()} for home in (tmp_path / "copy", rig.home)
    )
    assert copied == own
    assert api.read(f"/datasets/{kept['id']}")


def test_a_job_can_fail_on_an_sqlite_without_returning(rig, api, experiment, monkeypatch):
    monkeypatch.setattr(sqlite3.dbapi2, "sqlite_version_info", (3, 34, 1))
    workspace = Workspace(rig.home)
    run, statements = api.launch(experiment, **ENDLESS), []
    event.listen(workspace.writer, "before_cursor_execute", lambda *call: statements.append(call[2]))
    queue.claim(workspace, "worker").fail("A reason.")
    assert api.read(f"/runs/{run['id']}")["error"] == "A reason."
    assert statements and not any("RETURNING" in statement for statement in statements)


def test_the_baseline_can_be_stopped_and_resumed_and_an_unlock_waits_for_it(rig, api):
    experiment = api.experiment()
    path = f"/runs/{experiment['baseline_id']}"
    assert api.submit(f"{path}/stop")["status"] == "stopped"
    api.submit(f"{path}/resume")
    rig.workspace.heartbeats.beat("about to start")
    rig.add_worker()
    assert api.unlock(experiment, {"id": experiment["baseline_id"]})["status"] == "finished"


def test_a_request_under_way_can_be_asked_for_its_share(rig, api, experiment):
    path, named = f"/runs/{experiment['baseline_id']}/predict", {"X-Progress": "mine"}
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(api.post, path, files={"file": as_file(make_table())}, headers=named)
        # It has read the file, and waits for a worker.
        wait_for(lambda: api.read("/progress/mine")["share"] == 0.4)
        rig.add_worker()
        assert answer.result().is_success
    wait_for(lambda: api.read("/progress/mine")["share"] is None)
