"""What is frozen before the test rows open, and what comes of it."""

from typing import Any, Literal

from pydantic import BaseModel

from lastlook.protocol.comparison import Verdict
from lastlook.protocol.evaluation.calibration import CalibrationFit
from lastlook.protocol.evaluation.description import SetTable
from lastlook.protocol.evaluation.diagnostics import Diagnostics
from lastlook.protocol.evaluation.subgroups import Subgroup
from lastlook.protocol.experiment import Schema, SplitSpec
from lastlook.protocol.formatting import counted
from lastlook.protocol.intervals import Estimate
from lastlook.protocol.metrics import MetricName


class Entrant(BaseModel):
    """One of a plan's models. A blend is made of its `members`, each with its `weight`."""

    run_id: int
    seeds: list[int]
    kept_epochs: list[int]
    refit_epochs: int | None
    outside: bool = False
    # Of its errors on the validation rows.
    heaviness: dict[MetricName, float] = {}
    margin: float | None = None
    weight: float = 1.0
    members: list["Entrant"] = []

    @property
    def parts(self) -> list["Entrant"]:
        return self.members or [self]

    def shares(self, fits: int) -> list[float]:
        """Each fit's share of the prediction. Fits follow the parts, and all seeds have equally many."""
        folds = fits // sum(len(part.seeds) for part in self.parts)
        counts = [(part.weight, len(part.seeds) * folds) for part in self.parts]
        return [weight / count for weight, count in counts for _ in range(count)]


class Plan(BaseModel):
    """`baseline` is None when the baseline itself is the chosen run. `units` counts independent units."""

    chosen: Entrant
    baseline: Entrant | None
    refit: bool
    seeds: Literal["first", "all"]
    threshold: float
    subgroups: list[str] = []
    units: int | None = None

    def columns(self, schema: Schema) -> list[str]:
        """All that its evaluation reads."""
        return list(dict.fromkeys([schema.target, *self.subgroups, *schema.features]))

    @property
    def choices(self) -> dict[str, Any]:
        """Without what merely follows from the experiment."""
        derived = {"heaviness", "margin"}
        return self.model_dump(exclude={"units": True, "chosen": derived, "baseline": derived})

    @property
    def entrants(self) -> list[Entrant]:
        return [self.chosen, self.baseline] if self.baseline else [self.chosen]


def show_test_rows(split: SplitSpec, rows: int, units: int | None) -> str:
    """Such as "1,205 test rows from 9 groups by “subject#”"."""
    text = counted(rows, "test row")
    if units is None or units == rows:
        return text
    if split.in_order:
        return f"{text} in {counted(units, 'consecutive block')}"
    if split.method == "group":
        return f"{text} from {counted(units, 'group')} by “{split.column}”"
    return f"{text} from {counted(units, 'scaffold' if split.method == 'scaffold' else 'distinct case')}"


class Reuse(BaseModel):
    """How another experiment of the workspace has used this one's test rows."""

    experiment_id: int
    name: str
    developed: int
    opened: int
    uncertain: int = 0


class Freshness(BaseModel):
    """Of `rows` test rows, how many helped to develop a model, and how many were opened before.

    The `uncertain` ones could not be told from used rows. `declared_unlike` names the tables of which that
    was so until the user said that their rows are others, and `damaged` the experiments whose record is.
    """

    rows: int
    developed: int
    opened: int
    uncertain: int = 0
    others: list[Reuse]
    declared_unlike: list[str] = []
    damaged: list[str] = []

    @property
    def fresh(self) -> bool:
        return not self.others

    def describe(self) -> str:
        lost = "".join(f" The ledger's record of “{name}” is damaged." for name in self.damaged[:3])
        return (
            self._uses()
            + lost
            + "".join(
                f" The table resembles “{name}”, and the user declared that their rows differ."
                for name in self.declared_unlike
            )
        )

    def _uses(self) -> str:
        if self.fresh:
            return f"None of the {self.rows:,} test rows was used before in this workspace."
        uses = [
            (self.developed, "were used to develop a model"),
            (self.opened, "were opened before"),
            (self.uncertain, "cannot be told from rows that were used"),
        ]
        counts = " and ".join(f"{count:,} {use}" for count, use in uses if count)
        names = ", ".join(f"“{other.name}”" for other in self.others[:3])
        more = f" and {len(self.others) - 3} more" if len(self.others) > 3 else ""
        return f"Of the {self.rows:,} test rows, {counts}, in {names}{more}."


class ModelResult(BaseModel):
    run_id: int
    model: str
    metrics: dict[MetricName, Estimate]
    diagnostics: Diagnostics
    calibration: CalibrationFit | None = None
    coverage: Estimate | None = None
    """The share of test rows inside their 90% prediction intervals."""


class Result(BaseModel):
    """The chosen run comes first. Differences are the chosen run's score less the baseline's.

    `floor` has the constant guess's metrics, and `over_floor` the chosen run's score less that guess's.
    """

    results: list[ModelResult]
    differences: dict[MetricName, Estimate]
    verdict: Verdict | None
    notes: list[str]
    versions: dict[str, str]
    floor: dict[MetricName, Estimate] = {}
    over_floor: Estimate | None = None
    subgroups: list[Subgroup] = []
    sets: SetTable | None = None
