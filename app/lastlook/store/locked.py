"""The one way to the test rows for scoring. Only the final evaluation may import this module."""

import polars as pl

from lastlook.protocol.task import Array
from lastlook.store.files import Files
from lastlook.store.models import Experiment, Final
from lastlook.store.rows import load_split
from lastlook.store.table_file import read_rows


def read_test_rows(files: Files, experiment: Experiment, final: Final) -> tuple[Array, pl.DataFrame]:
    """The test rows with their row numbers, once their opening is on record."""
    if final.experiment_id != experiment.id or final.stage != "opened":
        raise PermissionError("The test rows are locked.")
    rows = load_split(files, experiment).test
    return rows, read_rows(files, experiment, rows, final.plan.columns(experiment.schema))
