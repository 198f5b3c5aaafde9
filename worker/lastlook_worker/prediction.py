"""From feature columns to predictions."""

import numpy as np
import polars as pl

from lastlook.families.predictor import Model, Predictor
from lastlook.protocol.task import Array
from lastlook_worker import engine

CHUNK_ROWS = 65_536


def predict(predictor: Predictor, features: pl.DataFrame) -> Array:
    return np.asarray(
        sum(predict_one(model, features) * share / predictor.total for model, share in predictor)
    )


def predict_one(model: Model, features: pl.DataFrame) -> Array:
    chunks = (model.preprocessing.transform(chunk) for chunk in features.iter_slices(CHUNK_ROWS))
    return np.concatenate([engine.predict(model.settings, model.weights, x) for x in chunks])
