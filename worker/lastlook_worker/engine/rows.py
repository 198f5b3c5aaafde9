"""One fold's rows, and what is learned from its training rows before any model is."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lastlook.protocol.settings import Settings
from lastlook.protocol.task import Array
from lastlook_worker.engine.trees import Binned, bin_features


class Part(NamedTuple):
    """Features, with class indices or the standardised target."""

    x: Array
    y: Array


@dataclass(frozen=True, eq=False)
class Rows:
    """Preprocessed features and targets. `classes` is 0 for regression. A refit has no validation rows."""

    x_train: Array
    y_train: Array
    x_val: Array
    y_val: Array
    classes: int

    @property
    def width(self) -> int:
        return self.x_train.shape[1]

    @property
    def outputs(self) -> int:
        """Two classes share one logit."""
        return self.classes if self.classes > 2 else 1

    @cached_property
    def target_scaling(self) -> dict[str, Array]:
        """The mean and scale that standardise a regression target, as they are stored with a model."""
        if self.classes:
            return {}
        # Dividing by a power of two is exact, and keeps the squares of any finite target in range.
        unit = 2.0 ** (np.frexp(np.abs(self.y_train).max())[1] - 1.0)
        y = self.y_train / unit
        scale = y.std() * unit if np.ptp(y) else unit
        return {"target_mean": np.array([y.mean() * unit]), "target_scale": np.array([scale])}

    @cached_property
    def train(self) -> Part:
        return self._part(self.x_train, self.y_train)

    @cached_property
    def val(self) -> Part:
        return self._part(self.x_val, self.y_val)

    @cached_property
    def binned(self) -> Binned:
        return bin_features(self.train.x)

    @cached_property
    def class_counts(self) -> Array:
        return np.bincount(self.train.y, minlength=self.classes)

    def row_weights(self, settings: Settings) -> Array | None:
        """Each training row's weight, with a mean of 1. None stands for equal weights."""
        return self._balanced if self.classes and settings.class_weights == "balanced" else None

    @cached_property
    def _balanced(self) -> Array:
        counts = self.class_counts
        return counts.sum() / (np.count_nonzero(counts) * counts[self.train.y])

    def _part(self, x: Array, y: Array) -> Part:
        if not self.classes:
            y = (y - self.target_scaling["target_mean"]) / self.target_scaling["target_scale"]
        # torch shares the memory of an array only if it is writeable.
        return Part(np.require(x, np.float32, ["C", "W"]), y.astype(np.int64 if self.classes else np.float64))
