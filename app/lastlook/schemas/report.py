"""An experiment's report: all that a reader needs to judge its result."""

from datetime import datetime

from lastlook.export.bundle import Source
from lastlook.families.registry import AnySettings
from lastlook.schemas.responses import (
    Attempt,
    BudgetView,
    CurveView,
    ExperimentView,
    SearchView,
    Standing,
    View,
)
from lastlook.schemas.results import CohortView, FinalView


class TriedRun(Attempt):
    """`kept_epochs` holds the least and the greatest among its fits, and is empty until one has any."""

    created_at: datetime
    baseline: bool
    search_id: int | None
    settings: AnySettings
    seeds: list[int]
    fit_count: int
    spread: float | None
    kept_epochs: list[int]
    note: str
    error: str | None
    versions: dict[str, str]


class RunCurves(View):
    """The first fits of a run, thinned for drawing."""

    run_id: int
    fits: list[CurveView]


class EarlyExport(View):
    run_id: int
    format: str
    created_at: datetime


class RelatedExperiment(View):
    """Another experiment on `shared_rows` of these rows, `same_set` of which it put in the same set."""

    id: int
    name: str
    target: str
    created_at: datetime
    earlier: bool
    deleted: bool
    abandoned: bool
    opened: bool
    shared_rows: int
    same_set: int
    fits_spent: int


class ReportData(View):
    """`split_sha256` is of one byte a row: 0 for training, 1 validation, 2 test and 3 unused.

    `baseline_loss` is in the units of the curves. `final` is None while the test set is locked.
    """

    generated_at: datetime
    experiment: ExperimentView
    source: Source
    split_sha256: str
    related: list[RelatedExperiment]
    budgets: list[BudgetView]
    searches: list[SearchView]
    runs: list[TriedRun]
    standing: Standing
    curves: list[RunCurves]
    baseline_loss: float | None
    exports_before_unlock: list[EarlyExport]
    rows_downloaded_at: datetime | None
    final: FinalView | None
    cohorts: list[CohortView]
    withdrawal: str | None
    versions: dict[str, list[str]]
    devices: list[str]

    def run(self, id: int) -> TriedRun:
        return next(run for run in self.runs if run.run_id == id)


class Report(ReportData):
    """The record, with its result in a sentence and its methods in a paragraph."""

    headline: str
    methods: str
