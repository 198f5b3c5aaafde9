"""Errands that use finished models: predictions and permutation importance."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import polars as pl

from lastlook.families.predictor import Model
from lastlook.protocol.metrics import METRICS, MetricName, score
from lastlook.store import errands
from lastlook.store.models import Fit
from lastlook.store.predictors import load_predictor
from lastlook.store.queue import Lease
from lastlook.tables.design.features import feature_frame
from lastlook_worker import engine, prediction
from lastlook_worker.jobs.loading import load_experiment, load_prepared

SHUFFLES = 5
# Each column is shuffled and the whole matrix predicted again, so wide tables get fewer rows.
IMPORTANCE_CELLS = 50_000_000


def predict(lease: Lease) -> None:
    with lease.workspace.read() as session:
        schema = load_experiment(session, lease.job.experiment_id).schema
        predictor = load_predictor(session, errands.shares(lease))
    features = feature_frame(errands.question(lease), schema)
    errands.answer(lease, pl.DataFrame({"prediction": prediction.predict(predictor, features)}))


def importance(lease: Lease) -> None:
    """How much worse the validation score gets when one column's values are shuffled among the rows."""
    shares = errands.shares(lease)
    with lease.workspace.read() as session:
        experiment = load_experiment(session, lease.job.experiment_id)
        chosen = load_predictor(session, shares).models
        folds = [load_prepared(lease.workspace.files, experiment, session.get_one(Fit, id)) for id in shares]
    harms = defaultdict[str, list[float]](list)
    for model, prepared in zip(chosen, folds, strict=True):
        for name, its_harms in _harms(model, prepared.rows, experiment.schema.metric, len(chosen)):
            harms[name] += its_harms
    table = pl.DataFrame({"feature": list(harms), "harms": list(harms.values())})
    summary = table.select("feature", mean=pl.col("harms").list.mean(), spread=pl.col("harms").list.std())
    errands.answer(lease, summary.drop_nans().sort("mean", descending=True, maintain_order=True))


def _harms(
    model: Model, rows: engine.Rows, metric: MetricName, folds: int
) -> Iterator[tuple[str, list[float]]]:
    random, spans = np.random.default_rng(0), model.preprocessing.spans()
    affordable = IMPORTANCE_CELLS // (folds * len(spans) * rows.x_val.shape[1])
    sample = random.permutation(len(rows.y_val))[: np.clip(affordable, 100, 5000)]
    x, y = rows.x_val[sample], rows.y_val[sample]
    sign = -1 if METRICS[metric].higher_is_better else 1
    intact = score(metric, y, engine.predict(model.settings, model.weights, x))
    # A copy of the rows for each shuffle, so that one prediction serves them all.
    copies = np.tile(x, (SHUFFLES, 1, 1))
    for name, span in spans.items():
        copies[:, :, span] = [random.permutation(x[:, span]) for _ in range(SHUFFLES)]
        predicted = engine.predict(model.settings, model.weights, copies.reshape(-1, x.shape[1]))
        yield name, [sign * (score(metric, y, each) - intact) for each in np.split(predicted, SHUFFLES)]
        copies[:, :, span] = x[:, span]
