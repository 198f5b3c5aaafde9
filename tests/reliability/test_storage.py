"""Full disks, damage, backups and upgrades."""

import shutil
import sqlite3
import subprocess
from contextlib import closing, contextmanager

import psutil
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from lastlook.assets import asset_folder
from lastlook.store import upgrade
from lastlook.store.check import find_faults
from lastlook.store.models import Base
from lastlook.store.workspace import Workspace
from testbed.rig import Rig, command, epochs, in_small_steps
from testbed.server import ENDLESS, QUICK, as_file, make_table, wait_for


@contextmanager
def between_commits(rig):
    """A commit that ends gives its journal's space back, and under a cap one could not be rolled back."""
    with rig.workspace.writer.begin():
        yield


@contextmanager
def capped_files(rig):
    processes = [psutil.Process(each.pid) for each in (rig.server, *rig.workers)]
    before = processes[0].rlimit(psutil.RLIMIT_FSIZE)
    with between_commits(rig):
        for process in processes:
            process.rlimit(psutil.RLIMIT_FSIZE, (1000, before[1]))
    yield
    for process in processes:
        process.rlimit(psutil.RLIMIT_FSIZE, before)


@contextmanager
def filled_disk(rig):
    ballast = rig.home.with_name("ballast")
    with between_commits(rig), pytest.raises(OSError, match="No space"):
        ballast.write_bytes(bytes(shutil.disk_usage(rig.home).total))
    yield
    ballast.unlink()


@pytest.fixture(params=[capped_files, filled_disk])
def full(request, tmp_path):
    """A way to fill the disk. Ask for it before `rig`."""
    if request.param is capped_files:
        yield capped_files
        return
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", tmp_path], capture_output=True
    ).returncode:
        pytest.skip("a small disk cannot be mounted here")
    yield filled_disk
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_a_full_disk_is_explained_and_loses_nothing(full, rig, api, experiment):
    rig.add_worker(in_small_steps)
    run = api.launch(experiment, **ENDLESS)
    wait_for(lambda: epochs(api, run))
    small, large = as_file(make_table()), as_file(make_table(50_000))
    with full(rig):
        refused = [
            api.post("/datasets", files={"file": small}),
            api.post("/datasets", files={"file": large}),
            api.post("/experiments", json={"name": "Other", "dataset_id": 1, "target": "y"}),
            api.post(f"/experiments/{experiment['id']}/runs", json=QUICK),
            api.post(f"/runs/{experiment['baseline_id']}/predict", files={"file": small}),
        ]
        for response in refused:
            assert (response.status_code, response.json()["detail"][:16]) == (503, "The disk is full")
        assert api.read(f"/runs/{run['id']}")["status"] == "running"
        stuck = epochs(api, run)

    wait_for(lambda: epochs(api, run) > stuck + 1)
    twin = api.launch(experiment, **ENDLESS)
    wait_for(lambda: epochs(api, twin) > stuck + 1)
    losses = [api.read(f"/runs/{each['id']}/curves")[0]["val_loss"][: stuck + 2] for each in (run, twin)]
    assert losses[0] == losses[1]
    assert api.read(f"/experiments/{experiment['id']}/runs")["total"] == 3
    assert len(api.read("/datasets")) == 1
    assert find_faults(rig.workspace) == []


@pytest.mark.parametrize("full", [filled_disk], indirect=True)
def test_deleting_works_on_a_full_disk(full, rig, api, experiment):
    rig.sql("UPDATE artifacts SET content = zeroblob(2000000)")
    with full(rig):
        assert api.delete(f"/experiments/{experiment['id']}").status_code == 204
        assert api.upload(make_table())["rows"] == 300


def flipped(content):
    return content[:-9] + bytes([content[-9] ^ 1]) + content[-8:]


def damage_cell(rig, table, column, where):
    [(row, content)] = rig.sql(f'SELECT rowid, "{column}" FROM {table} WHERE {where} LIMIT 1')
    rig.sql(f'UPDATE {table} SET "{column}" = ? WHERE rowid = ?', flipped(content), row)


def test_a_damaged_file_is_named_and_its_runs_go_on_once_it_is_put_back(rig, api):
    experiment = api.experiment()
    [(name,)] = rig.sql("SELECT table_file FROM datasets")
    path = rig.workspace.files.folder / name
    sound = path.read_bytes()
    path.write_bytes(flipped(sound))
    rig.add_worker()
    assert f"{name} is missing or damaged" in api.finished(experiment["baseline_id"])["error"]
    response = api.post("/experiments", json={"name": "Other", "dataset_id": 1, "target": "y"})
    assert (response.status_code, name in response.text) == (409, True)
    assert command("check", "--home", rig.home) == (
        1,
        f"The stored file files/{name} is missing or damaged.\n",
    )

    path.write_bytes(sound)
    api.submit(f"/runs/{experiment['baseline_id']}/resume")
    run = api.finished(experiment["baseline_id"])
    assert (run["status"], run["error"]) == ("finished", None)


