"""The default network and the recommended search against scikit-learn, on test rows.

A server scores only one plan on an experiment's test rows, so this calls the functions that its workers
call, and ends by checking one result against a real server's. It needs the real tables in the folder that
LASTLOOK_TEST_DATA names. Table names as arguments run only those.
"""

import sys
import tempfile
import time
from functools import cache
from statistics import fmean, geometric_mean, median, median_high
from typing import NamedTuple

import numpy as np
import torch
from lastlook_worker.models import Model, predict
from threadpoolctl import threadpool_limits

from benchmarks.quality_tables import CASES, Case, alternatives
from lastlook.client import Client
from lastlook.families.candidates import Candidate, recommended_search
from lastlook.families.family import Shape
from lastlook.families.registry import DEFAULT_FAMILY, encoding_of
from lastlook.protocol.experiment import ExperimentSpec
from lastlook.protocol.metrics import score
from lastlook.protocol.preprocessing import PLAIN
from lastlook.protocol.splits import TEST, TRAIN, VALIDATION
from lastlook.protocol.task import Array, Family
from lastlook.tables.design.designer import design_experiment
from lastlook_worker import engine
from lastlook_worker.preparation import Labelled, Prepared, prepare
from testbed.server import Server

SPLITS = range(5)
COLUMNS = {
    "mlp": "sklearn network",
    "boosting": "sklearn boosting",
    "default": "Default network",
    "choice": "Search's choice",
    "seeds": "Choice, all seeds",
    "refit": "Choice, refitted",
}
LETTERS: dict[Family, str] = {"mlp": "N", "linear": "L", "boosting": "B"}
Losses = dict[str, float]


class Run(NamedTuple):
    candidate: Candidate
    models: list[Model]
    kept_epochs: list[int]
    seconds: float


class Outcome(NamedTuple):
    losses: Losses
    chosen: Family
    default_seconds: float
    search_seconds: float


def train(candidate: Candidate, prepared: Prepared) -> Run:
    started, settings = time.process_time(), candidate.settings
    fits = [engine.FitTask(settings, seed, prepared.rows, candidate.fixed_epochs) for seed in candidate.seeds]
    ended = engine.advance(fits, seconds=1e9, device="cpu")
    models = [Model(settings, prepared.preprocessing, each.state.kept) for each in ended]
    return Run(candidate, models, [each.best_epoch or 0 for each in ended], time.process_time() - started)


def measure(case: Case, split: int) -> Outcome:
    frame, kinds = case.read(split)
    design = design_experiment(frame, kinds, ExperimentSpec(**case.experiment(frame, split)))
    schema, table = design.schema, Labelled.of(np.arange(frame.height), frame, design.schema)
    training, validation, test = (np.flatnonzero(design.sets == each) for each in (TRAIN, VALIDATION, TEST))
    development = np.union1d(training, validation)
    prepared = cache(lambda encoding: prepare(table, training, validation, schema, encoding))

    def loss(models: list[Model], rows: Array) -> float:
        return score(schema.metric, table.y[rows], predict(models, table.take(rows).features))

    shape = Shape(len(training), prepared(PLAIN).rows.width, len(schema.classes))
    runs = [train(each, prepared(encoding_of(each.settings))) for each in recommended_search(shape)]
    default = next(run for run in runs if run.candidate.settings == DEFAULT_FAMILY.resolve({}, shape))
    choice = min(runs, key=lambda run: fmean(loss([model], validation) for model in run.models))
    settings, seeds = choice.candidate.settings, choice.candidate.seeds
    refit = train(
        Candidate(settings, seeds[:1], fixed_epochs=median_high(choice.kept_epochs)),
        prepare(table, development, development[:0], schema, encoding_of(settings)),
    )
    plans = default.models[:1], choice.models[:1], choice.models, refit.models
    losses = [*alternatives(table, development, test, schema), *(loss(models, test) for models in plans)]
    by_column = dict(zip(COLUMNS, losses, strict=True))
    return Outcome(by_column, settings.model, default.seconds, sum(run.seconds for run in runs))


def through_a_server(case: Case, split: int) -> float:
    """The final result of a user who runs the recommended search and unlocks its best run."""
    frame, kinds = case.read(split)
    with tempfile.TemporaryDirectory() as home, Server(home) as server, Client(server.url) as client:
        dataset = client.upload(frame, kinds=kinds)
        experiment = dataset.create_experiment("Quality", **case.experiment(frame, split))
        experiment.search().wait()
        leader = experiment.wait().standing().leader
        assert leader
        return experiment.unlock(leader, confirm=experiment.name).results[0].metrics[experiment.metric].value


def against_better(losses: Losses, column: str) -> float:
    return losses[column] / min(losses["mlp"], losses["boosting"])


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*cells: str) -> None:
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))


def print_summary(tables: dict[str, Losses]) -> None:
    print_header("Loss ratio", "Geometric mean", "Median", "Over 1.05")
    ratios = {"Default network / sklearn network": {n: t["default"] / t["mlp"] for n, t in tables.items()}}
    for column in ("choice", "seeds", "refit"):
        label = COLUMNS[column]
        ratios[f"{label} / sklearn boosting"] = {n: t[column] / t["boosting"] for n, t in tables.items()}
        ratios[f"{label} / better of the two"] = {n: against_better(t, column) for n, t in tables.items()}
    for label, by_table in ratios.items():
        over = ", ".join(f"{name} {ratio:.2f}" for name, ratio in by_table.items() if ratio > 1.05)
        values = by_table.values()
        print_row(label, f"{geometric_mean(values):.3f}", f"{median(values):.3f}", over or "none")


def main() -> None:
    torch.set_num_threads(1)
    threadpool_limits(1)
    tables: dict[str, Losses] = {}
    print_header("Table", *COLUMNS.values(), "Chosen", "Default, s", "Search, s")
    for name in sys.argv[1:] or CASES:
        losses, chosen, *seconds = zip(*(measure(CASES[name], split) for split in SPLITS), strict=True)
        tables[name] = {column: fmean(each[column] for each in losses) for column in COLUMNS}
        shown = [f"{mean:,.0f}" if mean >= 100 else f"{mean:#.3g}" for mean in tables[name].values()]
        print_row(name, *shown, "".join(LETTERS[m] for m in chosen), *(f"{fmean(s):.1f}" for s in seconds))
    print_summary(tables)
    here, there = measure(CASES["Titanic"], 0).losses["choice"], through_a_server(CASES["Titanic"], 0)
    print(f"\nThe search's choice on Titanic's first split: {here:.9f} here, {there:.9f} through a server.")


if __name__ == "__main__":
    main()
