"""What a bundle holds: a model, and all that it takes to rebuild it."""

import hashlib
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self

import numpy as np
import orjson
import polars as pl
from pydantic import BaseModel, Field, model_validator

from lastlook.export.domain import Domain
from lastlook.families.predictor import Model, Predictor
from lastlook.families.registry import AnySettings, family_of
from lastlook.protocol.experiment import Schema
from lastlook.protocol.intervals import Estimate
from lastlook.protocol.metrics import MetricName
from lastlook.protocol.plan import Freshness
from lastlook.protocol.settings import MAX_EPOCHS
from lastlook.protocol.task import Array
from lastlook.tables.read.options import Reading


class Source(BaseModel):
    """A model's table. The file's hash depends on the test rows, so it is None until they are opened."""

    name: str
    rows: int
    development_sha256: str
    file_sha256: str | None
    # A separate test file, whose rows are numbered after the table's.
    test_name: str | None = None
    test_rows: int = 0


class FitRecord(BaseModel):
    """`validation` is empty for a refit, which has no validation rows."""

    seed: int = Field(ge=0)
    fold: int = Field(ge=0)
    epochs_run: int = Field(ge=1)
    kept_epoch: int | None
    ending: str
    device: str | None
    validation: dict[MetricName, float]


class Part(BaseModel):
    """A run, whose prediction is the mean of its `fits`. `weight` is its share of a blend."""

    run: str
    settings: AnySettings
    refit_epochs: int | None = Field(ge=1, le=MAX_EPOCHS)
    fits: list[FitRecord]
    weight: float = Field(1.0, gt=0, le=1)


class Card(Part):
    """A blend has `members` in place of fits. Only the final model has `test`."""

    experiment: str
    source: Source
    reading: Reading
    design: Schema
    threshold: float = Field(ge=0, le=1)
    members: list[Part] = []
    test: dict[MetricName, Estimate] | None
    # Of the errors on validation rows, which the test's intervals allow for. Format 1 had other intervals.
    heaviness: dict[MetricName, float] | None = None
    versions: dict[str, str]
    # Format 1 has none of these.
    domain: Domain | None = None
    margin: float | None = Field(None, ge=0)
    coverage: Estimate | None = None
    validation_score: float | None = None
    tested_on: str | None = None
    freshness: Freshness | None = None
    notes: list[str] = []

    @model_validator(mode="after")
    def _has_models(self) -> Self:
        if not all(part.fits and family_of(part.settings).trained for part in self.parts.values()):
            raise ValueError("a model has no trained fits")
        return self

    @property
    def parts(self) -> dict[str, Part]:
        """By the folder that holds their files."""
        return {f"members/{number}/": each for number, each in enumerate(self.members, 1)} or {"": self}

    @property
    def entries(self) -> list["Entry"]:
        return [Entry(folder, part, fit) for folder, part in self.parts.items() for fit in part.fits]


class Entry(NamedTuple):
    """A fit's place in a bundle."""

    folder: str
    part: Part
    fit: FitRecord

    def file(self, kind: Literal["weights", "checkpoints"]) -> str:
        return f"{self.folder}{kind}/seed-{self.fit.seed}-fold-{self.fit.fold}.safetensors"

    @property
    def preprocessing_file(self) -> str:
        return f"{self.folder}preprocessing/fold-{self.fit.fold}.json"


@dataclass(frozen=True)
class Bundle:
    """The models follow the card's entries. Stopped fits have `checkpoints`, by file name.

    `rows` holds row numbers: `train`, `validation`, `test`, and each fold's `N.train` and `N.validation`.
    The final model's also has `test_units`, equal for test rows that are not independent.
    """

    card: Card
    rows: dict[str, Array]
    models: list[Model]
    checkpoints: dict[str, bytes] = field(default_factory=dict)

    @property
    def predictor(self) -> Predictor:
        return Predictor(self.models, [part.weight / len(part.fits) for _, part, _ in self.card.entries])

    @property
    def fits(self) -> list[tuple[Entry, Model]]:
        return list(zip(self.card.entries, self.models, strict=True))

    @property
    def folds(self) -> list[int]:
        return sorted({entry.fit.fold for entry in self.card.entries})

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
