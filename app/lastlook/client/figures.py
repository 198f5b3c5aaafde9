"""Plotly figures. Plotly renders markup and links in labels, so names are escaped."""

from collections.abc import Mapping, Sequence
from html import escape
from itertools import cycle
from statistics import fmean

import plotly.graph_objects as go
from plotly.colors import qualitative

from lastlook.protocol.metrics import METRICS
from lastlook.schemas.responses import Attempt, CurveView, ExperimentView


def _figure(experiment: ExperimentView, x_title: str, y_title: str) -> go.Figure:
    layout = {"title": _label(experiment.name), "xaxis_title": x_title, "yaxis_title": y_title}
    return go.Figure(layout=layout | {"template": "plotly_white"})


def _label(name: str) -> str:
    return escape(name, quote=False)


def _add_baseline(figure: go.Figure, level: float) -> None:
    figure.add_hline(level, line={"color": "grey", "dash": "dash"}, name="Baseline", showlegend=True)


def curves_figure(
    experiment: ExperimentView,
    names: Mapping[int, str],
    curves: Sequence[CurveView],
    baseline: Sequence[CurveView],
) -> go.Figure:
    """A colour a run: training loss dotted, validation loss solid, and a marker on each kept epoch."""
    loss = "Log loss" if experiment.classes else "Mean squared error of the standardised target"
    figure = _figure(experiment, "Epoch", loss)
    for (run_id, name), colour in zip(names.items(), cycle(qualitative.Safe)):
        for place, curve in enumerate(each for each in curves if each.run_id == run_id):
            kept = [index for index, epoch in enumerate(curve.epoch) if epoch == curve.best_epoch]
            kept_point = [curve.epoch[index] for index in kept], [curve.val_loss[index] for index in kept]
            for series, (x, y), mode, dash in [
                ("training", (curve.epoch, curve.train_loss), "lines", "dot"),
                ("validation", (curve.epoch, curve.val_loss), "lines", "solid"),
                ("kept epoch", kept_point, "markers", None),
            ]:
                figure.add_scatter(
                    x=x,
                    y=y,
                    name=f"{_label(name)}: {series}",
                    hovertext=f"Seed {curve.seed}, fold {curve.fold}",
                    legendgroup=f"{run_id} {series}",
                    showlegend=place == 0,
                    mode=mode,
                    line={"color": colour, "dash": dash},
                    marker={"color": colour, "size": 9},
                )
    if losses := [loss for curve in baseline for loss in curve.val_loss if loss is not None]:
        _add_baseline(figure, fmean(losses))
    return figure


def history_figure(experiment: ExperimentView, attempts: Sequence[Attempt]) -> go.Figure:
    figure = _figure(experiment, "Fits spent", f"Validation {METRICS[experiment.metric].label}")
    spent, names = [each.fits_spent for each in attempts], [_label(each.name) for each in attempts]
    figure.add_scatter(
        x=spent, y=[each.score for each in attempts], hovertext=names, mode="markers", name="Runs"
    )
    best = [each.best_so_far for each in attempts]
    figure.add_scatter(x=spent, y=best, mode="lines", line_shape="hv", name="Best so far")
    for attempt in attempts:
        if attempt.run_id == experiment.baseline_id and attempt.score is not None:
            _add_baseline(figure, attempt.score)
    return figure
