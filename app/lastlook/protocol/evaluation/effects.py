"""Partial dependence: the mean prediction when one feature is set to each of some values in turn."""

from collections.abc import Callable

import numpy as np
import polars as pl
from pydantic import BaseModel

from lastlook.protocol.evaluation.subgroups import commonest, show_cell
from lastlook.protocol.task import Array

POINTS = 11
# A turn smaller than this share of the whole range is not worth a word.
SLIGHT = 0.15
# Ends this far apart, as a share of the range, outweigh any turns.
MOSTLY = 0.7


class Effect(BaseModel):
    """`of_class` is the class whose probability is shown: the positive one, or else the most moved."""

    values: list[float] | list[str]
    predictions: list[float]
    of_class: str | None
    shape: str


def effect_of(
    name: str, rows: pl.DataFrame, classes: list[str], predict: Callable[[pl.DataFrame], Array]
) -> Effect | None:
    known = rows.get_column(name).alias("value").drop_nulls()
    if known.dtype.is_float():
        known = known.filter(known.is_finite())
    if is_label := known.dtype == pl.String:
        grid = commonest(known, POINTS)
    else:
        places = np.linspace(0.02, 0.98, POINTS) * len(known)
        grid = (known if known.n_unique() <= POINTS else known.sort()[places.astype(int)]).unique().sort()
    if len(grid) < 2:
        return None
    copies = rows[np.tile(np.arange(rows.height), len(grid))]
    changed = grid[np.repeat(np.arange(len(grid)), rows.height)].alias(name)
    copies.replace_column(copies.columns.index(name), changed)
    means = predict(copies).reshape(len(grid), rows.height, -1).mean(axis=1)
    shown = 1 if len(classes) == 2 else int(np.ptp(means, axis=0).argmax())
    curve, labels = means[:, shown], [show_cell(value) for value in grid]
    return Effect(
        values=grid.to_list() if grid.dtype.is_float() else labels,
        predictions=curve.tolist(),
        of_class=classes[shown] if classes else None,
        shape=f"highest for {labels[curve.argmax()]}, lowest for {labels[curve.argmin()]}"
        if is_label
        else _shape(curve),
    )


def _shape(curve: Array) -> str:
    slight = SLIGHT * np.ptp(curve)
    falls, rises = (np.max(np.maximum.accumulate(each) - each) > slight for each in (curve, -curve))
    if not (falls and rises):
        return "rises" if rises else "falls" if falls else "is level"
    if abs(change := curve[-1] - curve[0]) > MOSTLY * np.ptp(curve):
        return "mostly rises" if change > 0 else "mostly falls"
    peak, trough = curve.max() - max(curve[0], curve[-1]), min(curve[0], curve[-1]) - curve.min()
    if (peak > slight) == (trough > slight):
        return "goes up and down"
    return "rises, then falls" if peak > slight else "falls, then rises"
