"""A trained model, whole: from feature columns to predictions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from lastlook.protocol.preprocessing import Preprocessing
from lastlook.protocol.settings import Settings
from lastlook.protocol.task import Array
from lastlook_worker import engine

CHUNK_ROWS = 65_536


@dataclass(frozen=True)
class Model:
    settings: Settings
    preprocessing: Preprocessing
    weights: dict[str, Array]

    def predict(self, features: pl.DataFrame) -> Array:
        chunks = (self.preprocessing.transform(chunk) for chunk in features.iter_slices(CHUNK_ROWS))
        return np.concatenate([engine.predict(self.settings, self.weights, x) for x in chunks])


def predict(models: Sequence[Model], features: pl.DataFrame) -> Array:
    """The mean of the models' probabilities or values."""
    return np.asarray(sum(model.predict(features) / len(models) for model in models))
