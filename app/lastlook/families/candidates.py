"""Runs to be, and those that the recommended search launches."""

from dataclasses import dataclass

from lastlook.families.family import HUGE, Shape
from lastlook.families.registry import FAMILIES
from lastlook.protocol.settings import Settings


@dataclass(frozen=True)
class Candidate:
    """A refit has `fixed_epochs`."""

    settings: Settings
    seeds: list[int]
    name: str | None = None
    fixed_epochs: int | None = None


def recommended_search(shape: Shape) -> list[Candidate]:
    """A few candidates that differ in kind. With many, the best validation score is mostly luck."""
    return [
        Candidate(
            family.resolve(given, shape),
            family.declared_seeds(None if shape.rows < HUGE else 1),
            f"{family.label}: {name}",
        )
        for family in sorted(FAMILIES.values(), key=lambda family: family.complexity)
        for name, given in family.candidates(shape).items()
    ]
