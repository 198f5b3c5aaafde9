"""What every registered family must keep: exact results however it is run, and exports that agree."""

import io

import numpy as np
import polars as pl
import pytest

from lastlook.families.family import Shape
from lastlook.families.registry import trained_families
from lastlook_worker.engine import FitTask
from testbed.rig import Rig, in_small_steps
from testbed.server import as_file, make_table
from tests.engine.support import assert_identical, finish, make_rows, through_checkpoint
from tests.export_support import download, predicted_csv, reproduced, run_onnx, written

every_family = pytest.mark.parametrize("family", trained_families().values(), ids=trained_families())
every_task = pytest.mark.parametrize("classes", [0, 2, 4])


def brief(family):
    return {"max_epochs": 8, "patience": None} if family.iterative else {}


def tasks(family, classes):
    rows = make_rows(classes, train=150)
    settings = family.resolve(brief(family), Shape(150, rows.width, classes))
    return [FitTask(settings, seed, rows) for seed in range(3)]


@every_family
@every_task
def test_neither_slices_checkpoints_nor_neighbours_change_a_bit(family, classes):
    together = tasks(family, classes)
    for task, whole in zip(together, finish(together), strict=True):
        [sliced] = finish([task], 0, through_checkpoint)
        assert (sliced.slices > 1) == (family.name != "linear")
        assert_identical(whole, sliced)


@every_family
def test_the_seed_matters_only_where_the_family_says_so(family):
    first, second, _ = finish(tasks(family, 2))
    assert family.seeded or np.array_equal(first.curve, second.curve)


@every_family
def test_a_run_goes_on_after_a_kill_and_a_stop_as_if_undisturbed(family, tmp_path):
    with Rig(tmp_path) as rig:
        api, settings = rig.api, brief(family) | {"model": family.name, "seeds": 1}
        experiment = api.experiment()
        run = api.launch(experiment, **settings)
        midway = f"SELECT epochs_run > {3 if family.iterative else 0} FROM fits WHERE run_id = {run['id']}"
        rig.bury(rig.add_worker(in_small_steps, when=midway))
        api.submit(f"/runs/{run['id']}/stop")
        rig.add_worker()
        assert api.finished(run["id"])["status"] == "stopped"
        api.submit(f"/runs/{run['id']}/resume")
        assert api.finished(run["id"])["status"] == "finished"
        assert rig.outcome(run["id"]) == rig.outcome(api.train(experiment, **settings)["id"])


@every_family
@pytest.mark.parametrize("task", ["classification", "regression"])
def test_server_bundle_and_onnx_agree_and_the_bundle_reproduces(api, tmp_path, family, task):
    table, new = make_table(task=task), make_table(20, task)
    run = api.train(api.experiment(table, folds=2), model=family.name, **brief(family))
    address, file = f"/runs/{run['id']}", written(new, tmp_path / "new.csv")
    served = api.post(f"{address}/predict?seeds=all", files={"file": as_file(file)}).content

    bundle = download(api, f"{address}/bundle", tmp_path / "model.zip", seeds="all")
    assert predicted_csv(bundle, file) == served
    matches, said = reproduced(bundle, written(table, tmp_path / "table.csv"))
    assert matches, said

    graph = api.get(f"{address}/model.onnx?seeds=all")
    outputs = "^probability_.*$" if task == "classification" else "prediction"
    expected = pl.read_csv(io.BytesIO(served)).select(outputs).to_numpy()
    np.testing.assert_allclose(run_onnx(graph.content, new)[-1].reshape(20, -1), expected, rtol=1e-6)
