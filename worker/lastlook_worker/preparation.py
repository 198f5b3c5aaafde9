"""From development rows to the arrays that the engine trains on."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from lastlook.protocol.experiment import Schema
from lastlook.protocol.preprocessing import PLAIN, Encoding, Preprocessing
from lastlook.protocol.task import Array
from lastlook.tables.design.features import feature_frame, targets
from lastlook_worker.engine import Rows


@dataclass(frozen=True)
class Labelled:
    """Features and targets of some rows of a dataset, whose ascending row numbers are `numbers`."""

    numbers: Array
    features: pl.DataFrame
    y: Array

    @classmethod
    def of(cls, numbers: Array, frame: pl.DataFrame, schema: Schema) -> "Labelled":
        return cls(numbers, feature_frame(frame, schema), targets(frame, schema))

    def targets(self, numbers: Array) -> Array:
        return self.y[np.searchsorted(self.numbers, numbers)]

    def take(self, numbers: Array) -> "Labelled":
        places = np.searchsorted(self.numbers, numbers)
        return Labelled(numbers, self.features[places], self.y[places])


@dataclass(frozen=True)
class Prepared:
    preprocessing: Preprocessing
    rows: Rows


def prepare(
    development: Labelled, train: Array, validation: Array, schema: Schema, encoding: Encoding = PLAIN
) -> Prepared:
    """Everything learned here is learned from the rows in `train`."""
    fitting, choosing = development.take(train), development.take(validation)
    preprocessing = Preprocessing.fit(fitting.features, encoding, schema.texts)
    rows = Rows(
        x_train=preprocessing.transform(fitting.features),
        y_train=fitting.y,
        x_val=preprocessing.transform(choosing.features),
        y_val=choosing.y,
        classes=len(schema.classes),
        code_counts=preprocessing.code_counts(),
        target_scale=schema.target_scale,
        non_negative=schema.non_negative,
    )
    return Prepared(preprocessing, rows)
