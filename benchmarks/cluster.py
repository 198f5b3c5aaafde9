"""A Dask cluster on loopback against local workers, and what a slice costs the runner and SQLite."""

import argparse
import pickle
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Thread
from typing import NamedTuple

import numpy as np
import psutil
import torch
from sqlalchemy.orm import Session
from threadpoolctl import threadpool_limits

from lastlook.client import Client, Experiment
from lastlook.families.boosting import BoostingSettings
from lastlook.store.workspace import Workspace
from lastlook_worker import cluster, remote
from lastlook_worker.engine import FitTask, Rows
from testbed.dask_cluster import DaskCluster
from testbed.server import Server, make_table, wait_for

WORKERS = 2
ROWS = 5000
GRID = {"learning_rate": [0.001, 0.002, 0.004, 0.008], "dropout": [0.0, 0.1, 0.2, 0.3]}
SEEDS = 2
TRIAL_EPOCHS = 100


class Timing(NamedTuple):
    seconds: float
    cpu_seconds: float
    scores: list[float | None]


class TimedWorkspace(Workspace):
    """Adds up how long the one write lock is held."""

    held = 0.0

    @contextmanager
    def write(self) -> Iterator[Session]:
        with super().write() as session:
            session.connection()
            started = time.perf_counter()
            yield session
        self.held += time.perf_counter() - started


def warmed_up(server: Server) -> Experiment:
    client = Client(server.url)
    wait_for(lambda: client.health().workers == WORKERS)
    experiment = client.upload(make_table(ROWS, seed=0)).create_experiment("Benchmark", "y", folds=1)
    search(experiment, epochs=1)
    return experiment


def cpu_seconds() -> float:
    """Of this process and all that it started. Unlike the clock, it is hardly moved by other programs."""
    here = psutil.Process()
    return sum(sum(each.cpu_times()[:2]) for each in (here, *here.children(recursive=True)))


def search(experiment: Experiment, epochs: int) -> Timing:
    started, cpu = time.perf_counter(), cpu_seconds()
    settings = {"patience": None, "max_epochs": epochs}
    launched = experiment.search(settings=settings, grid=GRID, seeds=SEEDS).wait()
    spent = time.perf_counter() - started, cpu_seconds() - cpu
    return Timing(*spent, [run.score for run in experiment.runs(search_id=launched.id)])


def on_a_cluster(folder: Path, epochs: int) -> tuple[Timing, float, float]:
    """Also a slice's seconds of the runners' CPU and of the write lock. The runners live in this process."""
    with Server(folder / "cluster", 0) as server, DaskCluster(folder) as dask, ExitStack() as stack:
        for _ in range(WORKERS):
            dask.add_worker()
        workspace, leaving = TimedWorkspace(server.home), Event()
        reach = partial(cluster.connect, dask.address)
        runners = Thread(target=cluster.serve, args=[workspace, "benchmark", "cpu", leaving, reach])
        runners.start()
        stack.callback(runners.join)
        stack.callback(leaving.set)
        observer = stack.enter_context(reach())

        def totals() -> tuple[float, ...]:
            tasks = observer.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)
            return tasks, time.process_time(), workspace.held

        experiment = warmed_up(server)
        before, timing = totals(), search(experiment, epochs)
        slices, cpu, held = (now - then for now, then in zip(totals(), before, strict=True))
    return timing, cpu / slices, held / slices


def boosting_slice_bytes() -> int:
    """The most that one of twenty slices sends and gets back, on 100,000 rows with 10 classes."""
    random = np.random.default_rng(0)
    x = random.standard_normal((120_000, 20), np.float32)
    y = (x[:, :10] + random.normal(size=(len(x), 10))).argmax(axis=1)
    rows = Rows(x[:100_000], y[:100_000], x[100_000:], y[100_000:], classes=10)
    key, sizes = None, []
    for _ in range(20):
        asked = pickle.dumps([(FitTask(BoostingSettings(patience=None), 0, None, state=key), 0)])
        answer = remote.advance(asked, cluster.SLICE_SECONDS, "cpu", rows)
        [(key, _)] = pickle.loads(answer)
        sizes.append(len(asked) + len(answer))
    return max(sizes)


def main(seconds: float = 60) -> None:
    # As in a worker's own process. With more threads, scoring here would round differently.
    torch.set_num_threads(1)
    threadpool_limits(1)
    with TemporaryDirectory() as folder:
        with Server(Path(folder, "local"), WORKERS) as server:
            experiment = warmed_up(server)
            epochs = max(1, round(TRIAL_EPOCHS * seconds / search(experiment, TRIAL_EPOCHS).seconds))
            local = search(experiment, epochs)
        far, cpu, held = on_a_cluster(Path(folder), epochs)

    print(f"{len(local.scores) * SEEDS} fits of {epochs:,} epochs on {ROWS:,} rows, with {WORKERS} workers.")
    print(f"The scores are {'equal' if local.scores == far.scores else 'NOT equal'}.\n")
    print("| The search | Local workers | Cluster | Overhead |\n|---|---|---|---|")
    for name, here, there in zip(("By the clock", "CPU, all processes"), local, far, strict=False):
        print(f"| {name} | {here:.1f} s | {there:.1f} s | {there / here - 1:+.1%} |")
    print(f"\n| One slice of {cluster.SLICE_SECONDS} s takes | Time | Workers that would use it all |")
    print("|---|---|---|")
    for name, cost in (("The runner process's CPU", cpu), ("SQLite's write lock", held)):
        print(f"| {name} | {cost * 1000:.1f} ms | {1 + cluster.SLICE_SECONDS / cost:.0f} |")
    print(
        f"\nA slice of boosting on 100,000 rows with 10 classes moves {boosting_slice_bytes() / 1e3:.0f} kB."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="The local search's length.")
    main(parser.parse_args().seconds)
