"""Uploading tables, and correcting how they were read."""

import re
import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from threading import BoundedSemaphore, Lock
from typing import Any, BinaryIO

import polars as pl
from sqlalchemy import func, select

from lastlook import meter
from lastlook.actions.data import linking
from lastlook.actions.lookups import find_dataset
from lastlook.protocol.formatting import numbered
from lastlook.schemas.responses import DatasetSummary, DatasetView, ExperimentName
from lastlook.store.files import Files, sha256_of
from lastlook.store.models import Dataset, Experiment, uses
from lastlook.store.workspace import Workspace, plain_storage_errors
from lastlook.tables.identity.fingerprints import fingerprints
from lastlook.tables.identity.sketch import Sketches
from lastlook.tables.read.options import Reading, ReadOptions
from lastlook.tables.read.reader import read_table

# Whole tables are held in memory, so only so many requests work on one at a time.
TABLE_WORK = BoundedSemaphore(2)
_LINKING = Lock()


@contextmanager
def received(workspace: Workspace, content: BinaryIO) -> Iterator[Path]:
    """An upload as a scratch file, under a name of our own."""
    with plain_storage_errors(), workspace.files.scratch() as folder:
        with (folder / "upload").open("wb") as file:
            shutil.copyfileobj(content, file, 2**20)
        with TABLE_WORK:
            yield folder / "upload"


def upload(
    workspace: Workspace,
    content: BinaryIO,
    name: str,
    options: ReadOptions,
    sample: str | None = None,
    *,
    former: Sequence[str] = (),
    number_name: bool = False,
) -> DatasetView:
    """With `number_name`, a name that another dataset has gets a number."""
    files = workspace.files
    # Hashing, sorting and writing all let go of the interpreter, so they run side by side.
    with received(workspace, content) as path, ThreadPoolExecutor(4) as pool:
        secured = pool.submit(files.secure, path)
        with meter.part(0, 0.45):
            table = read_table(path, options, former)
        stored, columns = pool.submit(put_table, files, table.frame), pool.submit(lambda: table.columns)
        own, sketches = pool.submit(fingerprints, table.frame), Sketches(table.frame, table.reading.kinds)
        steps: list[Future[Any]] = [stored, columns, own, pool.submit(lambda: sketches.own)]
        for count, _ in enumerate(as_completed(steps), 1):
            meter.reach(0.45 + 0.1 * count)
        secured.result()
        dataset = Dataset(
            name=PureWindowsPath(name).name[:200] or "table",
            sample=sample,
            rows=table.frame.height,
            columns=[column.model_dump(mode="json") for column in columns.result()],
            reading=table.reading.model_dump(mode="json"),
            table_file=stored.result(),
            original_file=files.adopt(path),
        )
        # Of two uploads at once, the second must see the first.
        with _LINKING:
            lineages = linking.identify(workspace, dataset, *own.result(), sketches)
            with workspace.write() as session:
                if number_name:
                    taken = session.scalars(select(Dataset.name).filter_by(deleted_at=None))
                    dataset.name = numbered(dataset.name, set(taken))
                linking.join_lineages(session, dataset, lineages)
                session.add(dataset)
    return _view(dataset)


def put_table(files: Files, frame: pl.DataFrame) -> str:
    def write(path: Path) -> None:
        # Through Python's file object, so that a full disk is an OSError like any other.
        with path.open("wb") as file:
            frame.write_parquet(file, compression="lz4", statistics=False)

    return files.put(write)


def reread(workspace: Workspace, dataset_id: int, options: ReadOptions) -> DatasetView:
    """A dataset never changes, so a correction makes a new one from the same file."""
    dataset = find(workspace, dataset_id)
    before = Reading.model_validate(dataset.reading).options
    # What is left out is detected anew, but it is still the same table in the same letters.
    kept = before.model_dump(include={"member", "sheet", "encoding"})
    options = options.model_copy(update={key: getattr(options, key) or value for key, value in kept.items()})
    is_same_sheet = options.sheet == before.sheet
    former = [column["name"] for column in dataset.columns] * is_same_sheet
    name = re.sub(
        r", corrected( [0-9]+)?$" if is_same_sheet else ", (corrected|sheet .*)( [0-9]+)?$", "", dataset.name
    )
    name = f"{name[:150]}, {'corrected' if is_same_sheet else f'sheet {options.sheet}'}"
    with workspace.files.path(dataset.original_file).open("rb") as content:
        return upload(workspace, content, name, options, dataset.sample, former=former, number_name=True)


def find(workspace: Workspace, dataset_id: int) -> Dataset:
    with workspace.read() as session:
        return find_dataset(session, dataset_id)


def get(workspace: Workspace, dataset_id: int) -> DatasetView:
    return _view(find(workspace, dataset_id))


def users(workspace: Workspace, dataset_id: int) -> list[ExperimentName]:
    """The experiments that have it as their table, their test file or a later cohort."""
    ids = select(func.coalesce(Experiment.cohort_of, Experiment.id)).where(uses(dataset_id))
    query = select(Experiment.id, Experiment.name).where(
        Experiment.id.in_(ids), Experiment.deleted_at.is_(None)
    )
    with workspace.read() as session:
        return [ExperimentName(id=id, name=name, deleted=False) for id, name in session.execute(query)]


def list_all(workspace: Workspace) -> list[DatasetSummary]:
    query = select(Dataset.id, Dataset.name, Dataset.rows, Dataset.created_at).order_by(Dataset.id.desc())
    with workspace.read() as session:
        return [
            DatasetSummary.model_validate(row) for row in session.execute(query.filter_by(deleted_at=None))
        ]


@contextmanager
def whole_table(workspace: Workspace, dataset: Dataset) -> Iterator[pl.DataFrame]:
    """Every row, for drawing up a split. Once there is one, rows are read through `store.rows`."""
    with TABLE_WORK:
        yield pl.read_parquet(workspace.files.path(dataset.table_file), glob=False)


def _view(dataset: Dataset) -> DatasetView:
    return DatasetView.model_validate(vars(dataset) | {"sha256": sha256_of(dataset.original_file)})
