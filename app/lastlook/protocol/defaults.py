"""Settings for what a user leaves unsaid. They follow a table's size and task, not which table it is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from lastlook.protocol.settings import FAMILY_NAMES, Settings, parse_settings
from lastlook.protocol.task import Family

DEFAULT_SEEDS: dict[Family, list[int]] = {"mlp": [0, 1, 2], "linear": [0], "boosting": [0]}
# Fits a fold. Equal for all families, so that none wins by being tried more often.
DEFAULT_BUDGET = 200

# Training rows from which a table counts as such. docs/quality.md gives the reasons for what follows.
MEDIUM, LARGE, HUGE = 500, 2_000, 100_000
WIDE = 256
MOST_TREES = 3_000  # For one fit of the recommended search. Each class takes a tree a round.

Choice: TypeAlias = tuple[str, Mapping[str, Any]]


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
    penalty, values = ("C", (0.1, 10.0)) if shape.classes else ("alpha", (10.0, 100.0))
    linear = [(f"{penalty} {value:g}", {penalty: value}) for value in values]
    rounds = min(1000, max(30, MOST_TREES // max(1, shape.classes)))
    boosting = {"l2": 1.0, "patience": 30, "max_epochs": rounds}
    shallow = "small trees", boosting | {"max_leaves": 6, "min_leaf_rows": 5, "feature_share": 0.3}
    large = {"max_leaves": 31, "min_leaf_rows": 10, "feature_share": 0.5}
    deep = "large trees", boosting | large | {"learning_rate": 0.08 if shape.rows < HUGE else 0.15}
    network: Choice = "default", {}
    # Whether ramps help depends on the table. A wide one has little room for them, and overfits sooner.
    other_bins = ("binned numbers", {"bins": 8}) if shape.rows < MEDIUM else ("plain numbers", {"bins": 0})
    other_network = other_bins if shape.width <= WIDE else ("more dropout", {"dropout": 0.4})

    choices: dict[Family, Sequence[Choice]]
    if shape.rows < LARGE:
        choices = {"linear": linear, "boosting": [shallow], "mlp": [network, other_network]}
    elif shape.rows < HUGE:
        choices = {"linear": linear, "boosting": [shallow, deep], "mlp": [network]}
    else:
        choices = {"linear": linear[:1], "boosting": [deep], "mlp": [network]}
    return [
        Candidate(
            resolve(model, given, shape),
            DEFAULT_SEEDS[model] if shape.rows < HUGE else [0],
            f"{FAMILY_NAMES[model]}: {name}",
        )
        for model, family in choices.items()
        for name, given in family
    ]
