"""Opened test rows, for an outside model or to name them in a table. Never their targets."""

import polars as pl

from lastlook.errors import ConflictError
from lastlook.protocol.task import Array
from lastlook.store.files import Files
from lastlook.store.models import Experiment, Final
from lastlook.store.rows import load_split
from lastlook.store.table_file import read_rows


def read_test_features(
    files: Files, experiment: Experiment, final: Final, columns: list[str] | None = None
) -> tuple[Array, pl.DataFrame]:
    """With their row numbers, once their opening is on record."""
    if final.experiment_id != experiment.id or final.stage not in ("opened", "scored"):
        raise ConflictError("The test rows are not open yet. Try again in a moment.")
    rows, schema = load_split(files, experiment).test, experiment.schema
    return rows, read_rows(
        files, experiment, rows, [name for name in columns or schema.features if name != schema.target]
    )
