"""What is frozen before the test rows open, and what comes of it."""

from typing import Literal

from pydantic import BaseModel

from lastlook.protocol.comparison import Verdict
from lastlook.protocol.diagnostics import Diagnostics
from lastlook.protocol.intervals import Estimate
from lastlook.protocol.metrics import MetricName


class Entrant(BaseModel):
    """One of a plan's models. A blend is made of its `members`, each with its `weight`."""

    run_id: int
    seeds: list[int]
    kept_epochs: list[int]
    refit_epochs: int | None
    outside: bool = False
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
    uncertain: int = 0


class Freshness(BaseModel):
    """Of `rows` test rows, how many helped to develop a model, and how many were opened before.

    The `uncertain` ones could not be told from used rows. `declared_unlike` names the tables of which that
    was so until the user said that their rows are others.
    """

    rows: int
    developed: int
    opened: int
    uncertain: int = 0
    others: list[Reuse]
    declared_unlike: list[str] = []

    @property
    def fresh(self) -> bool:
        return not self.others

    def describe(self) -> str:
        return self._uses() + "".join(
            f" The table resembles “{name}”, and the user declared that their rows differ."
            for name in self.declared_unlike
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


class Result(BaseModel):
    """The chosen run comes first. Differences are the chosen run's score less the baseline's."""

    results: list[ModelResult]
    differences: dict[MetricName, Estimate]
    verdict: Verdict | None
    notes: list[str]
    versions: dict[str, str]
