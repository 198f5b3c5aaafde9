"""What is frozen before the test rows open, and what comes of it."""

from typing import Literal

from pydantic import BaseModel

from lastlook.protocol.comparison import Verdict
from lastlook.protocol.diagnostics import Diagnostics
from lastlook.protocol.intervals import Estimate
from lastlook.protocol.metrics import MetricName


class Entrant(BaseModel):
    """One of a plan's models."""

    run_id: int
    seeds: list[int]
    kept_epochs: list[int]
    refit_epochs: int | None


class Plan(BaseModel):
    """`baseline` is None when the baseline itself is the chosen run."""

    chosen: Entrant
    baseline: Entrant | None
    refit: bool
    seeds: Literal["first", "all"]
    threshold: float

    @property
    def entrants(self) -> list[Entrant]:
        return [self.chosen, self.baseline] if self.baseline else [self.chosen]


class Reuse(BaseModel):
    """How another experiment of the workspace has used this one's test rows."""

    experiment_id: int
    name: str
    developed: int
    opened: int


class Freshness(BaseModel):
    """Of `rows` test rows, how many helped to develop a model, and how many were opened before."""

    rows: int
    developed: int
    opened: int
    others: list[Reuse]

    @property
    def fresh(self) -> bool:
        return not self.others

    def describe(self) -> str:
        if self.fresh:
            return f"None of the {self.rows:,} test rows was used before in this workspace."
        uses = [(self.developed, "used to develop a model"), (self.opened, "opened before")]
        counts = " and ".join(f"{count:,} were {use}" for count, use in uses if count)
        names = ", ".join(f"“{other.name}”" for other in self.others[:3])
        more = f" and {len(self.others) - 3} more" if len(self.others) > 3 else ""
        return f"Of the {self.rows:,} test rows, {counts}, in {names}{more}."


class ModelResult(BaseModel):
    run_id: int
    model: str
    metrics: dict[MetricName, Estimate]
    diagnostics: Diagnostics


class Result(BaseModel):
    """The chosen run comes first. Differences are the chosen run's score less the baseline's."""

    results: list[ModelResult]
    differences: dict[MetricName, Estimate]
    verdict: Verdict | None
    notes: list[str]
    versions: dict[str, str]
