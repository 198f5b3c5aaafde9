"""Workers that die, freeze or are told to stop, at chosen moments."""

import os
import signal

import psutil
import pytest

from lastlook.store.check import find_faults
from lastlook.supervisor import look_after
from testbed.rig import epochs, in_small_steps
from testbed.server import ENDLESS, QUICK, make_table, wait_for

NETWORK = {"model": "mlp", "hidden": [8], "dropout": 0.2, "max_epochs": 12, "patience": None, "seeds": 2}
BOOSTING = {"model": "boosting", "feature_share": 0.5, "max_epochs": 25, "patience": None}
both_families = pytest.mark.parametrize("settings", [NETWORK, BOOSTING], ids=["network", "boosting"])


def past_epoch(count):
    return f"SELECT max(epochs_run) > {count} FROM fits"


def assert_like_twin(rig, experiment, run):
    run = rig.api.finished(run["id"])
    twin = rig.api.train(experiment, **run["settings"], seeds=run["seeds"])
    assert run["status"] == "finished"
    assert rig.outcome(run["id"]) == rig.outcome(twin["id"])


def is_paused(worker):
    return psutil.Process(worker.pid).status() == psutil.STATUS_STOPPED


@both_families
def test_kills_in_the_middle_of_commits_change_nothing(rig, experiment, settings):
    run = rig.api.launch(experiment, **settings)
    # More kills than a job may suffer in a row, but with progress between them.
    for count in (1, 3, 5, 7, 9, 11):
        rig.bury(rig.add_worker(in_small_steps, when=past_epoch(count)))
        assert epochs(rig.api, run) == count
    rig.kill_server()
    rig.start_server()
    rig.add_worker()
    assert_like_twin(rig, experiment, run)


@both_families
def test_a_stopped_run_resumes_exactly(rig, api, experiment, settings):
    run = api.launch(experiment, **settings)
    rig.bury(rig.add_worker(in_small_steps, when=past_epoch(5)))
    api.submit(f"/runs/{run['id']}/stop")
    rig.add_worker()
    stopped = api.finished(run["id"])
    assert (stopped["status"], epochs(api, run)) == ("stopped", 5)
    assert stopped["score"] is not None
    api.submit(f"/runs/{run['id']}/resume")
    assert_like_twin(rig, experiment, run)


def test_one_run_leaves_a_search_s_stack_and_comes_back(rig, api, experiment):
    fixed = {"hidden": [8], "max_epochs": 12, "patience": None}
    path = f"/experiments/{experiment['id']}/searches"
    ids = api.submit(path, settings=fixed, grid={"dropout": [0, 0.1, 0.3]}, seeds=1)["run_ids"]
    assert len(rig.sql("SELECT id FROM jobs")) == 1
    rig.bury(rig.add_worker(in_small_steps, when=past_epoch(5)))
    api.submit(f"/runs/{ids[1]}/stop")
    rig.add_worker()
    assert [api.finished(id)["status"] for id in ids] == ["finished", "stopped", "finished"]
    api.submit(f"/runs/{ids[1]}/resume")
    for id in ids:
        assert_like_twin(rig, experiment, {"id": id})


@pytest.mark.parametrize("refit", [False, True], ids=["keep", "refit"])
def test_kills_during_the_final_evaluation_end_in_one_result(rig, api, refit):
    table, plan = make_table(), {"refit": True, "epochs": 20} if refit else {}
    twin, experiment = api.experiment(table), api.experiment(table)
    rig.add_worker()
    expected = api.unlock(twin, api.train(twin), **plan)
    run = api.train(experiment)
    rig.kill_workers()

    path = f"/experiments/{experiment['id']}/final"
    frozen = api.submit(path, run_id=run["id"], confirm=experiment["name"], **plan)["plan"]
    if refit:
        midway = "SELECT 1 FROM fits WHERE ending IS NULL AND epochs_run > 5"
        rig.bury(rig.add_worker(in_small_steps, when=midway))
    for stage in ("opened", "scored"):
        reached = f"SELECT stage = '{stage}' FROM final_evaluations WHERE experiment_id = {experiment['id']}"
        rig.bury(rig.add_worker(when=reached))
        assert api.read(path)["results"] == []
        other = {"run_id": experiment["baseline_id"], "confirm": experiment["name"]}
        assert api.post(path, json=other).status_code == 409
    rig.add_worker()
    final = api.unlock(experiment, run, **plan)
    assert final["plan"] == frozen
    assert [each["metrics"] for each in final["results"]] == [each["metrics"] for each in expected["results"]]
    assert rig.sql("SELECT stage FROM final_evaluations") == [("scored",), ("scored",)]


