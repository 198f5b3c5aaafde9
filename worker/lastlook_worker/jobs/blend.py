"""Chooses a blend's weights, and scores each fold with weights that did not see its rows."""

import time
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import Session

from lastlook.errors import LastlookError
from lastlook.protocol import blending
from lastlook.protocol.task import Array
from lastlook.store import progress
from lastlook.store.files import Files, unpack
from lastlook.store.models import Experiment, Fit, Run, Search
from lastlook.store.progress import NO_EPOCHS, FitUpdate
from lastlook.store.queue import Lease
from lastlook.store.rows import FoldRows, load_fold, load_split
from lastlook.store.scoring import Predicted, add_scores
from lastlook.versions import package_versions
from lastlook_worker.jobs.loading import load_development, load_experiment


class BlendFold(NamedTuple):
    """`predicted` has the members' validation predictions, and in a nested estimate their held-out ones."""

    update: FitUpdate
    rows: FoldRows
    predicted: dict[str, Array]


def blend(lease: Lease) -> None:
    started, files = time.perf_counter(), lease.workspace.files
    with lease.workspace.read() as session:
        experiment = load_experiment(session, lease.job.experiment_id)
        fits = session.scalars(select(Fit).filter_by(job_id=lease.job.id, ending=None).order_by(Fit.id)).all()
        if fits:
            run = fits[0].run
            scores = _scores(session, run)
            folds = list(_load(session, files, run, scores))
            outer_folds = session.get_one(Search, run.search_id).outer_folds if run.role == "nested" else None
    if not fits:  # It was stopped while it waited.
        with lease.write() as (session, job):
            return session.delete(job)

    inner = len(folds) // (outer_folds or 1)
    for start in range(0, len(folds), inner):
        weights = dict(zip(scores, _score(files, experiment, folds[start : start + inner]), strict=True))
    for fold in folds:
        fold.update.columns["seconds"] = (time.perf_counter() - started) / len(folds)

    with lease.write() as (session, job):
        run = session.get_one(Run, run.id)
        if _scores(session, run) != scores:  # A member was resumed meanwhile.
            job.worker = None
            return
        progress.record(session, [fold.update for fold in folds])
        progress.summarise(session, [run.id], versions=package_versions())
        if not outer_folds and all(fold.update.columns["score"] is not None for fold in folds):
            run.weights = [weights.get(id, 0.0) for id in run.member_ids]
        session.delete(job)


def _scores(session: Session, blend: Run) -> dict[int, float | None]:
    """Of the members that have one. The others failed, or were stopped too early."""
    query = select(Run.id, Run.score).where(Run.id.in_(blend.member_ids), Run.score.is_not(None))
    return dict(session.execute(query.order_by(Run.id)).all())


def _load(session: Session, files: Files, blend: Run, member_ids: Collection[int]) -> Iterator[BlendFold]:
    """A member's prediction is the mean of its seeds'."""
    if not member_ids:
        raise LastlookError("None of its members has a score. Resume them, and then this blend.")
    members = [session.get_one(Run, id) for id in member_ids]
    for fit in blend.fits:
        ids = [[each.id for each in member.fits if each.fold == fit.fold] for member in members]
        stored = progress.read_artifacts(session, [id for seeds in ids for id in seeds], "predictions")
        arrays = [[unpack(stored[id]) for id in seeds] for seeds in ids]
        predicted = {
            name: np.stack([np.mean([seed[name] for seed in seeds], axis=0) for seeds in arrays])
            for name in arrays[0][0]
        }
        update = FitUpdate({"id": fit.id, "ending": "solved"}, NO_EPOCHS)
        yield BlendFold(update, load_fold(files, blend.folds_file, fit.fold), predicted)


def _score(files: Files, experiment: Experiment, folds: list[BlendFold]) -> list[float]:
    """Adds each fold's scores to its update, and returns the weights from all their rows."""
    schema, development = experiment.schema, load_development(files, experiment)
    rows = [fold.rows.validation for fold in folds]
    y = development.targets(np.concatenate(rows))
    predictions = np.concatenate([fold.predicted["prediction"] for fold in folds], axis=1)
    parts = blending.parts_of(rows, load_split(files, experiment).units, schema.split.in_order)
    honest = blending.cross_fitted(schema.metric, y, predictions, parts)
    weights = blending.choose_weights(schema.metric, y, predictions)
    ends = np.cumsum([len(each) for each in rows])[:-1]
    for fold, its_y, prediction in zip(folds, np.split(y, ends), np.split(honest, ends), strict=True):
        held_out = None
        if "held_out" in fold.predicted:
            outer = blending.blended(weights, fold.predicted["held_out"])
            held_out = Predicted(development.targets(fold.rows.held_out), outer)
        add_scores(fold.update, schema, Predicted(its_y, prediction), held_out)
    return weights.tolist()
