"""Settings for what a user leaves unsaid. They follow a table's size and task, not which table it is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lastlook.protocol.settings import Settings, parse_settings
from lastlook.protocol.task import Family

DEFAULT_SEEDS: dict[Family, list[int]] = {"mlp": [0, 1, 2], "linear": [0], "boosting": [0]}
# Fits a fold. Equal for all families, so that none wins by being tried more often.
DEFAULT_BUDGET = 200

# Training rows from which a table counts as such. docs/quality.md gives the reasons for what follows.
MEDIUM, LARGE, HUGE = 500, 2_000, 100_000
WIDE = 256
MOST_TREES = 3_000  # For one fit of the recommended search. Each class takes a tree a round.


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
    """Whoever names the hidden layers is describing their own procedure, and gets no extras unasked."""
    unsaid: dict[str, Any] = {}
    if model == "mlp":
        unsaid = {"batch_size": 32 if shape.rows < LARGE else 256} if "hidden" in given else _network(shape)
    return parse_settings({**unsaid, **given, "model": model})


def _network(shape: Shape) -> dict[str, Any]:
    network = {"hidden": [128, 128] if shape.width <= WIDE else [64, 64], "averaging": 0.2}
    if shape.rows < LARGE:
        steps = {"batch_size": 64, "learning_rate": 0.002, "weight_decay": 1.0}
        return network | steps | {"bins": 0 if shape.rows < MEDIUM else 8, "patience": 20, "max_epochs": 400}
    if shape.rows < HUGE:
        steps = {"batch_size": 256, "learning_rate": 0.001, "weight_decay": 0.5}
        return network | steps | {"bins": 32, "patience": 12, "max_epochs": 100}
    return network | {"bins": 32, "batch_size": 1024, "patience": 5, "max_epochs": 40}


def recommended_search(shape: Shape) -> list[Candidate]:
    """A few candidates that differ in kind. With many, the best validation score is mostly luck."""
    linear = [{"C": 0.1}, {"C": 10.0}] if shape.classes else [{"alpha": 10.0}, {"alpha": 100.0}]
    rounds = min(1000, max(30, MOST_TREES // max(1, shape.classes)))
    boosting = {"l2": 1.0, "patience": 30, "max_epochs": rounds}
    shallow = boosting | {"max_leaves": 6, "min_leaf_rows": 5, "feature_share": 0.3}
    deep = boosting | {"max_leaves": 31, "min_leaf_rows": 10, "feature_share": 0.5, "learning_rate": 0.08}
    # Whether ramps help depends on the table. A wide one has little room for them, and overfits sooner.
    other_network = {"bins": 8 if shape.rows < MEDIUM else 0} if shape.width <= WIDE else {"dropout": 0.4}

    choices: dict[Family, Sequence[Mapping[str, Any]]]
    if shape.rows < LARGE:
        choices = {"linear": linear, "boosting": [shallow], "mlp": [{}, other_network]}
    elif shape.rows < HUGE:
        choices = {"linear": linear, "boosting": [shallow, deep], "mlp": [{}]}
    else:
        choices = {"linear": linear[:1], "boosting": [deep | {"learning_rate": 0.15}], "mlp": [{}]}
    return [
        Candidate(resolve(model, given, shape), DEFAULT_SEEDS[model] if shape.rows < HUGE else [0])
        for model, family in choices.items()
        for given in family
    ]