def test_damaged_models_and_curves_are_never_used(rig, api, experiment):
    damage_cell(rig, "artifacts", "content", "kind = 'weights'")
    damage_cell(rig, "segments", "values", "1")
    rig.add_worker()
    path = f"/runs/{experiment['baseline_id']}"
    for response in (
        api.get(f"{path}/curves"),
        api.get(f"{path}/bundle"),
        api.post(f"{path}/predict", files={"file": as_file(make_table())}),
    ):
        assert (response.status_code, "is damaged" in response.text) == (409, True)
    assert find_faults(rig.workspace) == ["The model of fit 1 is damaged.", "The curve of fit 1 is damaged."]

    final = f"/experiments/{experiment['id']}/final"
    api.submit(final, run_id=experiment["baseline_id"], confirm=experiment["name"])
    wait_for(lambda: "still locked" in api.get(final).text)


def test_a_damaged_checkpoint_fails_only_its_own_run(rig, api, experiment):
    fixed = {"hidden": [8], "max_epochs": 12}
    path = f"/experiments/{experiment['id']}/searches"
    hit, spared = api.submit(path, settings=fixed, grid={"dropout": [0, 0.1]}, seeds=1)["run_ids"]
    rig.bury(rig.add_worker(in_small_steps, when="SELECT max(epochs_run) > 3 FROM fits"))
    damage_cell(rig, "artifacts", "content", f"fit_id = (SELECT id FROM fits WHERE run_id = {hit})")
    rig.add_worker()
    assert "damaged" in api.finished(hit)["error"]
    assert api.finished(spared)["status"] == "finished"


def test_check_notices_a_dropped_trigger_and_a_broken_record(rig, api, experiment):
    assert find_faults(rig.workspace) == []
    rig.sql("DROP TRIGGER run_is_fixed")
    rig.sql("UPDATE runs SET settings = substr(settings, 2)")
    assert find_faults(rig.workspace) == [
        "The trigger run_is_fixed is missing or changed.",
        "The definition of run 1 is damaged.",
    ]
    assert "is damaged" in api.get("/runs/1").json()["detail"]


def test_a_backup_made_during_training_opens_and_trains_on(rig, api, experiment, tmp_path):
    rig.add_worker(in_small_steps)
    run = api.launch(experiment, **ENDLESS)
    wait_for(lambda: epochs(api, run))
    assert command("backup", tmp_path / "copy", "--home", rig.home)[0] == 0
    with Rig(tmp_path / "copy") as copy:
        assert find_faults(copy.workspace) == []
        count = epochs(copy.api, run) + 5
        copy.add_worker()
        wait_for(lambda: min(epochs(copy.api, run), epochs(api, run)) >= count)
        losses = [each.read(f"/runs/{run['id']}/curves")[0]["val_loss"][:count] for each in (api, copy.api)]
    assert losses[0] == losses[1]
    assert [path for path in (tmp_path / "copy").rglob("*") if path.stat().st_mode & 0o077] == []
    code, said = command("backup", tmp_path / "copy", "--home", rig.home)
    assert (code, "not empty" in said) == (1, True)


@pytest.fixture
def workspace(tmp_path):
    with closing(Workspace(tmp_path / "workspace")) as workspace:
        upgrade.upgrade(workspace)
        yield workspace


def test_the_migrations_build_the_models_schema(workspace):
    with workspace.read() as session:
        assert compare_metadata(MigrationContext.configure(session.connection()), Base.metadata) == []


def test_the_journal_is_safe_on_every_sqlite(workspace):
    with workspace.read() as session:
        ask = session.connection().exec_driver_sql
        assert (ask("PRAGMA journal_mode").scalar(), ask("PRAGMA synchronous").scalar()) == ("truncate", 2)


def dump(database):
    with closing(sqlite3.connect(database)) as connection:
        return list(connection.iterdump())


@pytest.mark.parametrize("fails", [False, True])
def test_an_upgrade_backs_up_first_and_is_all_or_nothing(workspace, tmp_path, monkeypatch, fails):
    folder = shutil.copytree(asset_folder("migrations"), tmp_path / "migrations")
    (folder / "versions" / "9000_next.py").write_text(
        f"from alembic import op\nrevision, down_revision = '9000', '{upgrade.known_formats()[-1]}'\n"
        f"def upgrade():\n    op.execute('ALTER TABLE runs ADD COLUMN extra TEXT')\n    assert not {fails}\n"
    )
    monkeypatch.setattr(upgrade, "asset_folder", lambda _: folder)
    before = dump(workspace.database)
    if fails:
        with pytest.raises(AssertionError):
            upgrade.upgrade(workspace)
        assert dump(workspace.database) == before
    else:
        upgrade.upgrade(workspace)
        assert upgrade.stored_format(workspace) == "9000"
        assert find_faults(workspace) == []
    [backup] = workspace.home.glob("before-upgrade-*.db")
    assert dump(backup) == before
