"""Tables to try Lastlook on, each with the experiment and first run that show its lesson."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl


@dataclass(frozen=True)
class Sample:
    title: str
    description: str
    credit: str
    table: Callable[[], pl.DataFrame]
    experiment: dict[str, Any]
    run: dict[str, Any] = field(default_factory=dict)


def _features(bunch: Any) -> pl.DataFrame:
    return pl.DataFrame(bunch.data, schema=[str(name) for name in bunch.feature_names], orient="row")


def _breast_cancer() -> pl.DataFrame:
    from sklearn.datasets import load_breast_cancer

    bunch = load_breast_cancer()
    return _features(bunch).with_columns(pl.Series("diagnosis", bunch.target_names[bunch.target]))


def _digits() -> pl.DataFrame:
    from sklearn.datasets import load_digits

    bunch = load_digits()
    return _features(bunch).with_columns(pl.Series("digit", bunch.target))


def _diabetes() -> pl.DataFrame:
    from sklearn.datasets import load_diabetes

    # The scaled copy was centred on all rows, test rows among them.
    bunch = load_diabetes(scaled=False)
    return _features(bunch).with_columns(pl.Series("progression", bunch.target))


def _noise() -> pl.DataFrame:
    values = np.random.default_rng(0).uniform(0.1, 0.5, (600, 5))
    features = pl.DataFrame(values, schema=["x1", "x2", "x3", "x4", "x5"], orient="row")
    return features.with_columns(pl.Series("label", list("ABCD") * 150))


SAMPLES = {
    "breast_cancer": Sample(
        title="Breast cancer",
        description="One seed can make the network look like the winner; twenty show a tie.",
        credit="Wolberg, Street and Mangasarian 1995, UCI, via scikit-learn",
        table=_breast_cancer,
        experiment={"target": "diagnosis", "task": "classification", "positive_class": "malignant"},
        run={
            "model": "mlp",
            "hidden": [16],
            "activation": "relu",
            "averaging": 0.0,
            "bins": 0,
            "scaling": "standard",
            "dropout": 0.1,
            "optimizer": "adamw",
            "learning_rate": 0.003,
            "weight_decay": 0.01,
            "batch_size": 32,
            "patience": 12,
            "min_delta": 1e-4,
            "max_epochs": 150,
        },
    ),
    "digits": Sample(
        title="Handwritten digits",
        description="Ten classes from 8 × 8 pixels: see which digits a model confuses.",
        credit="Alpaydin and Kaynak 1998, UCI, via scikit-learn",
        table=_digits,
        experiment={"target": "digit", "task": "classification"},
    ),
    "diabetes": Sample(
        title="Diabetes progression",
        description="A number to predict from few rows, where a straight line is hard to beat.",
        credit="Efron, Hastie, Johnstone and Tibshirani 2004, via scikit-learn",
        table=_diabetes,
        experiment={"target": "progression", "task": "regression"},
    ),
    "noise": Sample(
        title="Pure noise",
        description="Nothing can be learned, yet the training loss falls: watch a network memorise.",
        credit="Generated from a fixed seed",
        table=_noise,
        experiment={
            "target": "label",
            "task": "classification",
            "split": {"method": "ordered", "validation_share": 1 / 6, "test_share": 1 / 6},
        },
        run={
            "model": "mlp",
            "hidden": [3, 5],
            "activation": "relu",
            "averaging": 0.0,
            "bins": 0,
            "scaling": "standard",
            "dropout": 0.0,
            "optimizer": "rmsprop",
            "learning_rate": 0.01,
            "weight_decay": 0.0,
            "batch_size": 25,
            "patience": None,
            "max_epochs": 100,
        },
    ),
}
