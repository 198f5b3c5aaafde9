"""What jobs read from the workspace. Rows are cached, since many jobs in a row want the same ones."""

from collections.abc import Sequence
from threading import Condition

from cachetools import LRUCache, cached
from sqlalchemy.orm import Session, joinedload

from lastlook.errors import ConflictError
from lastlook.protocol.preprocessing import Preprocessing
from lastlook.protocol.settings import number_bins
from lastlook.store.files import Files, unpack
from lastlook.store.models import Experiment, Fit
from lastlook.store.progress import read_artifacts
from lastlook.store.rows import load_fold, read_development_rows
from lastlook_worker.models import Model
from lastlook_worker.preparation import Labelled, Prepared, prepare

CACHE_BYTES = 2 * 1024**3


def _table_bytes(rows: Labelled) -> float:
    return min(rows.features.estimated_size(), CACHE_BYTES)


def _array_bytes(prepared: Prepared) -> float:
    # The engine keeps a copy of its own beside each array.
    return min(2 * (prepared.rows.x_train.nbytes + prepared.rows.x_val.nbytes), CACHE_BYTES)


def load_experiment(session: Session, experiment_id: int) -> Experiment:
    return session.get_one(Experiment, experiment_id, options=[joinedload(Experiment.dataset)])


@cached(
    LRUCache(CACHE_BYTES, _table_bytes),
    key=lambda files, experiment: experiment.split_file,
    condition=Condition(),
)
def load_development(files: Files, experiment: Experiment) -> Labelled:
    schema = experiment.schema
    return Labelled.of(*read_development_rows(files, experiment, [*schema.features, schema.target]), schema)


@cached(
    LRUCache(CACHE_BYTES, _array_bytes),
    key=lambda files, experiment, fit: (fit.run.folds_file, fit.fold, number_bins(fit.run.settings)),
    condition=Condition(),
)
def load_prepared(files: Files, experiment: Experiment, fit: Fit) -> Prepared:
    fold = load_fold(files, fit.run.folds_file, fit.fold)
    development, bins = load_development(files, experiment), number_bins(fit.run.settings)
    return prepare(development, fold.train, fold.validation, experiment.schema, bins)


def load_models(session: Session, fit_ids: Sequence[int]) -> list[Model]:
    weights = read_artifacts(session, fit_ids, "weights")
    preprocessing = read_artifacts(session, fit_ids, "preprocessing")
    models = []
    for fit in (session.get_one(Fit, id) for id in fit_ids):
        if fit.id not in weights:
            raise ConflictError(
                f"“{fit.run.name}” has no model for seed {fit.seed}. {fit.error or ''}".strip()
            )
        fitted = Preprocessing.model_validate_json(preprocessing[fit.id])
        models.append(Model(fit.run.settings, fitted, unpack(weights[fit.id])))
    return models
