"""The report as one HTML file, with no script and no request to anywhere."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from markupsafe import Markup

from lastlook.families.registry import FAMILIES
from lastlook.protocol.evaluation.diagnostics import Calibration, Residuals
from lastlook.protocol.formatting import counted, show_number
from lastlook.protocol.metrics import METRICS
from lastlook.protocol.plan import ModelResult
from lastlook.report.methods import show_settings, show_split, titled_settings
from lastlook.report.svg import Axis, Chart, Point
from lastlook.schemas.report import Report, RunCurves
from lastlook.templating import templates

# A diverging curve would flatten all the others, so the axis ends at this many times the first losses.
LOSS_HEADROOM = 2
DIAGONAL = [(0.0, 0.0), (1.0, 1.0)]


def as_html(report: Report) -> bytes:
    usual, varied = _settings(report)
    return (
        templates.get_template("report.html")
        .render(
            dict(report),
            runs_by_id={run.run_id: run for run in report.runs},
            usual_settings=usual,
            varied_settings=varied,
            split_words=show_split(report.experiment),
            metrics=METRICS,
            number=show_number,
            counted=counted,
            history_chart=_history(report),
            charts={each.__name__: each for each in (losses, roc, calibration, fit, histogram)},
        )
        .encode()
    )


def _settings(report: Report) -> tuple[dict[str, str], dict[int, str]]:
    """The settings that most runs of a family have, and for each run its others."""
    usual, varied = {}, {}
    for family in FAMILIES:
        runs = {
            run.run_id: titled_settings(run.settings, report.experiment.task).items()
            for run in report.runs
            if run.model == family
        }
        counts = Counter(pair for pairs in runs.values() for pair in pairs)
        usual[family] = show_settings(pair for pair in counts if 2 * counts[pair] > len(runs))
        for id, pairs in runs.items():
            varied[id] = show_settings(pair for pair in pairs if 2 * counts[pair] <= len(runs))
    return usual, varied


def _history(report: Report) -> Markup | None:
    """Each run's score by the fits spent so far, with the best of them."""
    scored = [(run, (run.fits_spent, run.score)) for run in report.runs if run.score is not None]
    if len(scored) < 3:
        return None
    scores = sorted(score for _, (_, score) in scored)
    # A few runs that went badly wrong would hide the differences among the rest.
    middle, reach = scores[len(scores) // 2], 4 * (scores[len(scores) * 3 // 4] - scores[len(scores) // 4])
    best = [(run.fits_spent, run.best_so_far) for run in report.runs if run.best_so_far is not None]
    baseline = report.standing.baseline.score
    shown = [score for score in scores if not reach or abs(score - middle) <= reach] + [y for _, y in best]
    chart = Chart(
        Axis("fits spent", [0, report.runs[-1].fits_spent], whole=True),
        Axis(f"validation {METRICS[report.experiment.metric].label}", shown),
        width=700,
        height=200,
    )
    if baseline is not None:
        chart.level(baseline, "reference")
    chart.line(
        [point for (x, y), (next_x, _) in pairwise(best) for point in ((x, y), (next_x, y))] + best[-1:],
        "first",
    )
    size = "small" if len(scored) > 200 else ""
    chart.dots((point for run, point in scored if not run.after_test), f"first faint {size}")
    chart.dots((point for run, point in scored if run.after_test), f"second {size}")
    chosen = report.final and report.final.plan.chosen.run_id
    chart.dots((point for run, point in scored if run.run_id == chosen), "kept")
    return chart.markup()


def _finite(epochs: Sequence[int], values: Sequence[float | None]) -> list[Point]:
    return [(epoch, value) for epoch, value in zip(epochs, values, strict=True) if value is not None]


def losses(curves: RunCurves, baseline: float | None, title: str) -> Markup:
    trains = [_finite(each.epoch, each.train_loss) for each in curves.fits]
    validations = [_finite(each.epoch, each.val_loss) for each in curves.fits]
    lines = [line for line in trains + validations if line]
    references = [] if baseline is None else [baseline]
    ceiling = LOSS_HEADROOM * max([line[0][1] for line in lines], default=0)
    chart = Chart(
        Axis("epoch", [0, *(line[-1][0] for line in lines)], whole=True),
        Axis(title, [*(min(y, ceiling) for line in lines for _, y in line), *references]),
    )
    for level in references:
        chart.level(level, "reference")
    for style, group in (("second", trains), ("first", validations)):
        for line in group:
            chart.line(line, f"{style} thin" if len(group) > 1 else style)
    for each, line in zip(curves.fits, validations, strict=True):
        chart.dots(line[-1:], "first small")
        chart.dots((point for point in line if point[0] == each.best_epoch), "kept")
    return chart.markup()


def _square(x: str, y: str) -> Chart:
    chart = Chart(Axis(x, [0, 1]), Axis(y, [0, 1]), 260, 240)
    chart.line(DIAGONAL, "reference")
    return chart


def roc(results: Sequence[ModelResult]) -> Markup:
    """With several classes there is a curve for each, and the baseline's would only crowd them."""
    chart = _square("false positive rate", "true positive rate")
    if len(curves := results[0].diagnostics.roc) > 1:
        styles = [f"class-{place}" for place in range(len(curves))]
    else:
        curves, styles = (
            [curve for result in results for curve in result.diagnostics.roc],
            ["first", "second"],
        )
    for curve, style in reversed(list(zip(curves, styles, strict=False))):
        chart.line(zip(curve.x, curve.y, strict=True), style)
    return chart.markup()


def calibration(bins: Calibration) -> Markup:
    chart = _square("predicted probability", "observed share")
    points = list(zip(bins.predicted, bins.observed, strict=True))
    chart.line(points, "first thin")
    chart.dots(points, "first")
    return chart.markup()


def fit(residuals: Residuals) -> Markup:
    values = residuals.actual + residuals.predicted
    chart = Chart(Axis("predicted", values), Axis("actual", values))
    chart.line([(tick, tick) for tick in chart.x.ticks], "reference")
    chart.dots(zip(residuals.predicted, residuals.actual, strict=True), "first small faint")
    return chart.markup()


def histogram(residuals: Residuals) -> Markup:
    edges, counts = residuals.histogram_edges, residuals.histogram_counts
    chart = Chart(Axis("actual − predicted", edges), Axis("rows", [0, *counts], whole=True))
    chart.bars(edges, counts, "bar")
    chart.line([(0, 0), (0, chart.y.ticks[-1])], "reference")
    return chart.markup()
