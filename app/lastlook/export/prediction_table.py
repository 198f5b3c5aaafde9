"""Predictions as users read them: their own labels and units."""

import polars as pl

from lastlook.protocol.experiment import Schema
from lastlook.protocol.measures import decide
from lastlook.protocol.task import Array
from lastlook.tables.value_text import labels


def in_user_terms(schema: Schema, y: Array) -> pl.Series:
    """Class indices as their labels, with none for an unknown class. Values stay as they are."""
    if not schema.classes:
        return pl.Series(y)
    return pl.Series([*schema.classes, None], dtype=pl.String).gather(y)


def prediction_table(schema: Schema, prediction: Array, threshold: float) -> pl.DataFrame:
    if not schema.classes:
        return pl.DataFrame({"prediction": prediction})
    probabilities = {
        f"probability_{label}": prediction[:, index] for index, label in enumerate(schema.classes)
    }
    return pl.DataFrame({"prediction": in_user_terms(schema, decide(prediction, threshold)), **probabilities})


def beside_identifiers(predictions: pl.DataFrame, upload: pl.DataFrame, schema: Schema) -> pl.DataFrame:
    """Puts the upload's other columns, such as an id, before the predictions."""
    taken = {*schema.features, schema.target, *predictions.columns}
    others = {column.name: labels(column) for column in upload if column.name not in taken}
    return pl.DataFrame(others | predictions.to_dict())


def row_labels(numbers: Array, identifiers: pl.Series | None = None) -> list[str]:
    """Such as "row 12, PassengerId 13"."""
    ids = [None] * len(numbers) if identifiers is None else labels(identifiers).to_list()
    name = "" if identifiers is None else identifiers.name
    return [
        f"row {row}" + f", {name} {id}"[:80] * (id is not None)
        for row, id in zip(numbers.tolist(), ids, strict=True)
    ]
