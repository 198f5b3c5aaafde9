"""A Dask cluster on loopback against local workers, and what a slice costs the runner and SQLite."""

import argparse
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Thread

from sqlalchemy.orm import Session

from lastlook.client import Client, Experiment
from lastlook.store.workspace import Workspace
from lastlook_worker import cluster
from tests.dask_cluster import DaskCluster
from tests.harness import Server, make_table, wait_for

WORKERS = 2
ROWS = 5000
GRID = {"learning_rate": [0.001, 0.002, 0.004, 0.008], "dropout": [0.0, 0.1, 0.2, 0.3]}
SEEDS = 2
TRIAL_EPOCHS = 30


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
    experiment = client.upload(make_table(ROWS, seed=0)).create_experiment("Benchmark", "y")
    search(experiment, epochs=1)
    return experiment


def search(experiment: Experiment, epochs: int) -> tuple[float, list[float | None]]:
    """Seconds, and the scores."""
    started = time.perf_counter()
    launched = experiment.search(
        settings={"patience": None, "max_epochs": epochs}, grid=GRID, seeds=SEEDS
    ).wait()
    seconds = time.perf_counter() - started
    return seconds, [run.score for run in experiment.runs(search_id=launched.id)]


def main(seconds: float = 60) -> None:
    with TemporaryDirectory() as folder:
        with Server(Path(folder, "local"), WORKERS) as server:
            experiment = warmed_up(server)
            epochs = max(1, round(TRIAL_EPOCHS * seconds / search(experiment, TRIAL_EPOCHS)[0]))
            epochs = max(1, round(epochs * seconds / 5 / search(experiment, epochs // 5 + 1)[0]))
            local_seconds, local_scores = search(experiment, epochs)

        with Server(Path(folder, "cluster"), 0) as server, DaskCluster(folder) as dask:
            for _ in range(WORKERS):
                dask.add_worker()
            # The runners live in this process, to be timed.
            workspace, leaving, reach = (
                TimedWorkspace(server.home),
                Event(),
                partial(cluster.connect, dask.address),
            )
            runners = Thread(target=cluster.serve, args=[workspace, "benchmark", "cpu", leaving, reach])
            runners.start()
            try:
                with reach() as observer:

                    def totals() -> tuple[float, ...]:
                        tasks = observer.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)
                        return tasks, time.process_time(), workspace.held

                    experiment = warmed_up(server)
                    before = totals()
                    cluster_seconds, cluster_scores = search(experiment, epochs)
                    slices, cpu, held = (now - then for now, then in zip(totals(), before, strict=True))
            finally:
                leaving.set()
                runners.join()

    print(
        f"{len(local_scores) * SEEDS} fits of {epochs:,} epochs on {ROWS:,} rows, with {WORKERS} workers.\n"
    )
    print("| Local workers | Cluster | Overhead | Same scores |\n|---|---|---|---|")
    overhead, same = cluster_seconds / local_seconds - 1, "yes" if cluster_scores == local_scores else "no"
    print(f"| {local_seconds:.1f} s | {cluster_seconds:.1f} s | {overhead:+.1%} | {same} |\n")
    print(
        f"| Cost of a {cluster.SLICE_SECONDS} s slice, over {slices} | Time | Workers that would use it up |"
    )
    print("|---|---|---|")
    for name, cost in (("The runner process's CPU", cpu / slices), ("SQLite's write lock", held / slices)):
        print(f"| {name} | {cost * 1000:.1f} ms | {1 + cluster.SLICE_SECONDS / cost:.0f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="The local search's length.")
    main(parser.parse_args().seconds)
