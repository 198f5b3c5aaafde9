"""Reading a file of predictions. Rows are matched by id, in any order, and every fault is named."""

from typing import BinaryIO

import numpy as np
import polars as pl

from lastlook.actions.data.datasets import received
from lastlook.errors import LastlookError
from lastlook.protocol.experiment import Schema
from lastlook.protocol.formatting import listed
from lastlook.protocol.outside import checked, own_column, some_rows
from lastlook.protocol.task import Array
from lastlook.schemas.requests import MAX_SEEDS
from lastlook.store.workspace import Workspace
from lastlook.tables.read.layout import folded
from lastlook.tables.read.options import ReadOptions
from lastlook.tables.read.reader import read_table

PREFIX = "probability_"


class PredictionFile:
    def __init__(self, workspace: Workspace, schema: Schema, content: BinaryIO) -> None:
        with received(workspace, content) as path:
            self.frame = read_table(path, ReadOptions(header=1), ask=False).frame
        self.schema = schema
        self.ids = self._numbers(own_column("row_id", schema))
        self.values = np.column_stack([self._numbers(name) for name in self._prediction_columns()])

    def for_test(self, ids: Array) -> Array:
        return self._matched(np.ones(len(self.ids), bool), ids, "test rows")

    def for_validation(self, fold_rows: list[Array]) -> dict[int, list[Array]]:
        """By seed, the predictions for each fold. A row can be in several folds only if they are repeated."""
        seed_column = own_column("seed", self.schema)
        seeds = self._numbers(seed_column) if seed_column in self.frame.schema else np.zeros(len(self.ids))
        declared = np.unique(seeds)
        if (
            len(declared) > MAX_SEEDS
            or not ((declared % 1 == 0) & (declared >= 0) & (declared < 2**32)).all()
        ):
            raise LastlookError(f"'{seed_column}' must hold up to {MAX_SEEDS} whole numbers from 0.", "file")
        return {int(seed): self._by_fold(seeds == seed, fold_rows) for seed in declared}

    def _by_fold(self, lines: Array, fold_rows: list[Array]) -> list[Array]:
        if self.schema.repeats == 1:
            together = self._matched(lines, np.concatenate(fold_rows), "validation rows")
            return np.split(together, np.cumsum([len(rows) for rows in fold_rows])[:-1])
        folds = self._numbers(own_column("fold", self.schema))
        if not (known := np.isin(folds, 1 + np.arange(len(fold_rows)))).all():
            raise LastlookError(
                f"The fold is not 1 to {len(fold_rows)} in {some_rows(self.ids[~known])}.", "file"
            )
        return [
            self._matched(lines & (folds == number), rows, f"validation rows of fold {number}")
            for number, rows in enumerate(fold_rows, 1)
        ]

    def _matched(self, lines: Array, wanted: Array, what: str) -> Array:
        ids, firsts, counts = np.unique(self.ids[lines], return_index=True, return_counts=True)
        faults = [
            sentence.format(some_rows(rows))
            for sentence, rows in [
                ("It lacks {}.", np.setdiff1d(wanted, ids)),
                ("It repeats {}.", ids[counts > 1]),
                ("It has {} that are not among them.", np.setdiff1d(ids, wanted)),
            ]
            if len(rows)
        ]
        if faults:
            raise LastlookError(
                f"The file must have each of the {len(wanted):,} {what} once. {' '.join(faults)}", "file"
            )
        return checked(self.schema, self.values[lines][firsts[np.searchsorted(ids, wanted)]], wanted)

    def _prediction_columns(self) -> list[str]:
        classes = self.schema.classes
        if not classes:
            return ["prediction"]
        # As Lastlook writes them, or else under the bare labels, as R and pandas do.
        prefix = PREFIX if any(folded(name).startswith(folded(PREFIX)) for name in self.frame.columns) else ""
        found = [self._find(prefix + label) for label in classes]
        strays = [
            name for name in self.frame.columns if prefix and name.startswith(prefix) and name not in found
        ]
        if not strays and None not in found:
            return [*filter(None, found)]
        if not strays and len(classes) == 2 and found[1]:
            return [found[1]]
        wanted = listed(PREFIX + label for label in classes)
        cause = f"There is no class for {listed(strays)}." if strays else "Some probabilities are missing."
        raise LastlookError(f"{cause} The file needs the columns {wanted}.", "file")

    def _find(self, name: str) -> str | None:
        alike = [each for each in self.frame.columns if folded(each) == folded(name)]
        return name if name in alike else alike[0] if len(alike) == 1 else None

    def _numbers(self, name: str) -> Array:
        if (found := self._find(name)) is None:
            raise LastlookError(
                f"The file has no column '{name}'. It has {listed(self.frame.columns)}.", "file"
            )
        column = self.frame.get_column(found).alias("")
        numbers = column.cast(pl.Float64, strict=False)
        if len(words := column.filter(numbers.is_null()).drop_nulls()):
            raise LastlookError(f"'{found}' must hold numbers, and has {listed(words.head(3))}.", "file")
        return numbers.to_numpy()
