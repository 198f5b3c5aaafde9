"""The ids by which the ledger knows rows. A row has those of every earlier row that it was linked to."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from lastlook.protocol.task import Array
from lastlook.store.files import Files
from lastlook.store.models import Dataset

NO_IDS = np.empty(0, np.uint64)


@dataclass(frozen=True)
class Identities:
    """Pairs of a row number and an id, in ascending order of the ids. Copies of a row share an id."""

    rows: Array
    ids: Array

    @classmethod
    def of(cls, pairs: Iterable[tuple[Array, Array]]) -> Self:
        rows, ids = map(np.concatenate, zip(*pairs, strict=True))
        order = np.argsort(ids)
        rows, ids = rows[order], ids[order]
        if (ids[1:] == ids[:-1]).any():
            rows = rows[np.lexsort((rows, ids))]
        is_new = np.r_[True, (ids[1:] != ids[:-1]) | (rows[1:] != rows[:-1])][: len(ids)]
        return cls(rows[is_new].astype(np.int32), ids[is_new])

    @classmethod
    def stored(cls, arrays: Mapping[str, Array]) -> Self:
        """Format 0001 has one id a row, in the order of the rows."""
        ids = arrays["fingerprints"]
        return cls(arrays["rows"], ids) if "rows" in arrays else cls.of([(np.arange(len(ids)), ids)])

    def as_arrays(self) -> dict[str, Array]:
        return {"rows": self.rows, "fingerprints": self.ids}

    def where(self, wanted: Array) -> "Identities":
        """`wanted` has a truth value for each pair."""
        return Identities(self.rows[wanted], self.ids[wanted])

    def rows_among(self, ids: Array) -> Array:
        """The rows that have one of these ids, which must be ascending. A row may come more than once."""
        if not len(ids):
            return self.rows[:0]
        return self.rows[ids.take(np.searchsorted(ids, self.ids), mode="clip") == self.ids]

    def passed_to(self, new_rows: Array, old_rows: Array) -> tuple[Array, Array]:
        """Each new row with every id of its old row."""
        order = np.argsort(self.rows, kind="stable")
        counts = np.bincount(self.rows)
        starts, counts = (counts.cumsum() - counts)[old_rows], counts[old_rows]
        within = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
        return np.repeat(new_rows, counts), self.ids[order[np.repeat(starts, counts) + within]]


def identities_of(files: Files, dataset: Dataset, test: Dataset | None = None) -> Identities:
    """The rows of a separate `test` file follow the dataset's."""
    own = Identities.stored(files.arrays(dataset.fingerprints_file))
    if test is None:
        return own
    later = identities_of(files, test)
    return Identities.of([(own.rows, own.ids), (later.rows + dataset.rows, later.ids)])


def ids_in_doubt(files: Files, dataset: Dataset) -> Array:
    """Of the rows that may be rows of the datasets that it resembles."""
    return files.arrays(dataset.fingerprints_file).get("in_doubt", NO_IDS)
