"""The tables of the quality benchmark, their splits, and scikit-learn's scores on them."""

import os
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.preprocessing import StandardScaler

from lastlook.protocol.experiment import Schema
from lastlook.protocol.metrics import score
from lastlook.protocol.task import Array, Kind, SplitMethod, Task
from lastlook.tables.read.options import ReadOptions
from lastlook.tables.read.reader import read_table
from lastlook.tables.samples import SAMPLES
from lastlook_worker.preparation import Labelled, prepare


@dataclass(frozen=True)
class Case:
    """`source` is a file or a sample. A target of None is the last column."""

    source: str
    target: str | None
    task: Task
    method: SplitMethod = "random"
    column: str | None = None
    exclude: list[str] = field(default_factory=list)
    missing: list[str] | None = None

    def read(self, split: int) -> tuple[pl.DataFrame, dict[str, Kind]]:
        if self.source in SAMPLES:
            frame = SAMPLES[self.source].table()
            return frame, {s.name: "number" if s.dtype.is_numeric() else "category" for s in frame}
        path = Path(os.environ["LASTLOOK_TEST_DATA"], self.source)
        table = read_table(path, ReadOptions(missing=self.missing))
        # No seed moves a split by time, so each split ends the table a little earlier.
        rows = round(table.frame.height * (1 - split / 20)) if self.method == "time" else table.frame.height
        return table.frame.head(rows), {column.name: column.kind for column in table.columns}

    def experiment(self, frame: pl.DataFrame, split: int) -> dict[str, Any]:
        return {
            "target": self.target or frame.columns[-1],
            "task": self.task,
            "exclude": self.exclude,
            "split": {"method": self.method, "column": self.column, "seed": split},
        }


SOLUBILITY = "measured log solubility in mols per litre"
ESOL = "ESOL predicted log solubility in mols per litre"
CASES = {
    "Penguins": Case("penguins.csv", "species", "classification"),
    "Penguins, raw": Case("penguins_raw.csv", "Species", "classification", "group", "Individual ID"),
    "Diabetes": Case("diabetes", None, "regression"),
    "Breast cancer": Case("breast_cancer", None, "classification"),
    "Noise": Case("noise", None, "classification"),
    "Bike hire": Case("day.csv", "cnt", "regression", "time", "dteday", ["casual", "registered"]),
    "Energy": Case("ENB2012_data.xlsx", "Y1", "regression", exclude=["Y2"]),
    "Titanic": Case("titanic_train.csv", "Survived", "classification"),
    "German credit": Case("german.data", None, "classification"),
    "Solubility": Case("delaney-processed.csv", SOLUBILITY, "regression", "scaffold", "smiles", [ESOL]),
    "Digits": Case("digits", None, "classification"),
    "BBBP": Case("BBBP.csv", "p_np", "classification", "scaffold", "smiles"),
    "Bank": Case("bank.csv", "y", "classification"),
    "Wine": Case("winequality-white.csv", "quality", "regression"),
    "Parkinson's": Case(
        "parkinsons_updrs.data", "total_UPDRS", "regression", "group", "subject#", ["motor_UPDRS"]
    ),
    "Air quality": Case("AirQualityUCI.csv", "CO(GT)", "regression", "time", "Date", missing=["-200"]),
    "California": Case("california_housing.csv", "median_house_value", "regression"),
}


def alternatives(table: Labelled, development: Array, test: Array, schema: Schema) -> tuple[float, float]:
    """The test losses of scikit-learn's network and boosting, given training and validation rows alike."""
    rows = prepare(table, development, test, schema).rows
    if schema.classes:
        network = MLPClassifier(early_stopping=True, random_state=0)
        boosting = HistGradientBoostingClassifier(random_state=0)
    else:
        unscaled = MLPRegressor(early_stopping=True, random_state=0)
        network = TransformedTargetRegressor(unscaled, transformer=StandardScaler())
        boosting = HistGradientBoostingRegressor(random_state=0)

    def loss(model: Any) -> float:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit(rows.x_train, rows.y_train)
        prediction = model.predict_proba(rows.x_val) if schema.classes else model.predict(rows.x_val)
        return score(schema.metric, rows.y_val, prediction.astype(np.float64))

    return loss(network), loss(boosting)
