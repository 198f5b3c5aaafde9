"""Random kills under mixed work, audited against a workspace where nothing is killed."""

import json
import random
import secrets
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from threading import Event

import httpx
import polars as pl

from lastlook.protocol.task import ACTIVE
from lastlook.store.check import find_faults
from lastlook.store.queue import MAX_CRASHES
from testbed.rig import Rig
from testbed.server import as_file, make_table, wait_for

USERS = WORKERS = 2
TABLES = {"classification": make_table(600, seed=1), "regression": make_table(600, "regression", seed=2)}
NETWORK = {"hidden": [16], "dropout": 0.1, "max_epochs": 60, "patience": None}
RUNS = [
    {"model": "mlp", **NETWORK},
    {"model": "boosting", "max_epochs": 100, "patience": None},
    {"model": "forest", "trees": 40},
]
SEARCH = {"settings": NETWORK, "grid": {"learning_rate": [0.001, 0.01, 0.1]}, "seeds": 2}


class User:
    """Takes one experiment after another from upload to result, and notes what was acknowledged."""

    def __init__(self, rig, seed):
        self.rig, self.random = rig, random.Random(seed)
        self.acknowledged, self.finals = [], []
        self.is_writing, self.resumed = False, 0

    def send(self, method, path, **request):
        """Again and again until a server answers."""

        def attempt():
            self.is_writing = method != "GET"
            try:
                return self.rig.api.request(method, path, **request)
            except httpx.TransportError:
                return None
            finally:
                self.is_writing = False

        response = wait_for(attempt)
        assert response.status_code < 500, response.text
        return response

    def create(self, kind, path, **request):
        made = self.send("POST", path, **request).raise_for_status().json()
        self.acknowledged.append((f"/{kind}/{made['id']}", made["created_at"]))
        return made

    def create_named(self, task, fields):
        """A request whose answer was lost may have taken its name, so each attempt has another."""
        while True:
            name = f"{task} {secrets.token_hex(4)}"
            try:
                return self.create("experiments", "/experiments", json=fields | {"name": name, "folds": 1})
            except httpx.HTTPStatusError as refusal:
                assert refusal.response.json()["errors"][0]["field"] == "name"

    def wait_for_end(self, path):
        def ended():
            found = self.send("GET", path).raise_for_status().json()
            return found["status"] not in ACTIVE and found

        return wait_for(ended, 600)

    def work(self, enough):
        while not enough.is_set():
            self.experiment(self.random.choice(list(TABLES)))

    def experiment(self, task):
        dataset = self.create("datasets", "/datasets", files={"file": as_file(TABLES[task])})
        fields = {"dataset_id": dataset["id"], "target": "y"}
        experiment = self.create_named(task, fields)
        path = f"/experiments/{experiment['id']}"
        ids = [self.create("runs", f"{path}/runs", json=settings)["id"] for settings in RUNS]
        ids += self.create("searches", f"{path}/searches", json=SEARCH)["run_ids"]

        time.sleep(self.random.random())
        stopped = f"/runs/{self.random.choice(ids)}"
        self.send("POST", f"{stopped}/stop").raise_for_status()
        if self.wait_for_end(stopped)["status"] == "stopped":
            self.resumed += 1
            # Refused if a resume whose answer was lost has gone through. Every run must finish in the end.
            self.send("POST", f"{stopped}/resume")
        for id in (experiment["baseline_id"], *ids):
            self.wait_for_end(f"/runs/{id}")

        blend = self.create("runs", f"{path}/blends", json={"run_ids": ids[: len(RUNS)]})["id"]
        self.wait_for_end(f"/runs/{blend}")

        plan = {"run_id": self.random.choice([*ids, blend, blend]), "refit": self.random.random() < 0.5}
        # Every other unlock has an outside run as its baseline.
        if len(self.finals) % 2 == 0:
            plan["baseline_id"] = add_outside_run(self.send, path)
        final = (
            self.send("POST", f"{path}/final", json=plan | {"confirm": experiment["name"]})
            .raise_for_status()
            .json()
        )
        self.acknowledged.append((f"{path}/final", final["created_at"]))
        self.finals.append((task, f"{path}/final", plan))
        if self.wait_for_end(f"{path}/final")["status"] == "waiting":
            answer_outside_run(self.send, path, plan["baseline_id"])
            self.wait_for_end(f"{path}/final")


def guesses(send, address):
    rows = pl.read_csv(send("GET", address).raise_for_status().content)
    rows = rows.filter(fold=1) if "fold" in rows.columns else rows
    yes = 1 / (1 + (-pl.col("a")).exp())
    return {"file": as_file(rows.select("row_id", probability_yes=yes, prediction=100 + 20 * pl.col("a")))}


def add_outside_run(send, path):
    files = guesses(send, f"{path}/development")
    run_id = send("POST", f"{path}/outside-predictions", files=files).raise_for_status().json()["id"]
    send("POST", f"/runs/{run_id}/repeat", files=files).raise_for_status()
    return run_id


def answer_outside_run(send, path, run_id):
    files = guesses(send, f"{path}/final/features")
    send("POST", f"{path}/final/answers", params={"run_id": run_id}, files=files).raise_for_status()


