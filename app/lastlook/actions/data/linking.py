"""Gives an upload's rows the fingerprints that the ledger knows them by."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from sqlalchemy import select

from lastlook.protocol.task import Array
from lastlook.store.files import Files, sha256_of
from lastlook.store.models import Dataset
from lastlook.store.table_file import scan_columns
from lastlook.store.workspace import Workspace
from lastlook.tables.identity.fingerprints import fingerprints
from lastlook.tables.identity.hashing import positions
from lastlook.tables.identity.linkage import earlier_rows
from lastlook.tables.read.reader import Table

# Comparing two tables means reading the older one, so an upload is compared with the latest few only.
MOST_RELATIVES = 12
MOST_RELATIVE_ROWS = 3_000_000
MOST_COMPARED_CELLS = 20_000_000


def identify(workspace: Workspace, table: Table, sha256: str) -> dict[str, Array]:
    """`own` comes from a row's values. `fingerprints` is the same, unless an earlier dataset had the row."""
    files, own = workspace.files, fingerprints(table.frame)
    with workspace.read() as session:
        datasets = session.scalars(select(Dataset).order_by(Dataset.id)).all()
    relatives = _relatives(table, datasets)
    inherited, seen = own.copy(), np.zeros(len(own), bool)
    for dataset in datasets:
        stored = files.arrays(dataset.fingerprints_file)
        if _is_same_file(table, sha256, dataset):
            rows = np.arange(len(own))
        elif dataset in relatives or not np.array_equal(stored["own"], stored["fingerprints"]):
            rows = positions(own, stored["own"])
            if dataset in relatives and np.count_nonzero(rows >= 0) < min(len(own), dataset.rows):
                rows = np.where(rows >= 0, rows, _compare(files, table, dataset))
        else:
            continue
        first_seen = (rows >= 0) & ~seen
        inherited[first_seen] = stored["fingerprints"][rows[first_seen]]
        seen |= first_seen
        if seen.all():
            break
    return {"own": own, "fingerprints": inherited}


def _is_same_file(table: Table, sha256: str, dataset: Dataset) -> bool:
    """A correction changes how cells are read, not which rows these are."""
    sheet = dataset.reading.get("options", {}).get("sheet")
    ours = (sha256, len(table.frame), table.reading.options.sheet)
    return ours == (sha256_of(dataset.original_file), dataset.rows, sheet)


def _shared_columns(table: Table, dataset: Dataset) -> list[str]:
    """Those that tell rows apart best come first."""
    theirs = {column["name"] for column in dataset.columns}
    by_variety = sorted(table.columns, key=lambda column: -column.distinct)
    return [column.name for column in by_variety if column.name in theirs]


def _relatives(table: Table, datasets: Sequence[Dataset]) -> list[Dataset]:
    """The latest datasets that have most of their column names in common with the table."""
    relatives: dict[str, Dataset] = {}
    for dataset in reversed(datasets):
        shared = len(_shared_columns(table, dataset))
        if shared >= 2 and 2 * shared > min(len(table.columns), len(dataset.columns)):
            relatives.setdefault(sha256_of(dataset.fingerprints_file), dataset)
        rows = sum(each.rows for each in relatives.values())
        if len(relatives) == MOST_RELATIVES or rows >= MOST_RELATIVE_ROWS:
            break
    return list(relatives.values())


def _compare(files: Files, table: Table, dataset: Dataset) -> Array | int:
    most = max(8, MOST_COMPARED_CELLS // max(dataset.rows, len(table.frame)))
    names = _shared_columns(table, dataset)[:most]
    new = pl.DataFrame({name: table.frame.get_column(name) for name in names})
    rows = earlier_rows(new, scan_columns(files, dataset, names).collect())
    return -1 if rows is None else rows
