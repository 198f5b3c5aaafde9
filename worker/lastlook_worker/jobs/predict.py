"""Errands that use finished models: predictions and permutation importance."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from lastlook import meter
from lastlook.errors import LastlookError
from lastlook.export.predicting import Answerer
from lastlook.export.stored_domain import domain_of
from lastlook.families.predictor import Model
from lastlook.protocol.evaluation.effects import effect_of
from lastlook.protocol.metrics import METRICS, MetricName, score
from lastlook.protocol.task import Array
from lastlook.store import errands
from lastlook.store.models import Fit
from lastlook.store.predictors import load_predictor
from lastlook.store.queue import Lease
from lastlook.tables.design.roles import glance
from lastlook_worker import engine
from lastlook_worker.jobs.loading import load_development, load_experiment, load_prepared

SHUFFLES = 5
EFFECTS, EFFECT_ROWS = 6, 300
# Each column is shuffled and the whole matrix predicted again, so wide tables get fewer rows.
IMPORTANCE_CELLS = 50_000_000


class Judged(NamedTuple):
    model: Model
    share: float
    rows: engine.Rows


def predict(lease: Lease) -> None:
    asked = lease.job.payload
    with lease.workspace.read() as session:
        experiment = load_experiment(session, lease.job.experiment_id)
        predictor = load_predictor(session, errands.shares(lease))
    domain = domain_of(lease.workspace.files, experiment, asked["refit"])
    answerer = Answerer(experiment.schema, predictor, domain, asked["threshold"], asked["margin"])
    try:
        table = answerer.answer(errands.question(lease))
    except LastlookError as error:
        return errands.refuse(lease, str(error))
    errands.answer(lease, table)


def importance(lease: Lease) -> None:
    """How much worse the validation score gets when one column's values are shuffled among the rows."""
    shares = errands.shares(lease)
    by_fold = defaultdict[int, list[Judged]](list)
    with lease.workspace.read() as session:
        experiment = load_experiment(session, lease.job.experiment_id)
        predictor = load_predictor(session, shares)
        for id, (model, share) in zip(shares, predictor, strict=True):
            fit = session.get_one(Fit, id)
            rows = load_prepared(lease.workspace.files, experiment, fit).rows
            by_fold[fit.fold].append(Judged(model, share, rows))
    harms = defaultdict[str, list[float]](list)
    for fold, judged in enumerate(by_fold.values()):
        for place, (name, its_harms) in enumerate(_harms(judged, experiment.schema.metric, len(shares))):
            harms[name] += its_harms
            meter.reach(0.95 * (fold + place / len(judged[0].model.preprocessing.columns)) / len(by_fold))
    table = pl.DataFrame({"feature": list(harms), "harms": list(harms.values())})
    summary = table.select("feature", mean=pl.col("harms").list.mean(), spread=pl.col("harms").list.std())
    summary = summary.drop_nans().sort("mean", descending=True, maintain_order=True)

    schema, features = experiment.schema, load_development(lease.workspace.files, experiment).features
    sample = features[glance(np.arange(features.height), EFFECT_ROWS)]
    important = [name for name in summary.filter(pl.col("mean") > 0)["feature"] if name not in schema.texts]
    with meter.watched_by(None):
        effects = {
            name: effect.model_dump_json()
            for name in important[:EFFECTS]
            if (effect := effect_of(name, sample, schema.classes, predictor.predict))
        }
    shown = pl.Series("effect", [effects.get(name) for name in summary["feature"]], pl.String)
    errands.answer(lease, summary.with_columns(shown))


def _harms(judged: list[Judged], metric: MetricName, fits: int) -> Iterator[tuple[str, list[float]]]:
    """Of the weighted mean of one fold's models, each of which has its own encoding of the same rows."""
    random, spans = np.random.default_rng(0), [each.model.preprocessing.spans() for each in judged]
    affordable = IMPORTANCE_CELLS // (fits * len(spans[0]) * max(each.rows.width for each in judged))
    sample = random.permutation(len(judged[0].rows.y_val))[: np.clip(affordable, 100, 5000)]
    matrices, y = [each.rows.x_val[sample] for each in judged], judged[0].rows.y_val[sample]
    sign, total = -1 if METRICS[metric].higher_is_better else 1, sum(each.share for each in judged)

    def scores(inputs: list[Array]) -> list[float]:
        predicted = sum(
            model.of_matrix(x.reshape(-1, x.shape[-1])) * share / total
            for (model, share, _), x in zip(judged, inputs, strict=True)
        )
        return [score(metric, y, each) for each in np.split(predicted, len(inputs[0]))]

    [intact] = scores([x[None] for x in matrices])
    # A copy of the rows for each shuffle, so that one prediction serves them all.
    copies = [np.tile(x, (SHUFFLES, 1, 1)) for x in matrices]

    def reorder(name: str, orders: Array) -> None:
        for x, copy, its_spans in zip(matrices, copies, spans, strict=True):
            copy[:, :, its_spans[name]] = x[:, its_spans[name]][orders]

    for name in spans[0]:
        reorder(name, np.stack([random.permutation(len(y)) for _ in range(SHUFFLES)]))
        yield name, [sign * (shuffled - intact) for shuffled in scores(copies)]
        reorder(name, np.arange(len(y)))
