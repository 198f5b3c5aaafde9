"""A 12-fit search through the product against a plain loop, and a short run launched behind a long search.

The search is two learning rates by two dropouts by three seeds of the breast cancer sample's network, on a
server with its default workers. Its clock runs from before the launch request until the event stream has
reported every run as finished, which follows the commit of the last result. The plain loop then does the same
fits one after another, on the same rows and one thread, and stores nothing. The two draw different random
numbers and so stop at different epochs; the table gives both totals. They take turns, and the figures are
medians of wall-clock time. The first search after the server's start is given apart.

The short run is launched while a search without end occupies every worker. Its clock runs from before the
request until the stream reports its first stored epoch.
"""

import tempfile
import time
from itertools import cycle
from statistics import median
from typing import Any

import numpy as np
import psutil
import torch

from benchmarks import product
from lastlook.families.network import NetworkSettings
from lastlook.supervisor import default_worker_count
from lastlook_worker.engine import Rows
from testbed.plain_loop import plain_fit
from testbed.server import Api, Server

TURNS = 5
SHORT_RUNS = 20
GRID = {"learning_rate": [0.003, 0.001], "dropout": [0.1, 0.3]}


def cancer_rows(api: Api, experiment: dict[str, Any]) -> Rows:
    table, split = product.CANCER.table(), api.read(f"/experiments/{experiment['id']}/split")
    x = table.select(experiment["features"]).to_numpy()
    x = ((x - x[split["train"]].mean(axis=0)) / x[split["train"]].std(axis=0)).astype(np.float32)
    y = (table[experiment["target"]] == experiment["positive_class"]).to_numpy().astype(np.int64)
    return Rows(x[split["train"]], y[split["train"]], x[split["validation"]], y[split["validation"]], 2)


def through_the_product(api: Api, experiment: dict[str, Any]) -> tuple[float, list[dict[str, Any]]]:
    """Seconds, and the finished runs."""
    started, finished = time.perf_counter(), {}
    search = product.launch_search(api, experiment, product.NETWORK, **GRID)
    for run in product.reported_runs(api, f"/experiments/{experiment['id']}/events", search_id=search["id"]):
        assert run["status"] != "failed", run["error"]
        if run["status"] == "finished":
            finished[run["id"]] = run
        if len(finished) == len(search["run_ids"]):
            break
    return time.perf_counter() - started, list(finished.values())


def plain_loop(runs: list[dict[str, Any]], rows: Rows) -> tuple[float, int]:
    """Seconds and epochs."""
    started = time.perf_counter()
    fits = [
        plain_fit(NetworkSettings(**run["settings"]), seed, rows) for run in runs for seed in run["seeds"]
    ]
    return time.perf_counter() - started, sum(len(fit.curve) for fit in fits)


def compare(api: Api, experiment: dict[str, Any]) -> None:
    rows = cancer_rows(api, experiment)
    first, runs = through_the_product(api, experiment)
    # The plain loop's first optimiser loads a large part of torch.
    plain_fit(NetworkSettings(max_epochs=1), 0, rows)
    turns = [(through_the_product(api, experiment)[0], *plain_loop(runs, rows)) for _ in range(TURNS)]
    ours, plain, plain_epochs = np.median(turns, axis=0)
    epochs = sum(fit["epochs_run"] for run in runs for fit in run["fits"])
    product.print_table(
        ["12-fit search, request to last result", "Lastlook", "Plain loop", "Faster than plain", "Target"],
        [
            [
                name,
                f"{took:.2f} s, {epochs:,} epochs",
                f"{plain:.2f} s, {plain_epochs:,.0f} epochs",
                f"{plain / took:.1f}×",
                "15×",
            ]
            for name, took in ((f"Median of {TURNS}", ours), ("First after the start", first))
        ],
    )


def first_epoch(api: Api, experiment: dict[str, Any]) -> float:
    started = time.perf_counter()
    run = api.launch(experiment, model="mlp", **product.NETWORK)
    reports = product.reported_runs(api, f"/runs/{run['id']}/events")
    next(report for report in reports if report["fits"][0]["epochs_run"])
    took = time.perf_counter() - started
    api.finished(run["id"])
    return took


def share(server: Server, experiment: dict[str, Any]) -> None:
    workers = server.workers()
    long = product.keep_workers_busy(server.api, experiment, fits=12 * len(workers))
    for worker in workers:
        worker.cpu_percent()
    time.sleep(3)
    cores = ", ".join(f"{worker.cpu_percent():.0f}%" for worker in workers)
    waits = []
    # Uneven pauses, so that the launches fall at different moments of a slice.
    for _, pause in zip(range(SHORT_RUNS), cycle([0.2, 0.23, 0.27])):
        waits.append(first_epoch(server.api, experiment))
        time.sleep(pause)
    product.stop_search(server.api, long)
    product.print_table(
        ["While a long search runs", "Lastlook", "Target"],
        [
            [f"Share of a core that each worker uses, of {psutil.cpu_count()} cores", cores, "100% each"],
            [
                f"Short run, request to first epoch: median, slowest of {SHORT_RUNS}",
                f"{median(waits):.2f} s, {max(waits):.2f} s",
                "1 s",
            ],
        ],
    )


def main() -> None:
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as home, Server(home, default_worker_count()) as server:
        product.wait_for_workers(server.api, default_worker_count())
        experiment = product.cancer_experiment(server.api, "Search")
        compare(server.api, experiment)
        share(server, experiment)


if __name__ == "__main__":
    main()
