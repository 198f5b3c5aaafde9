"""Finds locked rows in a prediction upload. The test rows are compared here, and never scored or shown."""

from functools import cache

import numpy as np
import polars as pl

from lastlook.actions.data.linking import link_to
from lastlook.actions.lookups import find_experiment
from lastlook.export.domain import Domain, Seen
from lastlook.protocol.splits import TEST
from lastlook.protocol.task import Array, Kind
from lastlook.store.files import Files, sha256_of
from lastlook.store.ledger import ledger_of
from lastlook.store.ledger_entries import overlap
from lastlook.store.models import Dataset, Experiment
from lastlook.store.rows import columns_of_test, load_split
from lastlook.store.table_file import read_rows
from lastlook.store.workspace import Workspace
from lastlook.tables.identity.equal_rows import locked_rows
from lastlook.tables.identity.hashing import row_hashes
from lastlook.tables.identity.sketch import Sketches
from lastlook.tables.read.reader import Table

FEW_COLUMNS = 8


def holders(workspace: Workspace, experiment_id: int, upload: Table, *, scored: bool) -> pl.Series:
    """For each row, the name of an experiment that has it locked, or null.

    That is the model's own experiment, unless it was `scored` there, or any other whose test set is fresh.
    """
    files = workspace.files
    with workspace.read() as session:
        own = find_experiment(session, experiment_id)
        ledger = ledger_of(session, files, own)
        entry = ledger.entries[own.id]
        # One with no test rows but the model's own would add nothing.
        others = {
            sha256_of(other.file): session.get_one(Experiment, other.id)
            for other in reversed(ledger.sharing(entry))
            if overlap(files, other.file, entry.file).tested.bit_count() < other.test_rows
            and ledger.is_guarded(other)
        }
        guarded = [
            (each, each.test_dataset or each.dataset, each.test_offset)
            for each in [*others.values(), *[own] * (not scored)]
        ]

    sketches = Sketches(upload.frame, upload.reading.kinds)

    @cache
    def linked(dataset: Dataset) -> Array:
        return link_to(files, dataset, sketches).rows

    names = pl.Series([None] * upload.frame.height, dtype=pl.String)
    for experiment, tested, offset in guarded:
        is_test = load_split(files, experiment).sets[offset:] == TEST
        is_locked = np.append(is_test, False)[linked(tested)]
        if own.schema.features.keys() <= set(columns_of_test(files, experiment)):
            is_locked |= _equal_to_test_rows(files, experiment, upload.frame, own.schema.features)
        names.scatter(np.flatnonzero(is_locked), experiment.name)
    return names


def _equal_to_test_rows(
    files: Files, experiment: Experiment, upload: pl.DataFrame, kinds: dict[str, Kind]
) -> Array:
    split, uploaded = load_split(files, experiment), set(upload.columns)
    shared = [name for name in columns_of_test(files, experiment) if name in uploaded]
    locked = read_rows(files, experiment, split.test, shared)
    # The model takes RED for red, so this must too.
    features, labelled = list(kinds), (name for name, kind in kinds.items() if kind == "category")
    upload = Domain(
        columns={name: Seen.of(locked.get_column(name).alias(""), "category") for name in labelled}
    ).respelled(upload)
    # A few columns clear a table of strangers.
    some = features[:: len(features) // FEW_COLUMNS + 1]
    if not pl.Series(row_hashes(upload, some)).is_in(pl.Series(row_hashes(locked, some)).implode()).any():
        return np.zeros(upload.height, bool)
    return locked_rows(upload, locked, read_rows(files, experiment, split.development, shared), features)
