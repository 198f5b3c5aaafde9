"""Trained models, as prediction, the final evaluation, bundles and ONNX all see them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from lastlook import meter
from lastlook.errors import LastlookError
from lastlook.families.registry import family_of
from lastlook.protocol.preprocessing import Preprocessing
from lastlook.protocol.preprocessing.inputs import blocks_of
from lastlook.protocol.preprocessing.target import in_target_units
from lastlook.protocol.settings import Settings
from lastlook.protocol.task import Array, Weights


@dataclass(frozen=True)
class Model:
    """One fit, whole: from feature columns to predictions."""

    settings: Settings
    preprocessing: Preprocessing
    weights: Weights

    @cached_property
    def of_matrix(self) -> Callable[[Array], Array]:
        """From preprocessed rows to predictions."""
        return _as_function(self.settings, self.weights, self.preprocessing.width)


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

    def predict(self, features: pl.DataFrame) -> Array:
        parts, done = [], 0
        for block in blocks_of(features, self.models[0].preprocessing.kinds):
            total, fitted, x = np.zeros(()), None, np.zeros(0)
            for model, share in self._by_fold:
                if model.preprocessing is not fitted:
                    fitted, x = model.preprocessing, model.preprocessing.matrix(block)
                total = total + model.of_matrix(x) * share
            parts.append(total)
            meter.reach((done := done + block.rows) / features.height)
        return np.concatenate(parts)

    @cached_property
    def _by_fold(self) -> list[tuple[Model, float]]:
        """Models with equal preprocessing follow each other and share it, so that rows pass it once."""
        groups: dict[str, list[tuple[Model, float]]] = {}
        for model, share in self:
            group = groups.setdefault(model.preprocessing.model_dump_json(), [])
            group.append(
                (
                    replace(model, preprocessing=group[0][0].preprocessing) if group else model,
                    share / self.total,
                )
            )
        return [each for group in groups.values() for each in group]


def predict(settings: Settings, weights: Weights, x: Array) -> Array:
    """Probabilities shaped (rows, classes), or values in the target's own units. Always finite."""
    return _as_function(settings, weights, x.shape[1])(x)


def _as_function(settings: Settings, weights: Weights, width: int) -> Callable[[Array], Array]:
    @np.errstate(all="ignore")
    def of_matrix(x: Array) -> Array:
        outputs = forward(x)
        if "target_scale" not in weights:
            return to_prediction(_finite(outputs), classes=max(2, len(outputs)))
        (values,) = outputs
        return _finite(in_target_units(values, weights))

    try:
        if not all(np.isfinite(array).all() for array in weights.values()):
            raise ValueError("some are not finite")
        forward = family_of(settings).forward(settings, weights, width)
        of_matrix(np.zeros((1, width), np.float32))
    except (KeyError, TypeError, ValueError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise LastlookError(
            f"The model's weights cannot be used: {cause}. Export or train the model again."
        ) from error
    return of_matrix


def _finite(values: Array) -> Array:
    return values if np.isfinite(values).all() else np.nan_to_num(values)


def to_prediction(outputs: Array, classes: int) -> Array:
    """Probabilities shaped (rows, classes), or standardised values shaped (rows,)."""
    from scipy.special import expit, softmax

    outputs = outputs.astype(np.float64, copy=False)
    if not classes:
        return outputs[0]
    if len(outputs) == 1:
        return expit(outputs.T * [-1.0, 1.0])
    return softmax(outputs, axis=0).T
