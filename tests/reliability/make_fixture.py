"""Writes a small workspace that every later release must open whole, with what this release says of it.

Run `python -m tests.reliability.make_fixture` once for each released format, and keep the earlier files.
"""

import json
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from lastlook.store.backup import back_up
from lastlook.store.upgrade import known_formats
from testbed.rig import Rig, in_small_steps
from testbed.server import QUICK, make_table

FIXTURES = Path(__file__).with_name("workspaces")


def fill(rig):
    """Returns the ids of the experiment, the search and the stopped run."""
    api = rig.api
    experiment = api.experiment(make_table(120, seed=0), name="Fixture")
    path = f"/experiments/{experiment['id']}"
    rig.add_worker()
    network = api.train(experiment, **QUICK, seeds=2)
    api.train(experiment, model="boosting", max_epochs=8, min_leaf_rows=5)
    forest = api.train(experiment, model="forest", trees=5)
    blend = api.submit(f"{path}/blends", run_ids=[experiment["baseline_id"], network["id"], forest["id"]])
    search = api.submit(f"{path}/searches", model="linear", grid={"C": [0.1, 10]})
    api.submit(f"{path}/budgets", model="mlp", fits=1000, reason="To be remembered")
    api.settle(experiment)
    rig.kill_workers()

    stopped = api.launch(experiment, **QUICK, patience=None, seeds=1)
    midway = f"SELECT epochs_run > 5 FROM fits WHERE run_id = {stopped['id']}"
    rig.bury(rig.add_worker(in_small_steps, when=midway))
    api.submit(f"/runs/{stopped['id']}/stop")
    rig.add_worker()
    api.settle(experiment)
    assert api.unlock(experiment, blend, refit=True)["status"] == "finished"
    return experiment["id"], search["id"], stopped["id"]


def record(api, experiment_id, search_id, stopped_id):
    experiment = f"/experiments/{experiment_id}"
    runs = [f"/runs/{run['id']}" for run in api.read(f"{experiment}/runs")["items"]]
    paths = [
        *(f"{experiment}{part}" for part in ("", "/split", "/budgets", "/history", "/final")),
        *(f"{run}{part}" for run in runs for part in ("", "/curves")),
        f"/searches/{search_id}",
        "/datasets",
        "/ledger",
    ]
    rows = make_table(5, seed=1)
    return {
        "answers": {path: api.read(path) for path in paths},
        "rows": rows.write_csv(),
        "predictions": {path: api.predict(path, rows).to_dicts() for path in (*runs, f"{experiment}/final")},
        "stopped_id": stopped_id,
    }


def main():
    with TemporaryDirectory() as folder, Rig(Path(folder, "live")) as rig:
        recorded, copy = record(rig.api, *fill(rig)), Path(folder, "copy")
        back_up(rig.workspace, copy)
        (copy / "recorded.json").write_text(json.dumps(recorded))
        print(shutil.make_archive(FIXTURES / known_formats()[-1], "zip", copy))


if __name__ == "__main__":
    main()
