"""An experiment's entry in the ledger: the set that it gave to each row, by the row's ids."""

from collections.abc import Collection
from functools import lru_cache
from threading import Lock
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache, cached

from lastlook.protocol.splits import NEW, TEST, TRAIN, UNUSED, VALIDATION
from lastlook.protocol.task import Array
from lastlook.store.files import Files, sha256_of
from lastlook.store.identities import Identities

DEVELOPMENT, EVERY_SET = (TRAIN, VALIDATION), (TRAIN, VALIDATION, TEST, UNUSED)


def save_entry(files: Files, identities: Identities, sets: Array) -> str:
    """Rows marked NEW are left out of the entry."""
    placed = identities.where(sets[identities.rows] != NEW)
    return files.put_arrays(placed.as_arrays() | {"sets": sets[placed.rows].astype(np.int8)})


@lru_cache(maxsize=8)
def _load(files: Files, entry_file: str) -> tuple[Identities, Array]:
    arrays = files.arrays(entry_file)
    return Identities.stored(arrays), arrays["sets"]


def rows_of(files: Files, entry_file: str, sets: Collection[int] = EVERY_SET) -> Identities:
    identities, its_sets = _load(files, entry_file)
    return identities.where(np.isin(its_sets, list(sets)))


def sets_in(files: Files, entry_file: str, identities: Identities) -> Array:
    """The set that an entry gave to each of a table's rows, or NEW. Of several, the most guarded."""
    sets = np.full(identities.rows.max() + 1, NEW, np.int8)
    for each in (UNUSED, TRAIN, VALIDATION, TEST):
        sets[identities.rows_among(rows_of(files, entry_file, [each]).ids)] = each
    return sets


class Overlap(NamedTuple):
    """How many rows two entries share. Then, as bits, one's test rows that the other develops or tests on."""

    shared: int
    developed: int
    tested: int


def _contents(files: Files, entry_file: str, other_file: str) -> tuple[str, str]:
    return sha256_of(entry_file), sha256_of(other_file)


@cached(LRUCache(65_536), key=_contents, lock=Lock())
def overlap(files: Files, entry_file: str, other_file: str) -> Overlap:
    shared = rows_of(files, entry_file).rows_among(rows_of(files, other_file).ids)
    test = rows_of(files, entry_file, [TEST])
    developed, tested = (test.rows_among(rows_of(files, other_file, s).ids) for s in (DEVELOPMENT, [TEST]))
    return Overlap(as_bits(shared).bit_count(), as_bits(developed), as_bits(tested))


def as_bits(rows: Array) -> int:
    return int.from_bytes(np.packbits(np.bincount(rows) > 0, bitorder="little"), "little")
