"""What users get back, in pages, API and client alike."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, computed_field

from lastlook.families.registry import FAMILIES, AnySettings, FamilyName
from lastlook.protocol.comparison import Verdict
from lastlook.protocol.evaluation.diagnostics import Diagnostics
from lastlook.protocol.evaluation.effects import Effect
from lastlook.protocol.experiment import Finding, Schema, SplitSpec
from lastlook.protocol.intervals import Estimate
from lastlook.protocol.metrics import MetricName
from lastlook.protocol.plan import Reuse
from lastlook.protocol.task import Kind, MoleculeFeatures, Status, TargetScale, Task
from lastlook.tables.read.options import Column, Reading

LockState = Literal["locked", "opening", "opened"]


class View(BaseModel):
    model_config = ConfigDict(from_attributes=True)


class Health(View):
    workers: int


class SampleView(View):
    key: str
    title: str
    description: str
    credit: str


class DatasetSummary(View):
    id: int
    name: str
    rows: int
    created_at: datetime


class DatasetView(DatasetSummary):
    columns: list[Column]
    reading: Reading
    sample: str | None
    sha256: str


class EarlierUse(View):
    """The experiment whose split a new one on this dataset gets by default, and what that would give.

    `new_rows` have a target and no earlier experiment. Of the `test_rows`, `new_test_rows` are such, and
    `opened_rows` were opened. `fresh_test_rows` is the size of a fresh test set, or 0 if there can be none.
    """

    experiment_id: int
    name: str
    split: SplitSpec
    known_rows: int
    new_rows: int
    test_rows: int
    new_test_rows: int
    opened_rows: int
    opened: bool
    fresh_test_rows: int
    fits_spent: int


class DoubtView(View):
    """`rows` of a dataset cannot be told from those of the files that it `resembles`.

    `experiments` have used one side. Until `same_rows` is answered with false, the other is not fresh.
    """

    dataset_id: int
    dataset_name: str
    rows: int
    resembles: list[str]
    experiments: list[str]
    same_rows: bool | None


class ExperimentName(View):
    id: int
    name: str
    deleted: bool


class LockView(View):
    """`developed`, `opened` and `uncertain` count test rows that those in `others` have used, or may have."""

    state: LockState
    fresh: bool
    rows: int
    developed: int
    opened: int
    uncertain: int
    others: list[Reuse]
    declared_unlike: list[str]
    message: str
    replaced_by: ExperimentName | None


class ExperimentSummary(View):
    id: int
    name: str
    dataset_id: int
    dataset_name: str
    target: str
    task: Task
    created_at: datetime
    runs: int
    metric: MetricName
    best_score: float | None
    state: LockState
    fresh: bool


class ExperimentView(View):
    """`floor` is a constant predictor's validation score. `rows` counts each set's rows."""

    id: int
    name: str
    dataset_id: int
    dataset_name: str
    test_dataset_id: int | None
    test_dataset_name: str | None
    created_at: datetime
    target: str
    task: Task
    classes: list[str]
    positive_class: str | None
    features: list[str]
    kinds: dict[str, Kind]
    molecules: MoleculeFeatures
    metric: MetricName
    split: SplitSpec
    folds: int
    repeats: int
    target_scale: TargetScale
    non_negative: bool
    texts: list[str]
    rows: dict[str, int]
    findings: list[Finding]
    floor: float | None
    baseline_id: int
    test: LockView

    @property
    def design(self) -> Schema:
        return Schema.model_validate(dict(self) | {"features": self.kinds})


class FoldView(View):
    train: list[int]
    validation: list[int]


class SplitView(FoldView):
    """`folds` is empty without cross-validation. With a test file, `test` counts that file's rows."""

    test: list[int]
    folds: list[FoldView]


class FitView(View):
    """`ending` is patience, max_epochs, diverged, solved, stopped or failed, and None until then."""

    id: int
    seed: int
    fold: int
    epochs_run: int
    within_epoch: float
    best_epoch: int | None
    stale: int
    ending: str | None
    score: float | None
    metrics: dict[MetricName, float]
    seconds: float
    device: str | None


class MemberView(View):
    """One of a blend's runs. `weight` is None until the blend has finished."""

    run_id: int
    weight: float | None


