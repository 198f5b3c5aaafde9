"""Reads any rows of a dataset, so import-linter lists the few modules that may use it."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from lastlook.protocol.task import Array
from lastlook.store.files import Files
from lastlook.store.models import Experiment


def read_rows(files: Files, experiment: Experiment, rows: Array, columns: Sequence[str]) -> pl.DataFrame:
    """The given rows, ascending and all of one file. Others are dropped as the file streams past."""
    file = experiment.dataset.table_file
    if experiment.test_table_file and len(rows) and rows[0] >= experiment.test_offset:
        file, rows = experiment.test_table_file, rows - experiment.test_offset
    table = scan_columns(files, file, columns)
    wanted = np.zeros(table.select(pl.len()).collect().item(), bool)
    wanted[rows] = True
    return table.filter(pl.Series(wanted)).collect()


def scan_columns(files: Files, table_file: str, columns: Sequence[str]) -> pl.LazyFrame:
    table = pl.scan_parquet(files.path(table_file), glob=False)
    places = {name: place for place, name in enumerate(table.collect_schema())}
    # By position: polars would read a name such as "^a.*$" as a pattern.
    return table.select(pl.nth([places[name] for name in columns]))
