"""The test rows' features, for a model that was trained outside. There is no way to their targets here."""

import polars as pl

from lastlook.errors import ConflictError
from lastlook.protocol.task import Array
from lastlook.store.files import Files
from lastlook.store.models import Experiment, Final
from lastlook.store.rows import load_split
from lastlook.store.table_file import read_rows


def read_test_features(files: Files, experiment: Experiment, final: Final) -> tuple[Array, pl.DataFrame]:
    """With their row numbers, once their opening is on record."""
    if final.experiment_id != experiment.id or final.stage not in ("opened", "scored"):
        raise ConflictError("The test rows are not open yet. Try again in a moment.")
    rows = load_split(files, experiment).test
    return rows, read_rows(files, experiment, rows, list(experiment.schema.features))
