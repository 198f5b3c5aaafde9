"""A real server with real workers, and a plain way to talk to it."""

import io
import json
import os
import re
import subprocess
import sys
import time
import zlib
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import numpy as np
import polars as pl
import psutil

LASTLOOK = [sys.executable, "-m", "lastlook"]
QUICK = {"model": "mlp", "hidden": [8], "max_epochs": 15}
# Three million steps on the usual table: no core ends them within a test's time limit.
ENDLESS = QUICK | {"batch_size": 6, "patience": None, "max_epochs": 100_000, "seeds": [0, 1]}

_tables_made = Counter()


def wait_for(condition, seconds=90):
    started = time.monotonic()
    while not (outcome := condition()):
        waited = time.monotonic() - started
        assert waited < seconds, "gave up waiting"
        # Asking less often as time passes leaves the cores to what is waited for.
        time.sleep(min(0.03 + waited / 10, 0.25))
    return outcome


def make_table(rows=300, task="classification", seed=None):
    """A learnable table. Without a seed, its rows are unlike those of any other that the tests make."""
    if seed is None:
        # By the test's name, so that it gets the same rows whichever tests ran before it.
        test = os.environ.get("PYTEST_CURRENT_TEST", "")
        _tables_made[test] += 1
        seed = [zlib.crc32(test.encode()), _tables_made[test]]
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 3)).round(4)
    colour = random.choice(["red", "green", "blue"], rows)
    value = 2 * x[:, 0] - x[:, 1] + (colour == "red") + random.normal(size=rows)
    target = np.where(value > 0, "yes", "no") if task == "classification" else (100 + 10 * value).round(3)
    return pl.DataFrame({"a": x[:, 0], "b": x[:, 1], "c": x[:, 2], "colour": colour, "y": target})


def as_file(table):
    if isinstance(table, Path):
        return table.name, table.read_bytes()
    return "table.csv", table if isinstance(table, bytes) else table.write_csv().encode()


class Api(httpx.Client):
    """Paths are under /api. `read` and `submit` insist on success; httpx's own verbs do not."""

    def __init__(self, url, **options):
        super().__init__(base_url=f"{url}/api", timeout=120, trust_env=False, **options)

    def read(self, path, **params):
        return self._ok(self.get(path, params=params)).json()

    def submit(self, path, **body):
        return self._ok(self.post(path, json=body)).json()

    def _ok(self, response):
        assert response.is_success, f"{response.status_code} {response.text}"
        return response

    def upload(self, table, **options):
        form = {"options": json.dumps(options)}
        return self._ok(self.post("/datasets", files={"file": as_file(table)}, data=form)).json()

    def experiment(self, table=None, target="y", name=None, reading=None, **fields):
        dataset = self.upload(make_table() if table is None else table, **reading or {})
        name = name or f"Trial {dataset['id']}"
        # One validation set takes a fifth of the time. `folds=None` asks for the product's default.
        fields.setdefault("folds", 1)
        return self.submit("/experiments", name=name, dataset_id=dataset["id"], target=target, **fields)

    def launch(self, experiment, **settings):
        return self.submit(f"/experiments/{experiment['id']}/runs", **settings or QUICK)

    def finished(self, run_id):
        def ended():
            run = self.read(f"/runs/{run_id}")
            return run["status"] not in ("queued", "running") and run

        return wait_for(ended)

    def train(self, experiment, **settings):
        self.finished(experiment["baseline_id"])
        return self.finished(self.launch(experiment, **settings)["id"])

    def settle(self, experiment):
        wait_for(lambda: self.read(f"/experiments/{experiment['id']}/standing")["active"] == 0)

    def unlock(self, experiment, run, **plan):
        path = f"/experiments/{experiment['id']}/final"
        self.submit(path, run_id=run["id"], confirm=experiment["name"], **plan)
        return wait_for(lambda: (final := self.read(path))["status"] != "running" and final)

    def predict(self, path, table, **params):
        response = self._ok(self.post(f"{path}/predict", files={"file": as_file(table)}, params=params))
        return pl.read_csv(io.BytesIO(response.content), infer_schema_length=None)


class Server:
    """`lastlook serve` on a free loopback port. Use it as a context manager."""

    def __init__(self, home, workers=1, options=(), env=None, port=0, command=LASTLOOK, **popen):
        self.home = Path(home)
        arguments = ["serve", "--home", home, "--port", port, "--workers", workers, "--no-browser", *options]
        self.process = subprocess.Popen(
            [*command, *map(str, arguments)],
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | (env or {}),
            **popen,
        )
        greeting = self.process.stdout.readline()
        assert "http://" in greeting, "the server did not start"
        self.url = re.search(r"http://\S+", greeting).group()
        self.api = Api(self.url)

    def workers(self):
        """The children of its fork server."""
        return [worker for each in psutil.Process(self.process.pid).children() for worker in each.children()]

    def close(self):
        self.api.close()
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(10)
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


@contextmanager
def model_server(bundle, *options):
    with subprocess.Popen(
        [*LASTLOOK, "serve-model", bundle, "--port", "0", *options], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            url = re.search(r"(http://\S+)/predict", process.stdout.readline())[1]
            with httpx.Client(base_url=url, trust_env=False) as client:
                yield client
        finally:
            process.terminate()
