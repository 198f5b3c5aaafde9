"""One fold's rows, and what is learned from its training rows before any model is."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lastlook.protocol.preprocessing.target import fit_scaling, standardised
from lastlook.protocol.settings import Settings
from lastlook.protocol.task import Array, TargetScale
from lastlook_worker.engine.trees.growing import Binned, bin_features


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
    code_counts: dict[int, int] = field(default_factory=dict)
    target_scale: TargetScale = "plain"
    non_negative: bool = False

    @property
    def width(self) -> int:
        return self.x_train.shape[1]

    @property
    def outputs(self) -> int:
        """Two classes share one logit."""
        return self.classes if self.classes > 2 else 1

    @cached_property
    def target_scaling(self) -> dict[str, Array]:
        return {} if self.classes else fit_scaling(self.y_train, self.target_scale, self.non_negative)

    @cached_property
    def train(self) -> Part:
        return self._part(self.x_train, self.y_train)

    @cached_property
    def val(self) -> Part:
        return self._part(self.x_val, self.y_val)

    @cached_property
    def binned(self) -> Binned:
        return bin_features(self.train.x, self.code_counts)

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
            y = standardised(y, self.target_scaling)
        # torch shares the memory of an array only if it is writeable.
        return Part(np.require(x, np.float32, ["C", "W"]), y.astype(np.int64 if self.classes else np.float64))