def test_a_refit_that_diverges_leaves_the_test_set_locked(rig, api):
    rig.add_worker()
    experiment = api.experiment(make_table(task="regression", seed=1))
    # Each step multiplies the weights by -1.5: one epoch survives that, and many do not.
    run = api.train(experiment, **QUICK | {"max_epochs": 1, "learning_rate": 0.025, "weight_decay": 100})
    assert run["status"] == "finished"
    path = f"/experiments/{experiment['id']}/final"
    api.submit(path, run_id=run["id"], confirm=experiment["name"], refit=True, epochs=500)
    wait_for(lambda: api.get(path).status_code == 404)
    assert "diverged" in api.get(path).json()["detail"]
    assert api.read(f"/experiments/{experiment['id']}")["test"]["state"] == "locked"
    assert api.unlock(experiment, {"id": experiment["baseline_id"]})["status"] == "finished"


def pause_in_third_epoch(fits, seconds):
    steps = in_small_steps(fits, seconds)
    if steps[0].epochs_run == 3 and steps[0].within_epoch == 0:
        os.kill(os.getpid(), signal.SIGSTOP)
    return steps


def test_a_paused_worker_that_wakes_without_its_lease_changes_nothing(rig, api, experiment):
    run = api.launch(experiment, **NETWORK)
    sleeper = rig.add_worker(pause_in_third_epoch)
    wait_for(lambda: is_paused(sleeper))
    # The successor is stopped short, so that the sleeper wakes to a job that is in another's hands.
    successor = rig.add_worker(in_small_steps, when=past_epoch(6))
    rig.bury(successor)
    assert rig.sql("SELECT worker FROM jobs") == [(successor.name,)]
    os.kill(sleeper.pid, signal.SIGCONT)
    api.finished(run["id"])
    rig.kill_workers()
    rig.add_worker()
    assert_like_twin(rig, experiment, run)


def test_a_worker_that_freezes_while_it_holds_the_database_is_killed(rig, api, experiment):
    run = api.launch(experiment, **NETWORK)
    frozen = rig.add_worker(in_small_steps, when=past_epoch(3), number=signal.SIGSTOP)
    wait_for(lambda: look_after(rig.workspace, frozen.name, frozen.pid) or not frozen.is_alive())
    rig.bury(frozen)
    rig.add_worker()
    assert_like_twin(rig, experiment, run)
    assert find_faults(rig.workspace) == []


def hold_the_interpreter(fits, seconds):
    sum(range(10**15))


def test_a_worker_too_busy_to_beat_keeps_its_job(rig, api, experiment):
    api.launch(experiment)
    busy = rig.add_worker(hold_the_interpreter)
    wait_for(lambda: rig.workspace.heartbeats.silences().get(busy.name, 0) > 2)
    look_after(rig.workspace, busy.name, busy.pid)
    assert rig.workspace.heartbeats.silences()[busy.name] < 2
    assert busy.is_alive()


def die_on_seed_13(fits, seconds):
    from lastlook_worker import engine

    if fits[0].seed == 13:
        os.kill(os.getpid(), signal.SIGKILL)
    return engine.advance(fits, seconds)


def test_a_job_that_keeps_killing_its_worker_fails_and_the_queue_goes_on(rig, api, experiment):
    killer = api.launch(experiment, **QUICK, seeds=[13])
    for _ in range(4):
        rig.bury(rig.add_worker(die_on_seed_13))
    rig.add_worker(die_on_seed_13)
    assert "died 4 times" in api.finished(killer["id"])["error"]
    assert api.train(experiment)["status"] == "finished"


def test_a_busy_worker_takes_over_a_dead_one_s_job(rig, api, experiment):
    runs = [api.launch(experiment, **ENDLESS) for _ in range(2)]
    first, _ = rig.add_worker(), rig.add_worker()
    wait_for(lambda: len(rig.sql("SELECT id FROM jobs WHERE worker IS NOT NULL")) == 2)
    rig.kill_workers(first)
    before = [epochs(api, run) for run in runs]
    wait_for(lambda: all(epochs(api, run) > count for run, count in zip(runs, before, strict=True)), 30)


def never_solved(fits, seconds):
    from lastlook_worker import engine

    steps = engine.advance(fits, seconds)
    while fits[0].settings.model == "linear":
        engine.advance(fits, seconds)
    return steps


def test_stop_ends_a_long_linear_fit_and_frees_its_worker(rig, api, experiment):
    run = api.launch(experiment, model="linear")
    rig.add_worker(never_solved)
    wait_for(lambda: api.read(f"/runs/{run['id']}")["status"] == "running")
    assert api.submit(f"/runs/{run['id']}/stop")["status"] == "stopped"
    assert api.train(experiment)["status"] == "finished"
    rig.kill_workers()
    api.submit(f"/runs/{run['id']}/resume")
    rig.add_worker()
    assert_like_twin(rig, experiment, run)


def test_runs_stopped_before_a_score_are_no_tries(rig, api, experiment):
    path = f"/experiments/{experiment['id']}"
    search = api.submit(f"{path}/searches", grid={"dropout": [0, 0.1]})
    assert api.read(f"{path}/standing")["tries"] == 2
    api.submit(f"/searches/{search['id']}/stop")
    rig.add_worker()
    api.settle(experiment)
    assert api.read(f"{path}/standing")["tries"] == 0
