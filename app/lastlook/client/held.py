"""Models in the user's own process: the rows that they get, and their part in an unlock."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from importlib.util import find_spec
from typing import Any, Literal, TypeAlias

import numpy as np
import polars as pl

from lastlook.client.connection import Connection
from lastlook.errors import LastlookError
from lastlook.protocol.experiment import Schema
from lastlook.protocol.folds import Fold
from lastlook.protocol.outside import checked, own_column
from lastlook.protocol.plan import Entrant, Plan
from lastlook.protocol.preprocessing import Preprocessing
from lastlook.protocol.task import Array
from lastlook.schemas.responses import ExperimentView, SplitView
from lastlook.tables.design.features import feature_frame, select_features, targets

Features: TypeAlias = Literal["pandas", "polars", "encoded"]
# From rows as the server hands them out to probabilities, or values in the target's units.
Predict: TypeAlias = Callable[[pl.DataFrame], Array]


class Development:
    """An experiment's development rows. Fetching them counts as developing on them."""

    def __init__(self, api: Connection, experiment: ExperimentView, features: Features | None) -> None:
        self.features = features or ("pandas" if find_spec("pandas") else "polars")
        if self.features not in ("pandas", "polars", "encoded"):
            raise LastlookError(f"features is 'pandas', 'polars' or 'encoded', not {features!r}.", "features")
        self.schema: Schema = experiment.design
        self.table = api.download(f"/experiments/{experiment.id}/development")
        self.ids = self.table[:, 0].to_numpy()
        split = api.get(SplitView, f"/experiments/{experiment.id}/split")
        self.folds = [
            Fold(np.array(each.train), np.array(each.validation)) for each in split.folds or [split]
        ]

    def rows(self, ids: Array) -> pl.DataFrame:
        return self.table[np.searchsorted(self.ids, ids)]

    def targets(self, ids: Array) -> Array:
        return targets(self.rows(ids), self.schema)

    def inputs(self, train: Array) -> Callable[[pl.DataFrame], Any]:
        """Turns rows into what a model takes. An encoding is learned from the rows in `train`."""
        if self.features == "encoded":
            expand = partial(feature_frame, schema=self.schema)
            preprocessing = Preprocessing.fit(expand(self.rows(train)), texts=self.schema.texts)
            return lambda rows: preprocessing.transform(expand(rows))
        select = partial(select_features, schema=self.schema)
        return select if self.features == "polars" else lambda rows: _to_pandas(select(rows))


def _to_pandas(frame: pl.DataFrame) -> Any:
    """`to_pandas` needs pyarrow. Gaps are NaN, which is what scikit-learn's imputers look for."""
    import pandas as pd

    columns = {each.name: each.to_numpy(writable=True) for each in frame}
    for each in frame:
        if each.dtype == pl.String:
            columns[each.name][each.alias("").is_null().to_numpy()] = np.nan
    return pd.DataFrame(columns)


@dataclass
class Held:
    """A run's models by seed and fold. `refit` trains one on all development rows, given a seed."""

    development: Development
    refit: Callable[[int], Predict] | None = None
    models: dict[tuple[int, int], Predict] = field(default_factory=dict)

    def validation_table(self) -> pl.DataFrame:
        schema, parts = self.development.schema, []
        for (seed, fold), predict in self.models.items():
            rows = self.development.rows(self.development.folds[fold].validation)
            labels = {own_column("seed", schema): seed, own_column("fold", schema): fold + 1}
            parts.append(_table(schema, rows, [predict]).with_columns(**labels))
        return pl.concat(parts)

    def final_models(self, entrant: Entrant) -> list[Predict]:
        if entrant.refit_epochs and self.refit:
            return [self.refit(seed) for seed in entrant.seeds]
        return [predict for (seed, _), predict in self.models.items() if seed in entrant.seeds]


def _table(schema: Schema, rows: pl.DataFrame, models: list[Predict]) -> pl.DataFrame:
    ids = rows[:, 0]
    mean = np.mean([checked(schema, predict(rows), ids.to_numpy()) for predict in models], axis=0)
    names = [f"probability_{label}" for label in schema.classes] or ["prediction"]
    return pl.DataFrame([ids, *map(pl.Series, names, mean.reshape(len(ids), -1).T)])


def get_ready(api: Connection, plan: Plan) -> dict[int, Callable[[pl.DataFrame], pl.DataFrame]]:
    """Does all that could fail before any row opens. Returns each held entrant's way to answer."""
    ready = {}
    for entrant in plan.entrants:
        if (held := api.held.get(entrant.run_id)) and held.models:
            ready[entrant.run_id] = partial(
                _table, held.development.schema, models=held.final_models(entrant)
            )
            api.upload(f"/runs/{entrant.run_id}/repeat", held.validation_table())
    return dict(ready)


def as_array(values: Any) -> Array:
    """A copy, also of a torch tensor on any device."""
    return np.array(values.double().numpy(force=True) if hasattr(values, "detach") else values, np.float64)
