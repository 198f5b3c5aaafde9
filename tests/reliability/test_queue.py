"""Runs that share workers and a database do each other no harm."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

from sqlalchemy import select

from lastlook.store.models import Job
from testbed.rig import epochs, in_small_steps
from testbed.server import ENDLESS, QUICK, make_table, wait_for

LONG_BOOSTING = {"model": "boosting", "max_epochs": 10_000, "patience": None}


def test_a_very_long_epoch_shows_progress_and_stops_before_its_end(rig, api):
    rig.add_worker()
    experiment = api.experiment(make_table(30_000))
    run = api.launch(experiment, model="mlp", hidden=[1024, 1024], batch_size=1, seeds=1)
    shares = set()

    def has_moved_twice():
        shares.add(api.read(f"/runs/{run['id']}")["fits"][0]["within_epoch"])
        return len(shares - {0}) > 1

    wait_for(has_moved_twice)
    api.submit(f"/runs/{run['id']}/stop")
    assert (api.finished(run["id"])["status"], epochs(api, run)) == ("stopped", 0)


def test_a_diverging_fit_leaves_its_stack_unharmed(rig, api):
    experiment = api.experiment(make_table(task="regression"))
    fixed = {"hidden": [8], "max_epochs": 15, "optimizer": "sgd"}
    path = f"/experiments/{experiment['id']}/searches"
    sound, wild = api.submit(path, settings=fixed, grid={"learning_rate": [0.01, 1e6]}, seeds=2)["run_ids"]
    assert len(rig.sql("SELECT DISTINCT job_id FROM fits WHERE run_id IN (?, ?)", sound, wild)) == 1
    rig.add_worker()
    assert "diverged" in api.finished(wild)["error"]
    assert api.post(f"/runs/{wild}/resume").status_code == 409
    api.finished(sound)
    alone = api.train(experiment, model="mlp", **fixed, learning_rate=0.01, seeds=2)
    assert rig.outcome(sound) == rig.outcome(alone["id"])


def paced(fits, seconds):
    """Slow enough that 10,000 rounds outlast a test's time limit, however fast the machine."""
    time.sleep(0.02)
    return in_small_steps(fits, seconds)


def test_a_short_run_behind_long_ones_gets_its_turn(rig, api, experiment):
    rig.add_worker(paced)
    long = [api.launch(experiment, **settings) for settings in (ENDLESS, LONG_BOOSTING, ENDLESS)]
    wait_for(lambda: all(epochs(api, run) for run in long))
    assert api.train(experiment)["status"] == "finished"
    assert {api.read(f"/runs/{run['id']}")["status"] for run in long} == {"running"}


def slow_to_resume(fits, seconds):
    """As boosting is on a large table."""
    if fits[0].state and not fits[0].state.derived:
        time.sleep(0.5)
    return paced(fits, seconds)


def test_a_run_that_is_slow_to_resume_still_makes_progress_in_each_turn(rig, api, experiment):
    runs = [api.launch(experiment, **LONG_BOOSTING) for _ in range(2)]
    rig.add_worker(paced)
    wait_for(lambda: all(epochs(api, run) for run in runs))
    rig.kill_workers()
    # Far behind, the first is owed the worker as soon as the second has had one slice.
    rig.sql("UPDATE jobs SET served = -1000, worker = NULL")
    rig.sql("UPDATE jobs SET served = 0, urgent = 1 WHERE id = (SELECT max(id) FROM jobs)")
    before = [epochs(api, run) for run in runs]
    rig.add_worker(slow_to_resume)
    wait_for(lambda: epochs(api, runs[0]) > before[0])
    assert epochs(api, runs[1]) > before[1] + 1


def test_the_first_of_many_launches_does_not_wait_ever_longer(rig, api, experiment):
    def lag_after(launches):
        for _ in range(launches):
            api.launch(experiment, **ENDLESS)
        with rig.workspace.read() as session:
            served = session.scalars(select(Job.served)).all()
        return max(served) - min(served)

    assert lag_after(5) == lag_after(20)


def test_settings_that_cannot_fit_are_refused_with_the_estimate(api, experiment):
    response = api.post(f"/experiments/{experiment['id']}/runs", json={"model": "mlp", "hidden": [4096] * 8})
    assert response.status_code == 422
    assert "would need about" in response.json()["detail"]


def test_many_writers_never_meet_a_locked_database(rig, api, experiment):
    for _ in range(3):
        rig.add_worker(in_small_steps)

    def work(number):
        run = api.launch(experiment, **QUICK | {"max_epochs": 3, "seeds": [number]})
        assert api.patch(f"/runs/{run['id']}", json={"note": str(number)}).is_success
        api.upload(make_table(50, seed=number))
        return api.finished(run["id"])

    with ThreadPoolExecutor(12) as pool:
        runs = list(pool.map(work, range(12)))
    assert [(run["status"], run["note"]) for run in runs] == [("finished", str(n)) for n in range(12)]


def next_epochs(api, run, last_id):
    """One connection's first `curves` event, with its id. No epochs means that the stream has ended."""
    event = {}
    with api.stream("GET", f"/runs/{run['id']}/events", headers={"Last-Event-ID": last_id}) as response:
        for line in response.iter_lines():
            name, _, value = line.partition(": ")
            event[name] = value
            if not line and event.get("event") == "curves":
                return json.loads(event["data"]), event["id"]
    return [], last_id


def test_a_stream_resumed_after_every_event_and_a_restart_misses_and_repeats_nothing(rig, experiment):
    run = rig.api.launch(experiment, **ENDLESS | {"max_epochs": 40})
    rig.bury(rig.add_worker(in_small_steps, when="SELECT max(epochs_run) > 5 FROM fits"))
    seen, last_id = next_epochs(rig.api, run, "0")
    rig.kill_server()
    rig.start_server()
    rig.add_worker(in_small_steps)
    while (news := next_epochs(rig.api, run, last_id))[0]:
        seen, last_id = seen + news[0], news[1]
    for whole in rig.api.read(f"/runs/{run['id']}/curves"):
        parts = [part for part in seen if part["fit_id"] == whole["fit_id"]]
        assert [epoch for part in parts for epoch in part["epoch"]] == list(range(1, 41))
        assert [loss for part in parts for loss in part["val_loss"]] == whole["val_loss"]
