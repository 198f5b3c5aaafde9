"""What a bundle holds: a model, and all that it takes to rebuild it."""

import hashlib
from dataclasses import dataclass, field

import numpy as np
import orjson
import polars as pl
from pydantic import BaseModel, Field

from lastlook.families.predictor import Model, Predictor
from lastlook.families.registry import AnySettings
from lastlook.protocol.experiment import Schema
from lastlook.protocol.intervals import Estimate
from lastlook.protocol.metrics import MetricName
from lastlook.protocol.preprocessing import Preprocessing
from lastlook.protocol.settings import MAX_EPOCHS
from lastlook.protocol.task import Array
from lastlook.tables.read.options import Reading


class Source(BaseModel):
    """A model's table. The file's hash depends on the test rows, so it is None until they are opened."""

    name: str
    rows: int
    development_sha256: str
    file_sha256: str | None


class FitRecord(BaseModel):
    """`validation` is empty for a refit, which has no validation rows."""

    seed: int = Field(ge=0)
    fold: int = Field(ge=0)
    epochs_run: int = Field(ge=1)
    kept_epoch: int | None
    ending: str
    device: str | None
    validation: dict[MetricName, float]

    @property
    def key(self) -> str:
        return f"seed-{self.seed}-fold-{self.fold}"


class Card(BaseModel):
    """The model is the mean prediction of `fits`. Only the final model has `test`."""

    experiment: str
    run: str
    source: Source
    reading: Reading
    design: Schema
    settings: AnySettings
    refit_epochs: int | None = Field(ge=1, le=MAX_EPOCHS)
    threshold: float = Field(ge=0, le=1)
    fits: list[FitRecord] = Field(min_length=1)
    test: dict[MetricName, Estimate] | None
    versions: dict[str, str]


@dataclass(frozen=True)
class Bundle:
    """The predictor's models follow the card's fits. Stopped fits have `checkpoints`, by `FitRecord.key`.

    `rows` holds row numbers: `train`, `validation`, `test`, and each fold's `N.train` and `N.validation`.
    The final model's also has `test_units`, equal for test rows that are not independent.
    """

    card: Card
    rows: dict[str, Array]
    predictor: Predictor
    checkpoints: dict[str, bytes] = field(default_factory=dict)

    @property
    def fits(self) -> list[tuple[FitRecord, Model]]:
        return list(zip(self.card.fits, self.predictor.models, strict=True))

    @property
    def folds(self) -> dict[int, Preprocessing]:
        return {fit.fold: model.preprocessing for fit, model in sorted(self.fits, key=lambda it: it[0].fold)}

    @property
    def development(self) -> Array:
        return np.union1d(self.rows["train"], self.rows["validation"])

    def fold(self, number: int) -> tuple[Array, Array]:
        return self.rows[f"{number}.train"], self.rows[f"{number}.validation"]


def hash_rows(frame: pl.DataFrame) -> str:
    """SHA-256 of the names and values in order, whatever file format they came from."""
    digest = hashlib.sha256()
    for column in frame:
        values = column.alias("")  # Polars reads a name such as ^a$ as a pattern.
        digest.update(orjson.dumps(column.name))
        if values.dtype == pl.String:
            digest.update(orjson.dumps(values.to_list()))
        else:
            numbers = values.to_physical().cast(pl.Float64).to_numpy()
            # NaN and zero have more than one spelling in bits.
            digest.update(np.where(np.isnan(numbers), np.nan, numbers + 0.0).astype("<f8").tobytes())
    return digest.hexdigest()
