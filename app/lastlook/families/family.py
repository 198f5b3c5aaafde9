"""What a model family declares. Its trainer lives in the worker's engine."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeAlias, TypeVar

from lastlook.families.onnx_graph import Graph
from lastlook.protocol.fields import trait
from lastlook.protocol.preprocessing import PLAIN, Encoding
from lastlook.protocol.settings import Settings, StoppingSettings
from lastlook.protocol.task import Forward, Task, Weights

S = TypeVar("S", bound=Settings)
Choices: TypeAlias = dict[str, dict[str, Any]]

# Training rows from which a table counts as such. docs/quality.md gives the reasons for the defaults.
MEDIUM, LARGE, HUGE = 500, 2_000, 100_000
WIDE = 256  # Features, likewise.


@dataclass(frozen=True)
class Shape:
    """Training rows, features after plain preprocessing, and classes (0 for regression)."""

    rows: int
    width: int
    classes: int

    @property
    def outputs(self) -> int:
        """Two classes share one logit."""
        return self.classes if self.classes > 2 else 1


class Family(ABC, Generic[S]):
    settings: type[S]
    label: str
    # Of two runs that cannot be told apart, the one with the lower number is the simpler.
    complexity: int
    # Whether it is launched from settings, and has a trainer.
    trained = True
    # Whether a user's own process trains it, so that there are only its predictions.
    outside = False
    # Whether the seed changes a fit, and how many seeds a run gets when it names none.
    seeded = True
    default_seeds = 1
    # What one step of an iterative family's curve is called.
    epoch = "epoch"
    has_batch_loss = False
    # Whether a fit can go on from its checkpoint at so little cost that it may pause for its own search.
    resumes_cheaply = False
    exports_onnx = False
    # The setting to change when a fit is too large.
    size_setting: str | None = None

    @property
    def name(self) -> str:
        return self.settings.model_fields["model"].default

    @property
    def iterative(self) -> bool:
        """Whether a fit has epochs, and with them a curve and early stopping."""
        return issubclass(self.settings, StoppingSettings)

    def resolve(self, given: Mapping[str, Any], shape: Shape) -> S:
        return self.settings(**{**self.defaults(shape), **given})

    def declared_seeds(self, seeds: list[int] | int | None = None) -> list[int]:
        """Further seeds of a family without randomness would only spend the budget."""
        declared = seeds if isinstance(seeds, list) else list(range(seeds or self.default_seeds))
        return declared if self.seeded else declared[:1]

    def defaults(self, shape: Shape) -> dict[str, Any]:
        """Where they differ from the declared ones. They follow a table's size, not which table it is."""
        return {}

    def candidates(self, shape: Shape) -> Choices:
        """Its part of the recommended search, by name."""
        return {}

    def space(self, shape: Shape) -> dict[str, Sequence[Any]]:
        """The values from which later recommended searches draw variations of its candidates."""
        return {}

    def encoding(self, settings: S) -> Encoding:
        return PLAIN

    def stack_key(self, settings: S) -> Hashable:
        """Fits with equal keys can share a stack."""
        return repr([pair for pair in settings if not trait(self.settings, pair[0], "per_fit")])

    def stack_size(self, settings: S, shape: Shape) -> int:
        """The most fits worth stacking: 1 where that gains nothing, so that they spread over cores."""
        return 1

    def memory_needed(self, settings: S, shape: Shape) -> int:
        """An estimate of the bytes that one fit needs at its peak, its table included."""
        # The old state, the working copy, the new state and its saved bytes all exist at once.
        shared = shape.rows * (4 * shape.width + 32) + 4 * self.checkpoint_bytes(settings, shape)
        return shared + self.working_bytes(settings, shape)

    @abstractmethod
    def checkpoint_bytes(self, settings: S, shape: Shape) -> int:
        """About the most that one fit's saved state can take."""

    @abstractmethod
    def working_bytes(self, settings: S, shape: Shape) -> int:
        """What training takes besides the table and the state."""

    @abstractmethod
    def method(self, task: Task) -> str:
        """Its name in a methods paragraph."""

    def forward(self, settings: S, weights: Weights, width: int) -> Forward:
        """A `trained` family's model as a function, without torch. Raises ValueError for unsound weights."""
        raise NotImplementedError

    def onnx_outputs(self, graph: Graph, settings: S, weights: Weights, features: str) -> str:
        """With `exports_onnx`, adds the nodes from preprocessed features to logits or standardised values."""
        raise NotImplementedError
