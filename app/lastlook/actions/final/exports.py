"""Taking a model away, as a bundle or as ONNX. Every export is recorded."""

from dataclasses import dataclass
from threading import Condition
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from cachetools import LRUCache, cached
from sqlalchemy import select
from sqlalchemy.orm import Session

from lastlook.actions.data.datasets import TABLE_WORK
from lastlook.actions.final.predictions import Predictor
from lastlook.actions.final.unlocking import find_scored_final
from lastlook.actions.lookups import find_experiment, find_final, find_scored_run
from lastlook.errors import ConflictError
from lastlook.export import bundle_file
from lastlook.export.bundle import Bundle, Card, FitRecord, hash_rows
from lastlook.export.onnx_model import to_onnx
from lastlook.protocol.preprocessing import Preprocessing
from lastlook.protocol.source import Source
from lastlook.protocol.splits import TEST, TRAIN, VALIDATION
from lastlook.protocol.task import Array
from lastlook.store.files import Files, sha256_of, unpack
from lastlook.store.models import Experiment, Export, Fit, Run
from lastlook.store.progress import read_artifacts
from lastlook.store.rows import load_fold, load_split, read_development_rows
from lastlook.store.workspace import Workspace
from lastlook.tables.read.options import Reading

Format: TypeAlias = Literal["bundle", "onnx"]


class Exported(NamedTuple):
    content: bytes
    name: str


@dataclass(frozen=True)
class _Stored:
    """A predictor's fits, with each fold's preprocessing and each fit's weights."""

    run: Run
    fits: dict[int, FitRecord]
    preprocessing: dict[int, Preprocessing]
    weights: dict[str, dict[str, Array]]


def export(workspace: Workspace, predictor: Predictor, format: Format, *, final: bool = False) -> Exported:
    """`final` says that the predictor is the final model, whose bundle also holds its test result."""
    with workspace.read() as session:
        experiment = find_experiment(session, predictor.experiment.id)
        stored = _read(session, predictor)
        name = find_scored_run(session, predictor.run_id).name
        stem = f"{experiment.name}-{'final' if final else name}"
        if format == "bundle":
            bundle = _bundle(session, workspace.files, experiment, predictor, stored, name, final)
            exported = Exported(bundle_file.dump(bundle), f"{stem}.zip")
        else:
            fits = [(stored.preprocessing[fit.fold], stored.weights[fit.key]) for fit in stored.fits.values()]
            graph = to_onnx(experiment.schema, stored.run.settings, fits, predictor.threshold)
            exported = Exported(graph, f"{stem}.onnx")
    with workspace.write() as session:
        early = not _is_opened(session, experiment.id)
        session.add(
            Export(experiment_id=experiment.id, run_id=predictor.run_id, format=format, before_unlock=early)
        )
    return exported


def source(session: Session, files: Files, experiment: Experiment) -> Source:
    dataset = experiment.dataset
    return Source(
        name=dataset.name,
        rows=dataset.rows,
        development_sha256=_development_hash(files, experiment),
        file_sha256=sha256_of(dataset.original_file) if _is_opened(session, experiment.id) else None,
    )


@cached(LRUCache(1024), key=lambda files, experiment: experiment.split_file, condition=Condition())
def _development_hash(files: Files, experiment: Experiment) -> str:
    columns = [*experiment.schema.features, experiment.schema.target]
    with TABLE_WORK:
        return hash_rows(read_development_rows(files, experiment, columns)[1])


def _is_opened(session: Session, experiment_id: int) -> bool:
    """A plan that is still being prepared may yet be withdrawn."""
    final = find_final(session, experiment_id)
    return final is not None and final.stage != "preparing"


def _read(session: Session, predictor: Predictor) -> _Stored:
    fits = session.scalars(select(Fit).where(Fit.id.in_(predictor.fit_ids)).order_by(Fit.id)).all()
    weights = read_artifacts(session, predictor.fit_ids, "weights")
    fitted = read_artifacts(session, {fit.fold: fit.id for fit in fits}.values(), "preprocessing")
    if len(weights) < len(fits) or any(fit.ending is None for fit in fits):
        raise ConflictError(
            f"“{fits[0].run.name}” is training again. Wait until it has finished, or stop it."
        )
    records = {
        fit.id: FitRecord.model_validate(
            vars(fit) | {"kept_epoch": fit.best_epoch, "validation": fit.metrics}
        )
        for fit in fits
    }
    return _Stored(
        fits[0].run,
        records,
        {records[id].fold: Preprocessing.model_validate_json(content) for id, content in fitted.items()},
        {records[id].key: unpack(weights[id]) for id in records},
    )


def _bundle(
    session: Session,
    files: Files,
    experiment: Experiment,
    predictor: Predictor,
    stored: _Stored,
    name: str,
    final: bool,
) -> Bundle:
    split = load_split(files, experiment)
    sets = {"train": TRAIN, "validation": VALIDATION, "test": TEST}
    rows = {name: np.flatnonzero(split.sets == code).astype(np.int32) for name, code in sets.items()}
    for number in stored.preprocessing:
        fold = load_fold(files, stored.run.folds_file, number)
        rows |= {f"{number}.train": fold.train, f"{number}.validation": fold.validation}
    test = None
    if final and (result := find_scored_final(session, experiment.id).result):
        test, rows["test_units"] = result.results[0].metrics, split.units[rows["test"]].astype(np.int64)
    card = Card(
        experiment=experiment.name,
        run=name,
        source=source(session, files, experiment),
        # The notes may speak of a test row.
        reading=Reading.model_validate(experiment.dataset.reading | {"notes": []}),
        design=experiment.schema,
        settings=stored.run.settings,
        refit_epochs=stored.run.fixed_epochs,
        threshold=predictor.threshold,
        fits=list(stored.fits.values()),
        test=test,
        versions=stored.run.versions,
    )
    checkpoints = read_artifacts(session, predictor.fit_ids, "checkpoint")
    by_key = {stored.fits[id].key: checkpoints[id] for id in sorted(checkpoints)}
    return Bundle(card, rows, dict(sorted(stored.preprocessing.items())), stored.weights, by_key)
