"""Whether used rows are recognised after edits, whether unused ones stay fresh, and what that costs.

LASTLOOK_TEST_DATA names a folder of real tables. Each trial has a copy of a workspace to itself, and calls
the actions that the API calls.
"""

import io
import os
import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import cache, partial
from itertools import permutations
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
import polars as pl

from benchmarks.growth import write_table
from lastlook.actions.data import datasets, experiments, reuse
from lastlook.actions.training import runs
from lastlook.errors import LastlookError
from lastlook.schemas.requests import ExperimentRequest, RunRequest
from lastlook.schemas.responses import DatasetView, ExperimentView
from lastlook.store.workspace import Workspace
from lastlook.tables.read.options import ReadOptions
from lastlook.tables.read.reader import read_table
from testbed.edits import edited, halves
from testbed.server import Server

# The linkage was developed on lower seeds.
FIRST_SEED = 50_000
HALVES_A_TABLE = 10
LARGE = (1_000_000, 50)


@cache
def read(path: Path) -> pl.DataFrame:
    return read_table(path, ask=False).frame


def as_csv(table: pl.DataFrame) -> bytes:
    return table.write_csv().encode()


def stand_ins_kept(table: pl.DataFrame) -> ReadOptions:
    """Such as -200, which it is one of the edits to fill."""
    return ReadOptions(missing_in={column.name: [] for column in table if column.dtype.is_numeric()})


def design(dataset: DatasetView) -> dict[str, object]:
    """On the number with the most values, so that any version of a table makes an experiment."""
    numbers = [column for column in dataset.columns if column.kind == "number" and column.distinct > 2]
    target = max(numbers or dataset.columns, key=lambda column: (-column.missing, column.distinct))
    features = [c.name for c in dataset.columns if c.kind == "number" and c.distinct > 1 and c is not target]
    # Molecules' descriptors would take most of the time.
    molecules = [column.name for column in dataset.columns if column.kind == "smiles" and features]
    columns = {"target": target.name, "include": features, "exclude": molecules}
    return columns | {"dataset_id": dataset.id, "accept_reuse": True}


def prepare(folder: Path, tables: Sequence[Path]) -> None:
    """An empty workspace, and for each table two in which all its rows are used: one with it deleted."""
    with Server(folder / "empty", workers=0):
        pass
    for path in tables:
        with Server(home := folder / path.name / "kept") as server:
            dataset = DatasetView(**server.api.upload(path, **stand_ins_kept(read(path)).model_dump()))
            first = server.api.submit("/experiments", name="A", split={"method": "random"}, **design(dataset))
            assert sum(first["rows"][each] for each in ("train", "validation", "test")) == dataset.rows
            server.api.unlock(first, server.api.finished(first["baseline_id"]))
        with Server(shutil.copytree(home, home.with_name("deleted")), workers=0) as server:
            for resource in (f"/experiments/{first['id']}", f"/datasets/{dataset.id}"):
                server.api.delete(resource).raise_for_status()


@contextmanager
def copy_of(home: Path) -> Iterator[Workspace]:
    with TemporaryDirectory() as folder, closing(Workspace(shutil.copytree(home, Path(folder, "w")))) as copy:
        yield copy


def upload(workspace: Workspace, table: pl.DataFrame) -> DatasetView:
    return datasets.upload(workspace, io.BytesIO(as_csv(table)), "table.csv", stand_ins_kept(table))


def create(workspace: Workspace, dataset: DatasetView, **fields: object) -> ExperimentView:
    request = {"name": f"On {dataset.id}", "split": {"method": "random"}} | design(dataset) | fields
    return experiments.create(workspace, ExperimentRequest.model_validate(request))


def chain(folder: Path, path: Path, seed: int, state: str) -> str:
    """Asks for a fresh test set if there can be one. Every row has been used, so none may be called fresh."""
    table, _, edits = edited(read(path), seed)
    with copy_of(folder / path.name / state) as workspace:
        dataset, experiment = upload(workspace, table), None
        with suppress(LastlookError):
            experiment = create(workspace, dataset, fresh_test=True)
        try:
            experiment = experiment or create(workspace, dataset)
        except LastlookError as refusal:
            return f"refused ({refusal})"
        if experiment.test.fresh:
            print(f"Called fresh: {path.name}, seed {seed}, {state}, {edits}", flush=True)
            return "called fresh"
        return "not fresh, with a question" if reuse.doubts(workspace, dataset.id) else "not fresh"


