"""Lastlook as a user gets it: upload, one click on the recommended search, and the advice unlocked."""

import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import psutil

from benchmarks.product import wait_for_workers
from benchmarks.quality.tables import Case
from lastlook.client import Client, Experiment
from lastlook.families.registry import DEFAULT_FAMILY
from lastlook.protocol.task import Array
from lastlook.tables.design.features import class_indices
from testbed.server import Server, wait_for

ONE_THREAD = {"POLARS_MAX_THREADS": "1", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


class Outcome(NamedTuple):
    """`seconds` is the CPU time of the server and its worker. `start_up` is its part before the upload."""

    loss: float
    seconds: float
    start_up: float
    first_network: float
    is_best: bool
    metric: str
    classify: bool
    y: Array
    development: Array
    test: Array


def measure(case: Case, frame: pl.DataFrame, split: int, *, best: bool = False) -> Outcome:
    """With `best`, the run that ranks first is unlocked, whatever the advice."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(Path(folder, "home"), env=ONE_THREAD) as server,
        Client(server.url) as client,
    ):
        wait_for_workers(server.api, 1)
        start_up = _cpu_seconds(server)
        frame.write_csv(file := Path(folder, "table.csv"))
        request = case.request | {"split": case.request.get("split", {}) | {"seed": split}}
        dataset = client.upload(file, **case.reading)
        experiment = dataset.create_experiment("Quality", case.target, **request).wait()
        first_network = _search(experiment)
        advised, first = experiment.suggested(), experiment.runs()[0]
        final = experiment.unlock(first if best else advised, confirm=experiment.name)
        seconds, rows = _cpu_seconds(server), experiment.split_rows()
    target, classes = frame[case.target], experiment.classes
    return Outcome(
        loss=final.results[0].metrics[experiment.metric].value,
        seconds=seconds,
        start_up=start_up,
        first_network=first_network,
        is_best=advised.score == first.score,
        metric=experiment.metric,
        classify=bool(classes),
        y=class_indices(target, classes) if classes else target.to_numpy().astype(float),
        development=np.union1d(rows.train, rows.validation),
        test=np.array(rows.test),
    )


def _cpu_seconds(server: Server) -> float:
    own = psutil.Process(server.process.pid)
    return sum(sum(each.cpu_times()[:2]) for each in (own, *own.children(recursive=True)))


def _search(experiment: Experiment) -> float:
    """The seconds from the click until a network has a score."""
    started = time.monotonic()
    experiment.search()
    wait_for(lambda: experiment.runs(model=DEFAULT_FAMILY.name, status="finished"), seconds=3600)
    return time.monotonic() - started
