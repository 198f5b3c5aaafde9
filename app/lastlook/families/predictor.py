"""Trained models, as prediction, the final evaluation, bundles and ONNX all see them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from lastlook.protocol.preprocessing import Preprocessing
from lastlook.protocol.settings import Settings
from lastlook.protocol.task import Weights


@dataclass(frozen=True)
class Model:
    """One fit, whole: from feature columns to predictions."""

    settings: Settings
    preprocessing: Preprocessing
    weights: Weights


@dataclass(frozen=True)
class Predictor:
    """The weighted mean of some models' probabilities or values. They may be of different families."""

    models: list[Model]
    shares: list[float]

    @classmethod
    def mean_of(cls, *models: Model) -> Self:
        return cls(list(models), [1.0] * len(models))

    @property
    def total(self) -> float:
        return sum(self.shares)

    def __iter__(self) -> Iterator[tuple[Model, float]]:
        return zip(self.models, self.shares, strict=True)
