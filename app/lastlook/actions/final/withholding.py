"""Finds locked rows in a prediction upload. The test rows are compared here, and never scored or shown."""

import numpy as np
import polars as pl
from sqlalchemy.orm import Session

from lastlook.actions.data.datasets import column_kinds
from lastlook.actions.data.earlier_splits import row_fingerprints
from lastlook.actions.lookups import find_experiment, find_final
from lastlook.protocol.splits import TEST
from lastlook.protocol.task import Array
from lastlook.store import ledger
from lastlook.store.files import Files, sha256_of
from lastlook.store.models import Experiment
from lastlook.store.rows import load_split
from lastlook.store.table_file import read_rows
from lastlook.store.workspace import Workspace
from lastlook.tables.identity.linkage import locked_rows


def withheld_rows(workspace: Workspace, experiment_id: int, upload: pl.DataFrame, *, scored: bool) -> Array:
    """The experiment's own test rows, unless the model was `scored` on them, and relatives' fresh ones."""
    withheld = np.zeros(upload.height, bool)
    with workspace.read() as session:
        own = find_experiment(session, experiment_id)
        for experiment in [*([] if scored else [own]), *_fresh_relatives(session, workspace.files, own)]:
            withheld |= _test_rows(workspace.files, experiment, upload, list(own.schema.features))
    return withheld


def _fresh_relatives(session: Session, files: Files, own: Experiment) -> list[Experiment]:
    """Experiments on another version of the table, whose test rows no model has met."""
    others = {
        sha256_of(each.experiment.ledger_file): each.experiment
        for each in ledger.precedents(session, files, row_fingerprints(files, own.dataset))
        if each.experiment.dataset_id != own.dataset_id
        and sha256_of(each.experiment.ledger_file) != sha256_of(own.ledger_file)
        and not each.experiment.deleted_at
    }
    return [
        other
        for other in others.values()
        if own.schema.features.keys() <= column_kinds(other.dataset).keys()
        and not find_final(session, other.id)
        and ledger.freshness(session, files, other.ledger_file, other.id).fresh
    ]


def _test_rows(files: Files, experiment: Experiment, upload: pl.DataFrame, features: list[str]) -> Array:
    split, uploaded = load_split(files, experiment), set(upload.columns)
    shared = [name for name in column_kinds(experiment.dataset) if name in uploaded]
    locked = read_rows(files, experiment, np.flatnonzero(split.sets == TEST), shared)
    return locked_rows(upload, locked, read_rows(files, experiment, split.development, shared), features)
