"""An experiment's stored split and folds, and its development rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from lastlook.protocol.splits import TEST, TRAIN, VALIDATION
from lastlook.protocol.task import Array
from lastlook.store.files import Files
from lastlook.store.models import Experiment
from lastlook.store.table_file import read_rows

NO_ROWS = np.empty(0, np.int64)


@dataclass(frozen=True)
class Split:
    """For each row of the dataset: its set, the unit that it must stay with, and its class if any."""

    sets: Array
    units: Array
    strata: Array | None = None

    @property
    def development(self) -> Array:
        return np.flatnonzero(np.isin(self.sets, (TRAIN, VALIDATION)))

    @property
    def test(self) -> Array:
        return np.flatnonzero(self.sets == TEST)


@dataclass(frozen=True)
class FoldRows:
    """Row numbers. `held_out` is the outer fold of nested cross-validation, and otherwise empty."""

    train: Array
    validation: Array
    held_out: Array


def save_split(files: Files, split: Split) -> str:
    return files.put_arrays({name: array for name, array in vars(split).items() if array is not None})


def load_split(files: Files, experiment: Experiment) -> Split:
    return Split(**files.arrays(experiment.split_file))


def save_folds(files: Files, folds: Sequence[FoldRows]) -> str:
    return files.put_arrays(
        {
            f"{number}.{part}": rows.astype(np.int32)
            for number, fold in enumerate(folds)
            for part, rows in vars(fold).items()
        }
    )


def load_fold(files: Files, name: str, number: int) -> FoldRows:
    return FoldRows(
        *files.arrays(name, [f"{number}.{part}" for part in ("train", "validation", "held_out")]).values()
    )


def read_development_rows(
    files: Files, experiment: Experiment, columns: Sequence[str], among: Array | None = None
) -> tuple[Array, pl.DataFrame]:
    """Training and validation rows, with their row numbers. `among` narrows them."""
    rows = load_split(files, experiment).development
    rows = rows if among is None else rows[np.isin(rows, among)]
    return rows, read_rows(files, experiment, rows, columns)


def columns_of_test(files: Files, experiment: Experiment) -> list[str]:
    """Those of the dataset's columns that its test rows have too."""
    file = experiment.test_table_file or experiment.dataset.table_file
    return pl.scan_parquet(files.path(file), glob=False).collect_schema().names()