def judge_strangers(workspace: Workspace, table: pl.DataFrame, seed: int) -> str:
    dataset = upload(workspace, table)
    if reuse.doubts(workspace, dataset.id):
        return "with a question"
    experiment = create(workspace, dataset, split={"method": "random", "seed": seed})
    return "fresh" if experiment.test.fresh else "not fresh"


def half(folder: Path, path: Path, seed: int) -> str:
    first, second = halves(read(path), seed)
    with copy_of(folder / "empty") as workspace:
        used = create(workspace, upload(workspace, first))
        runs.launch(workspace, used.id, RunRequest.model_validate({"model": "linear"}))
        return judge_strangers(workspace, second, seed)


def pair(folder: Path, used: Path, other: Path) -> str:
    with copy_of(folder / used.name / "kept") as workspace:
        outcome = judge_strangers(workspace, read(other), seed=1)
    return outcome if outcome == "fresh" else f"{outcome} ({other.name} after {used.name})"


def tally(title: str, trials: Sequence[Callable[[], str]]) -> None:
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        outcomes = Counter(each.result() for each in [pool.submit(trial) for trial in trials])
    print(f"{title}: {'; '.join(f'{n} {outcome}' for outcome, n in outcomes.most_common())}", flush=True)


def time_large_uploads(folder: Path) -> None:
    """The seconds that an upload spends on recognising its rows, in a workspace with one such table."""
    paths = [folder / "first.csv", folder / "strangers.csv", folder / "edited.csv"]
    for seed, path in enumerate(paths[:2]):
        write_table(path, *LARGE, bits=False, seed=seed)
    table = pl.read_csv(paths[0])
    cleaned = table.with_columns((pl.col(table.columns[:25]) * 2.54).round(2)).drop(table.columns[40])
    cleaned[np.random.default_rng(0).permutation(table.height)].write_csv(paths[2])
    del table, cleaned

    def timed(home: Path, path: Path, keep: bool = False) -> None:
        with closing(Workspace(home)) if keep else copy_of(home) as workspace, path.open("rb") as file:
            started = time.perf_counter()
            uploaded = datasets.upload(workspace, file, path.name, ReadOptions())
            seconds, is_linked = (
                time.perf_counter() - started,
                not keep and datasets.find(workspace, uploaded.id).lineage == 1,
            )
        print(f"Upload of {LARGE[0]:,} × {LARGE[1]}, {path.stem}: {seconds:.1f} s, linked: {is_linked}")

    timed(home := shutil.copytree(folder / "empty", folder / "large"), paths[0], keep=True)
    for path in paths[1:]:
        timed(home, path)


@click.command()
@click.option("--chains", default=1_000, help="Chains of edits, dealt to the tables in turn.")
@click.option("--first-seed", default=FIRST_SEED)
def main(chains: int, first_seed: int) -> None:
    tables = sorted(path for path in Path(os.environ["LASTLOOK_TEST_DATA"]).iterdir() if path.suffix != ".md")
    with TemporaryDirectory() as name:
        prepare(folder := Path(name), tables)
        time_large_uploads(folder)
        os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", POLARS_MAX_THREADS="1")
        dealt = [(tables[seed % len(tables)], seed) for seed in range(first_seed, first_seed + chains)]
        for state, some in (("kept", dealt[: chains // 2]), ("deleted", dealt[chains // 2 :])):
            tally(f"Chains, first table {state}", [partial(chain, folder, *each, state) for each in some])
        seeds = range(first_seed, first_seed + HALVES_A_TABLE)
        tally("Halves", [partial(half, folder, path, seed) for path in tables for seed in seeds])
        tally("Other tables", [partial(pair, folder, *each) for each in permutations(tables, 2)])


if __name__ == "__main__":
    main()
