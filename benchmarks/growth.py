"""Every step of the main job on large tables, through the API of a real server: seconds and peak memory."""

import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from threading import Event, Thread
from typing import Any

import numpy as np
import polars as pl
import psutil

from testbed.server import Server, wait_for

TABLES = {
    "100,000 × 50": (100_000, 50, False),
    "1,000,000 × 50": (1_000_000, 50, False),
    "20,000 × 2,048 bits": (20_000, 2048, True),
}
NETWORK = {
    "model": "mlp",
    "hidden": [64, 32],
    "averaging": 0,
    "bins": 0,
    "batch_size": 256,
    "max_epochs": 3,
    "patience": None,
    "seeds": 1,
}


def write_table(path: Path, rows: int, width: int, bits: bool, seed: int) -> None:
    random = np.random.default_rng(seed)
    if bits:
        x = (random.random((rows, width), np.float32) < 0.03).astype(np.int8)
    else:
        x = random.standard_normal((rows, width - 1), np.float32)
    signal = x[:, :40] @ np.linspace(-1, 1, 40) + x[:, 0] * x[:, 1] + random.normal(size=rows)
    table = pl.DataFrame(x, orient="row").with_columns(y=pl.Series(np.where(signal > 0, "yes", "no")))
    table.write_csv(path, float_precision=4)


def reviews(rows: int) -> pl.DataFrame:
    """Twelve words a row, from a vocabulary in which few are common."""
    words = np.random.default_rng(0).zipf(1.3, (12, rows)) % 5000
    letters = pl.Series(["".join(chr(97 + int(digit)) for digit in f"{word:04}") for word in range(5000)])
    review = pl.concat_str([letters.gather(each) for each in words], separator=" ")
    return pl.select(review=review, y=pl.Series(np.where((words == 7).any(axis=0), "yes", "no")))


class Meter:
    """Times steps, while sampling the memory of the server and its workers and how fast a page answers."""

    def __init__(self, server: Server) -> None:
        self.server = server
        self.steps: dict[str, str] = {}
        self.slowest_page = 0.0

    def time(self, name: str, step: Callable[[], Any]) -> Any:
        done, peaks = Event(), [0, 0]
        sampler = Thread(target=self._sample, args=[done, peaks])
        sampler.start()
        started = time.perf_counter()
        try:
            outcome = step()
            seconds = time.perf_counter() - started
        finally:
            done.set()
            sampler.join()
        self.steps[name] = f"{seconds:.2f} s, {peaks[0] / 2**30:.1f} + {peaks[1] / 2**30:.1f} GB"
        return outcome

    def _sample(self, done: Event, peaks: list[int]) -> None:
        server, workers = psutil.Process(self.server.process.pid), self.server.workers()
        while True:
            with suppress(psutil.NoSuchProcess):
                peaks[0] = max(peaks[0], server.memory_info().rss)
                peaks[1] = max(peaks[1], *(worker.memory_info().rss for worker in workers))
            started = time.perf_counter()
            self.server.api.get(f"{self.server.url}/")
            self.slowest_page = max(self.slowest_page, time.perf_counter() - started)
            if done.wait(0.1):
                return


def measure(folder: Path, rows: int, width: int, bits: bool) -> dict[str, str]:
    write_table(folder / "table.csv", rows, width, bits, seed=0)
    write_table(folder / "new.csv", rows, width, bits, seed=1)
    with Server(folder / "workspace", workers=2) as server:
        api, meter = server.api, Meter(server)
        wait_for(lambda: api.read("/health")["workers"] == 2)

        def send(path: str, name: str) -> Any:
            with (folder / name).open("rb") as file:
                return api.post(path, files={"file": file}).raise_for_status()

        dataset = meter.time("Upload", lambda: send("/datasets", "table.csv").json())
        request = {"name": "Growth", "dataset_id": dataset["id"], "target": "y", "folds": 1}
        experiment = meter.time("Experiment, with findings", lambda: api.submit("/experiments", **request))
        path = f"/experiments/{experiment['id']}"
        meter.time("Linear baseline", lambda: api.finished(experiment["baseline_id"]))
        run = meter.time("Network, 3 epochs", lambda: api.train(experiment, **NETWORK))
        meter.time("Boosting, 20 rounds", lambda: api.train(experiment, model="boosting", max_epochs=20))
        members = [each["id"] for each in api.read(f"{path}/runs")["items"]]
        meter.time(
            "Blend of the three", lambda: api.finished(api.submit(f"{path}/blends", run_ids=members)["id"])
        )
        handed = meter.time(
            "Outside run: development rows", lambda: api.get(f"{path}/development?format=parquet")
        )
        guesses = pl.read_parquet(handed.content).filter(fold=1).select("row_id", probability_yes=0.5)
        guesses.write_csv(folder / "guesses.csv")
        meter.time("Outside run: predictions", lambda: send(f"{path}/outside-predictions", "guesses.csv"))
        meter.time("Comparison", lambda: api.read(f"{path}/standing"))
        meter.time("Diagnostics", lambda: api.read(f"/runs/{run['id']}/diagnostics"))
        meter.time("Permutation importance", lambda: api.submit(f"/runs/{run['id']}/importance"))
        meter.time("Prediction, as many rows", lambda: send(f"/runs/{run['id']}/predict", "new.csv"))
        meter.time(
            "Final evaluation, two subgroups",
            lambda: api.unlock(experiment, run, subgroups=["column_0", "column_1"]),
        )
        meter.time("Report", lambda: api.get(f"{path}/report.html").raise_for_status())
        again = meter.time(
            "Same rows again, with ledger",
            lambda: api.submit("/experiments", **request | {"name": "Again", "folds": 3}),
        )
        meter.time("3-fold baseline and network", lambda: api.train(again, **NETWORK))
        table = pl.read_csv(folder / "table.csv")
        edited = table.with_columns((pl.col(table.columns[:25]) * 2.54).round(2)).reverse()
        edited.write_csv(folder / "edited.csv")
        meter.time("Upload of an edited copy, linked", lambda: send("/datasets", "edited.csv"))
        reviews(rows).write_csv(folder / "text.csv")
        request = {
            "name": "Text",
            "dataset_id": send("/datasets", "text.csv").json()["id"],
            "target": "y",
            "folds": 1,
        }
        meter.time(
            "Free text: experiment and baseline",
            lambda: api.finished(api.submit("/experiments", **request)["baseline_id"]),
        )
        return meter.steps | {"Slowest first page meanwhile": f"{meter.slowest_page:.2f} s"}


def main(names: list[str] | None = None) -> None:
    columns = {}
    for name in names or TABLES:
        with tempfile.TemporaryDirectory() as folder:
            columns[name] = measure(Path(folder), *TABLES[name])
    print("Seconds, and peak memory of the server + the largest worker.\n")
    print(f"| Step | {' | '.join(columns)} |\n|---|{'---|' * len(columns)}")
    for step in next(iter(columns.values())):
        print(f"| {step} | {' | '.join(column[step] for column in columns.values())} |")


if __name__ == "__main__":
    main(sys.argv[1:])