class RunView(View):
    """Scores are on validation rows, from the kept weights. `spread` is the seeds' standard deviation."""

    id: int
    experiment_id: int
    search_id: int | None
    name: str
    note: str
    archived: bool
    baseline: bool
    after_test: bool
    created_at: datetime
    model: FamilyName
    settings: AnySettings
    seeds: list[int]
    threshold: float
    status: Status
    stop_requested: bool
    error: str | None
    score: float | None
    spread: float | None
    metrics: dict[MetricName, float]
    seconds: float
    versions: dict[str, str]
    fits: list[FitView]
    members: list[MemberView]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def iterative(self) -> bool:
        """Whether its fits have epochs."""
        return FAMILIES[self.model].iterative


class RankedRun(RunView):
    """`rank` counts from 1 among all the experiment's scored runs, archived ones too."""

    rank: int | None = None


class RunPage(View):
    items: list[RankedRun]
    total: int


class CurveView(View):
    """One fit's epochs. Losses are mean log loss, or mean squared error of the standardised target."""

    run_id: int
    fit_id: int
    seed: int
    fold: int
    best_epoch: int | None
    epoch: list[int]
    train_loss: list[float | None]
    val_loss: list[float | None]
    batch_loss: list[float | None]
    monitored: list[float | None]


class RunForm(View):
    """What a run of one family gets when nothing is said, and what its form starts with."""

    settings: AnySettings
    seeds: list[int]


class BudgetEntry(View):
    fits: int
    reason: str
    created_at: datetime


class BudgetView(View):
    model: FamilyName
    fits: int
    spent: int
    history: list[BudgetEntry]


class SearchPreview(View):
    """`refusal` says why the search cannot be launched as it stands, and `needed` which budgets would do."""

    runs: int
    fits: int
    fits_by_model: dict[FamilyName, int]
    names: list[str]
    refusal: str | None
    needed: dict[FamilyName, int]


class OuterFold(View):
    run_id: int
    inner_score: float
    outer_score: float


class NestedView(View):
    """`score` is what the whole search is worth on unseen rows; `inner_score` is what it seemed worth.

    `baseline_score` and `floor` are the baseline's and a constant guess's, on the same outer folds.
    """

    status: Status
    outer_folds: int
    fits: int
    fits_done: int
    score: float | None
    inner_score: float | None
    baseline_score: float | None
    floor: float | None
    folds: list[OuterFold]
    message: str


class SearchView(View):
    id: int
    experiment_id: int
    name: str
    created_at: datetime
    status: Status
    run_ids: list[int]
    fits: int
    nested: NestedView | None


class Versus(View):
    """One run against another on the same validation rows. The difference is the first less the second.

    Unless `learned`, a constant guess beats both, and `suggested_id` is only the less bad. `floor` is
    that guess's score. A `caveat`, such as that nothing was learned, matters more than the verdict.
    """

    run_id: int
    other_id: int
    metric: MetricName
    difference: Estimate | None
    verdict: Verdict
    floor: float | None
    caveat: str | None
    suggested_id: int
    learned: bool
    message: str


class Comparison(View):
    """`versus` holds each scored run against the baseline; `differing` names settings."""

    runs: list[RunView]
    baseline: RunView
    differing: list[str]
    versus: list[Versus]


class Attempt(View):
    run_id: int
    name: str
    model: FamilyName
    status: Status
    archived: bool
    after_test: bool
    fits_spent: int
    score: float | None
    best_so_far: float | None


class Standing(View):
    """`leader` is the best run but for the baseline. `caution` says when its lead is within the noise,
    or that there is none because of archiving.

    `suggested` is the one advice, which pages, client and commands follow: `versus.suggested_id`.
    """

    baseline: RunView
    leader: RunView | None
    suggested: RunView
    versus: Versus | None
    tries: int
    active: int
    caution: str | None


class RunDiagnostics(View):
    seed: int
    threshold: float
    metrics: dict[MetricName, float]
    diagnostics: Diagnostics


class Importance(View):
    """How much worse the validation score gets when the feature is shuffled. The top few have an `effect`."""

    feature: str
    mean: float
    spread: float
    effect: Effect | None


class Problem(View):
    """Where a launch is over budget, `needed` holds the budgets that would allow it."""

    field: str
    message: str
    needed: dict[FamilyName, int] = {}


class ErrorView(View):
    """`errors` ties messages to the fields at fault; `choices` answers a question about an ambiguous file."""

    detail: str
    errors: list[Problem] = []
    choices: list[tuple[Any, str]] = []
