"""The development rows with their folds, for training elsewhere. Taking them counts as developing on them."""

import numpy as np
import polars as pl
from sqlalchemy import select

from lastlook.actions import consent
from lastlook.actions.data.datasets import TABLE_WORK
from lastlook.actions.lookups import find_baseline, find_experiment, find_final, fold_count
from lastlook.protocol.experiment import Schema
from lastlook.protocol.outside import own_column
from lastlook.protocol.task import Array
from lastlook.store.models import ROWS, Export
from lastlook.store.rows import load_fold, read_development_rows
from lastlook.store.workspace import Workspace
from lastlook.tables.value_text import labels


def hand_out(workspace: Workspace, experiment_id: int) -> pl.DataFrame:
    """`fold` is the fold that validates a row, from 1, or 0 for none. Each further repeat has a column."""
    with workspace.write() as session:
        experiment = find_experiment(session, experiment_id)
        consent.refuse_if_replaced(session, workspace.files, experiment)
        record = {"experiment_id": experiment_id, "format": ROWS}
        if not session.scalar(select(Export.id).filter_by(**record)):
            early = find_final(session, experiment_id) is None
            session.add(
                Export(**record, run_id=find_baseline(session, experiment_id).id, before_unlock=early)
            )
    schema, files = experiment.schema, workspace.files
    with TABLE_WORK:
        rows, table = read_development_rows(files, experiment, [*schema.features, schema.target])
    folds = np.zeros((schema.repeats, len(rows)), np.int64)
    for number in range(fold_count(experiment)):
        validation = load_fold(files, experiment.folds_file, number).validation
        folds[number // schema.folds, np.searchsorted(rows, validation)] = number + 1
    if schema.classes:
        table.replace_column(table.width - 1, labels(table[:, -1]))
    names = ["fold", *(f"fold_{repeat + 1}" for repeat in range(1, schema.repeats))]
    added = [pl.Series(own_column(name, schema), each) for name, each in zip(names, folds, strict=True)]
    return with_ids(schema, rows, pl.DataFrame([*added, *table]))


def with_ids(schema: Schema, ids: Array, table: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame([pl.Series(own_column("row_id", schema), ids, pl.Int64), *table])
