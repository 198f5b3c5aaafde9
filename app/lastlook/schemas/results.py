"""What users get back about the test set: the plan, the result, later cohorts and the ledger."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from lastlook.protocol.comparison import Verdict
from lastlook.protocol.evaluation.description import SetTable
from lastlook.protocol.evaluation.subgroups import Subgroup
from lastlook.protocol.experiment import Finding
from lastlook.protocol.intervals import Estimate
from lastlook.protocol.metrics import MetricName
from lastlook.protocol.plan import Freshness, ModelResult, Plan
from lastlook.protocol.task import Status
from lastlook.schemas.responses import ExperimentName, LockView, View


class Check(View):
    """What the development rows and the split say of the test to come."""

    kind: Literal["units", "events", "width", "difference", "constant"]
    message: str
    warning: bool


class PlanView(View):
    """`steps` says in words what an unlock would do. Send `digest` with it to confirm exactly this.

    The outside runs in `unrepeated` must repeat their validation predictions first.
    """

    plan: Plan
    steps: list[str]
    checks: list[Check]
    freshness: Freshness
    fresh: bool
    digest: str
    unrepeated: list[int]


class FinalView(View):
    """`results` is empty until `status` is finished; the chosen run comes first.

    It is `waiting` while the test rows are open, and the outside runs in `awaited` have not answered.
    `units` counts the independent test units, and `floor` has the constant guess's metrics.
    A `caveat`, such as that nothing was learned, matters more than the verdict.
    """

    status: Status | Literal["waiting"]
    awaited: list[int]
    created_at: datetime
    plan: Plan
    steps: list[str]
    fresh: bool
    freshness: Freshness
    headline: str
    caveat: str | None
    error: str | None
    refit_progress: float | None
    can_cancel: bool
    test_rows: str
    units: int | None
    results: list[ModelResult] = Field([])
    differences: dict[MetricName, Estimate] = Field({})
    verdict: Verdict | None = None
    notes: list[str] = Field([])
    versions: dict[str, str] = Field({})
    floor: dict[MetricName, Estimate] = Field({})
    over_floor: Estimate | None = None
    subgroups: list[Subgroup] = Field([])
    sets: SetTable | None = None


class CohortView(FinalView):
    """An experiment's final models, scored on a later file."""

    id: int
    experiment_id: int
    dataset_id: int
    dataset_name: str
    rows: int
    findings: list[Finding]


class LedgerEntry(View):
    """An experiment as the workspace remembers it, deleted or not. An `abandoned` one cost nothing.

    A later cohort is an entry too, with `cohort_of`.
    """

    experiment_id: int
    cohort_of: int | None
    test_dataset_name: str | None
    name: str
    dataset_name: str
    target: str
    created_at: datetime
    deleted_at: datetime | None
    abandoned: bool
    rows: dict[str, int]
    fits_spent: int
    test: LockView
    shares_rows_with: list[ExperimentName]
    final: FinalView | None
