"""What the benchmarks that drive a real server share."""

import json
import time
from collections.abc import Callable, Iterator
from typing import Any

from lastlook.tables.samples import SAMPLES
from testbed.server import Api, wait_for

CANCER = SAMPLES["breast_cancer"]
NETWORK = {name: value for name, value in CANCER.run.items() if name not in ("model", "seeds", "name")}
ENDLESS = NETWORK | {"patience": None, "max_epochs": 100_000}


def wait_for_workers(api: Api, count: int) -> None:
    wait_for(lambda: api.read("/health")["workers"] == count)


def cancer_experiment(api: Api, name: str) -> dict[str, Any]:
    """With its baseline finished, and a budget that no benchmark uses up."""
    dataset = api.submit("/samples/breast_cancer")
    experiment = api.submit("/experiments", name=name, dataset_id=dataset["id"], **CANCER.experiment)
    api.submit(f"/experiments/{experiment['id']}/budgets", model="mlp", fits=10_000, reason="Benchmark")
    api.finished(experiment["baseline_id"])
    return experiment


def launch_search(api: Api, experiment: dict[str, Any], settings: dict[str, Any], **grid: Any) -> Any:
    """Three seeds for each combination."""
    fixed = {name: value for name, value in settings.items() if name not in grid}
    return api.submit(f"/experiments/{experiment['id']}/searches", settings=fixed, grid=grid, seeds=3)


def keep_workers_busy(api: Api, experiment: dict[str, Any], fits: int) -> Any:
    """A search that trains until it is stopped, once all its runs have begun."""
    rates = [0.0001 * (1 + index) for index in range(fits // 3)]
    search = launch_search(api, experiment, ENDLESS, learning_rate=rates)
    for run_id in search["run_ids"]:
        wait_for(lambda run_id=run_id: api.read(f"/runs/{run_id}")["fits"][0]["epochs_run"])
    return search


def stop_search(api: Api, search: dict[str, Any]) -> None:
    api.submit(f"/searches/{search['id']}/stop")
    api.settle({"id": search["experiment_id"]})


def reported_runs(api: Api, path: str, **params: Any) -> Iterator[dict[str, Any]]:
    """Runs as an event stream reports them, which is how a page learns of them."""
    with api.stream("GET", path, params=params) as response:
        lines = response.raise_for_status().iter_lines()
        for line in lines:
            if line == "event: runs":
                yield from json.loads(next(lines).removeprefix("data: "))


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def print_table(heading: list[str], rows: list[list[str]]) -> None:
    for row in (heading, ["---"] * len(heading), *rows):
        print(f"| {' | '.join(row)} |")
    print(flush=True)
