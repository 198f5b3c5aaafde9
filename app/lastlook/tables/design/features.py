"""A table as an experiment sees it. Nothing here is learned, so it is done once for all folds."""

from collections import Counter

import numpy as np
import polars as pl

from lastlook.errors import LastlookError
from lastlook.protocol.experiment import Schema
from lastlook.protocol.formatting import listed
from lastlook.protocol.preprocessing.category_aliases import respellings
from lastlook.protocol.task import Array
from lastlook.tables import chem
from lastlook.tables.read.layout import folded
from lastlook.tables.value_text import labels

UNKNOWN_CLASS = -1


def feature_columns(schema: Schema) -> dict[str, list[str]]:
    """The columns of `feature_frame` that each feature becomes: several for SMILES, else itself."""
    parts = chem.feature_names(schema.molecules)
    return {
        name: [f"{name} [{part}]" for part in parts] if kind == "smiles" else [name]
        for name, kind in schema.features.items()
    }


def select_features(frame: pl.DataFrame, schema: Schema) -> pl.DataFrame:
    if frame.columns == list(schema.features):
        return frame
    present = set(frame.columns)
    if absent := [name for name in schema.features if name not in present]:
        raise LastlookError(
            f"The table lacks {listed(absent, most=30)}, which the model needs. "
            "Columns are matched by name: add or rename them."
        )
    return pl.DataFrame({name: frame.get_column(name) for name in schema.features})


def feature_frame(frame: pl.DataFrame, schema: Schema) -> pl.DataFrame:
    """The schema's features in order, with SMILES expanded to numbers."""
    frame = select_features(frame, schema)
    if "smiles" not in schema.features.values():
        return frame
    columns: dict[str, pl.Series] = {}
    for name, names in feature_columns(schema).items():
        series = frame.get_column(name)
        is_smiles = schema.features[name] == "smiles"
        parts = chem.molecule_features(series, schema.molecules) if is_smiles else [series]
        columns.update(zip(names, parts, strict=True))
    return pl.DataFrame(columns)


def class_indices(target: pl.Series, classes: list[str]) -> Array:
    given = labels(target).alias("")
    if meant := _spellings(given, classes):
        given = given.replace(meant)
    indices = given.cast(pl.Enum(classes), strict=False).to_physical()
    return indices.cast(pl.Int64).fill_null(UNKNOWN_CLASS).to_numpy(writable=True)


def _spellings(given: pl.Series, classes: list[str]) -> dict[str, str]:
    """The one class that another label stands for: by its value, or but for case, spacing and a full stop."""

    def plain(label: str) -> str:
        return folded(label).removesuffix(".")

    others = given.filter(~given.is_in(classes)).unique()
    counts = Counter(map(plain, classes))
    by_plain = {plain(label): label for label in classes if counts[plain(label)] == 1}
    alike = {label: by_plain[plain(label)] for label in others if plain(label) in by_plain}
    return alike | respellings(others, classes)


def targets(frame: pl.DataFrame, schema: Schema) -> Array:
    """Values, or class indices with -1 for a class that the schema does not know."""
    target = frame.get_column(schema.target)
    if schema.task == "regression":
        return target.to_numpy().astype(np.float64)
    return class_indices(target, schema.classes)
