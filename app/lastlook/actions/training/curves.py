"""Training curves: whole, thinned for drawing, or past a cursor for live streams."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import orjson
import polars as pl

from lastlook.actions.lookups import find_run
from lastlook.errors import LastlookError
from lastlook.protocol.evaluation.diagnostics import thin
from lastlook.protocol.settings import MAX_EPOCHS
from lastlook.protocol.task import Array
from lastlook.schemas.responses import CurveView
from lastlook.store.progress import SERIES, LossCurve, read_curves
from lastlook.store.workspace import Workspace
from lastlook.tables.writing import to_csv


def _read(workspace: Workspace, run_id: int) -> list[LossCurve]:
    with workspace.read() as session:
        find_run(session, run_id)
        return read_curves(session, [run_id])[0]


def _between(curve: LossCurve, first: int, last: int) -> LossCurve:
    return replace(curve, first_epoch=first, values=curve.values[first - 1 : last])


def _epochs(curve: LossCurve) -> Array:
    return np.arange(len(curve.values)) + curve.first_epoch


def _thinned(curves: list[LossCurve], points: int) -> Array:
    """The same epochs for all of a run's fits, so that their mean needs no value that was not stored."""
    first = min(curve.first_epoch for curve in curves)
    length = max(curve.first_epoch + len(curve.values) for curve in curves) - first
    total, count, kept = np.zeros((length, 2)), np.zeros((length, 1)), []
    for curve in curves:
        places, losses = _epochs(curve) - first, curve.values[:, :2]
        total[places] += losses
        count[places] += 1
        kept += [(curve.best_epoch or 0) - first, *places[thin(losses[:, 1], 4)]]
    means = total / np.maximum(count, 1)
    return first + np.union1d(*(thin(mean, points // 2, kept) for mean in means.T))


def _series(curve: LossCurve, wanted: Array | None) -> dict[str, Any]:
    """A `CurveView` with arrays for lists: on long curves, making Python floats would dominate."""
    epochs = _epochs(curve)
    shown = slice(None) if wanted is None else np.isin(epochs, wanted)
    names = ("run_id", "fit_id", "seed", "fold", "best_epoch")
    columns = dict(zip(SERIES, np.ascontiguousarray(curve.values[shown].T), strict=True))
    return {name: getattr(curve, name) for name in names} | {"epoch": epochs[shown]} | columns


def _json(curves: list[LossCurve], points: int | None) -> bytes:
    """Curves are thinned here and nowhere else."""
    long = {curve.run_id for curve in curves if points and len(curve.values) > points}
    wanted = {id: _thinned([each for each in curves if each.run_id == id], points or 0) for id in long}
    series = [_series(curve, wanted.get(curve.run_id)) for curve in curves]
    # orjson writes NaN and infinity as null, which keeps the JSON strict.
    return orjson.dumps(series, option=orjson.OPT_SERIALIZE_NUMPY)


def as_json(
    workspace: Workspace, run_id: int, points: int | None = None, first: int = 1, last: int = MAX_EPOCHS
) -> bytes:
    return _json([_between(curve, first, last) for curve in _read(workspace, run_id)], points)


def get(workspace: Workspace, run_id: int, points: int | None = None) -> list[CurveView]:
    return [CurveView(**curve) for curve in orjson.loads(as_json(workspace, run_id, points))]


def since(
    workspace: Workspace, run_ids: Collection[int], cursor: int, points: int | None
) -> tuple[bytes | None, int]:
    """The epochs committed past a cursor, if any, and the new cursor."""
    with workspace.read() as session:
        curves, cursor = read_curves(session, run_ids, cursor)
    grown = [curve for curve in curves if len(curve.values)]
    return _json(grown, points) if grown else None, cursor


def as_csv(workspace: Workspace, run_ids: Collection[int]) -> bytes:
    if not run_ids:
        raise LastlookError("Name the runs whose curves you want.", "runs")
    curves = [curve for run_id in run_ids for curve in _read(workspace, run_id)]
    frames = [
        pl.DataFrame(curve.values, schema=SERIES, orient="row")
        .with_row_index("epoch", 1)
        .select(
            pl.lit(curve.run_id, pl.Int64).alias("run_id"),
            pl.lit(curve.seed, pl.Int64).alias("seed"),
            pl.lit(curve.fold, pl.Int64).alias("fold"),
            "epoch",
            pl.col(SERIES).fill_nan(None),
            kept=pl.col("epoch") == (curve.best_epoch or 0),
        )
        for curve in curves
    ]
    return to_csv(pl.concat(frames))
