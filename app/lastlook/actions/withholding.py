"""Finds locked rows in a prediction upload. The test rows are compared here, and never scored or shown."""

import numpy as np
import polars as pl

from lastlook.actions.datasets import column_kinds
from lastlook.protocol.splits import TEST
from lastlook.protocol.task import Array
from lastlook.store.files import Files
from lastlook.store.models import Experiment
from lastlook.store.rows import load_split
from lastlook.store.table_file import read_rows
from lastlook.tables.fingerprints import matching_rows


def locked_rows(files: Files, experiment: Experiment, upload: pl.DataFrame) -> Array:
    split, uploaded = load_split(files, experiment), set(upload.columns)
    shared = [name for name in column_kinds(experiment.dataset) if name in uploaded]
    locked = read_rows(files, experiment, np.flatnonzero(split.sets == TEST), shared)
    return matching_rows(upload, locked, read_rows(files, experiment, split.development, shared))
