"""Settings for what a user leaves unsaid. They follow a table's size and task, not which table it is."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from lastlook.protocol.settings import Settings, parse_settings
from lastlook.protocol.task import Family

DEFAULT_SEEDS: dict[Family, list[int]] = {"mlp": [0, 1, 2], "linear": [0], "boosting": [0]}
# Fits a fold. Equal for all families, so that none wins by being tried more often.
DEFAULT_BUDGET = 200


@dataclass(frozen=True)
class Shape:
    """Training rows, features after preprocessing, and classes (0 for regression)."""

    rows: int
    width: int
    classes: int


@dataclass(frozen=True)
class Candidate:
    """A run to be. A refit has `fixed_epochs`."""

    settings: Settings
    seeds: list[int]
    name: str | None = None
    fixed_epochs: int | None = None


def resolve(model: Family, given: Mapping[str, Any], shape: Shape) -> Settings:
    by_size = {"batch_size": 32 if shape.rows < 2_000 else 256} if model == "mlp" else {}
    return parse_settings({**by_size, **given, "model": model})


def recommended_search(shape: Shape) -> list[Candidate]:
    penalty = "C" if shape.classes else "alpha"
    choices: list[tuple[Family, dict[str, Any]]] = [
        *(("linear", {penalty: value}) for value in (0.1, 10.0)),
        *(("boosting", {"max_leaves": leaves}) for leaves in (6, 31)),
        *(("mlp", {"dropout": dropout}) for dropout in (0.0, 0.2)),
    ]
    return [Candidate(resolve(model, given, shape), DEFAULT_SEEDS[model]) for model, given in choices]
