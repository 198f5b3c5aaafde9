"""Reads any rows of a dataset, so import-linter lists the few modules that may use it."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from lastlook.protocol.task import Array
from lastlook.store.files import Files
from lastlook.store.models import Dataset, Experiment


def read_rows(files: Files, experiment: Experiment, rows: Array, columns: Sequence[str]) -> pl.DataFrame:
    """The given rows, which must be ascending. Others are dropped as the file streams past."""
    wanted = np.zeros(experiment.dataset.rows, bool)
    wanted[rows] = True
    return scan_columns(files, experiment.dataset, columns).filter(pl.Series(wanted)).collect()


def scan_columns(files: Files, dataset: Dataset, columns: Sequence[str]) -> pl.LazyFrame:
    table = pl.scan_parquet(files.path(dataset.table_file), glob=False)
    places = {name: place for place, name in enumerate(table.collect_schema())}
    # By position: polars would read a name such as "^a.*$" as a pattern.
    return table.select(pl.nth([places[name] for name in columns]))