def strike(rig, users, chance, tally):
    """One kill. It waits a little for a moment when there is work to interrupt."""
    victim = chance.choice(["worker", "worker", "server", "everything"])
    time.sleep(chance.uniform(0, 0.8))
    give_up = time.monotonic() + 3
    while True:
        jobs = {
            name: job
            for name, *job in rig.sql("SELECT worker, kind, crashes FROM jobs WHERE worker NOT NULL")
        }
        busy = [worker for worker in rig.workers if worker.name in jobs]
        has_work = any(user.is_writing for user in users) if victim == "server" else busy
        # A job that is killed again and again before it gets anywhere is meant to fail.
        is_fair = all(crashes < MAX_CRASHES - 2 for _, crashes in jobs.values())
        if is_fair and (has_work or time.monotonic() > give_up):
            break
        time.sleep(0.01)
    time.sleep(chance.uniform(0, 0.02))

    tally[f"Kills of: {victim}"] += 1
    interrupted = set()
    if victim != "worker":
        interrupted |= {"a writing request" for user in users if user.is_writing}
        rig.kill_server()
    if victim != "server":
        workers = [chance.choice(busy or rig.workers)] if victim == "worker" else list(rig.workers)
        for worker in workers:
            worker.kill()
        rig.kill_workers(*workers)
        for worker in workers:
            held = rig.sql("SELECT kind FROM jobs WHERE worker = ?", worker.name)
            interrupted |= {"a final evaluation" if kind == "final" else "training" for (kind,) in held}
            rig.add_worker()
    if victim != "worker":
        rig.start_server()
    tally["Kills that interrupted work"] += bool(interrupted)
    tally.update(f"Kills that interrupted {what}" for what in interrupted)


def audit(rig, calm, users, tally):
    """Compare a workspace with twins that are made in one where nothing is killed."""

    @cache
    def twin_experiment(task):
        return calm.api.experiment(TABLES[task])

    def train(experiment, settings):
        if json.loads(settings)["model"] != "blend":
            return calm.api.train(experiment, **json.loads(settings))
        ids = [calm.api.train(experiment, **each)["id"] for each in RUNS]
        return calm.api.finished(
            calm.api.submit(f"/experiments/{experiment['id']}/blends", run_ids=ids)["id"]
        )

    @cache
    def twin_outcome(task, settings):
        return calm.outcome(train(twin_experiment(task), settings)["id"])

    @cache
    def twin_result(task, settings, refit, outside):
        experiment, plan = calm.api.experiment(TABLES[task]), {"refit": refit}
        path, run = f"/experiments/{experiment['id']}", train(experiment, settings)
        if outside:
            plan["baseline_id"] = add_outside_run(calm.api.request, path)
            calm.api.unlock(experiment, run, **plan)
            answer_outside_run(calm.api.request, path, plan["baseline_id"])
        return scores(calm.api.unlock(experiment, run, **plan))

    def scores(final):
        return [result["metrics"] for result in final["results"]]

    def settings_of(run_id):
        run = rig.api.read(f"/runs/{run_id}")
        return json.dumps(
            {"model": "blend"} if run["model"] == "blend" else run["settings"] | {"seeds": run["seeds"]}
        )

    def checks():
        for user in users:
            for path, created_at in user.acknowledged:
                yield (
                    "Acknowledged actions present",
                    path,
                    rig.api.get(path).json().get("created_at") == created_at,
                )
            for task, path, plan in user.finals:
                tally["Unlocks with an outside run"] += "baseline_id" in plan
                twin = twin_result(task, settings_of(plan["run_id"]), plan["refit"], "baseline_id" in plan)
                yield "Results equal to their twins", path, scores(rig.api.read(path)) == twin != []
        runs = "SELECT r.id, e.name FROM runs r JOIN experiments e ON e.id = experiment_id"
        for id, name in rig.sql(f"{runs} WHERE role != 'refit' AND model != 'outside'"):
            task = name.split()[0]
            tally[f"Runs of the family {json.loads(settings_of(id))['model']}"] += 1
            yield "Runs equal to their twins", id, rig.outcome(id) == twin_outcome(task, settings_of(id))
        for id, count in rig.sql("SELECT experiment_id, count(*) FROM final_evaluations GROUP BY 1"):
            yield "Unlocked experiments with one result", id, count == 1

    for promise, subject, is_kept in checks():
        tally[promise] += is_kept
        if not is_kept:
            yield f"{promise}: not {subject}"
    yield from find_faults(rig.workspace)


def crash_test(folder, kills, seed):
    """What was counted, and the faults. The seed fixes the work and the victims, but not the timing."""
    chance, tally, enough = random.Random(seed), Counter(), Event()
    with Rig(folder / "shaken") as rig, Rig(folder / "calm") as calm, ThreadPoolExecutor(USERS) as pool:
        for _ in range(WORKERS):
            rig.add_worker()
        users = [User(rig, chance.random()) for _ in range(USERS)]
        working = [pool.submit(user.work, enough) for user in users]
        try:
            for _ in range(kills):
                strike(rig, users, chance, tally)
        finally:
            enough.set()
        for future in working:
            future.result()
        wait_for(lambda: not rig.sql("SELECT id FROM jobs"))
        rig.kill_workers()
        calm.add_worker()
        tally["Runs stopped and resumed"] = sum(user.resumed for user in users)
        return tally, list(audit(rig, calm, users, tally))
