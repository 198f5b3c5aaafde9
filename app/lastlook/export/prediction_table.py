"""Predictions as users read them: their own labels and units."""

import polars as pl

from lastlook.protocol.conformal import bounds
from lastlook.protocol.experiment import Schema
from lastlook.protocol.measures import decide
from lastlook.protocol.task import Array
from lastlook.tables.value_text import labels


def in_user_terms(schema: Schema, y: Array) -> pl.Series:
    """Class indices as their labels, with none for an unknown class. Values stay as they are."""
    if not schema.classes:
        return pl.Series(y)
    return pl.Series([*schema.classes, None], dtype=pl.String).gather(y)


def prediction_table(
    schema: Schema,
    prediction: Array,
    threshold: float,
    margin: float | None = None,
    *,
    with_bounds: bool = False,
) -> pl.DataFrame:
    """With `with_bounds`, numbers have `low` and `high`, which are null where there is no `margin`."""
    if not schema.classes:
        ends = (
            [pl.Series([None] * len(prediction), dtype=pl.Float64)] * 2
            if margin is None
            else bounds(schema, prediction, margin)
        )
        return pl.DataFrame(
            {"prediction": prediction} | dict(zip(("low", "high") * with_bounds, ends, strict=False))
        )
    probabilities = {
        f"probability_{label}": prediction[:, index] for index, label in enumerate(schema.classes)
    }
    return pl.DataFrame({"prediction": in_user_terms(schema, decide(prediction, threshold)), **probabilities})


def row_labels(numbers: Array, identifiers: pl.Series | None = None) -> list[str]:
    """Such as "row 12, PassengerId 13"."""
    ids = [None] * len(numbers) if identifiers is None else labels(identifiers).to_list()
    name = "" if identifiers is None else identifiers.name
    return [
        f"row {row}" + f", {name} {id}"[:80] * (id is not None)
        for row, id in zip(numbers.tolist(), ids, strict=True)
    ]
