"""What jobs read from the workspace. Rows are cached, since many jobs in a row want the same ones."""

from collections.abc import Hashable
from threading import Condition

from cachetools import LRUCache, cached
from sqlalchemy.orm import Session, joinedload

from lastlook.families.registry import encoding_of
from lastlook.store.files import Files
from lastlook.store.models import Experiment, Fit
from lastlook.store.rows import load_fold, read_development_rows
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


def _preparation(files: Files, experiment: Experiment, fit: Fit) -> Hashable:
    return fit.run.folds_file, fit.fold, encoding_of(fit.run.settings)


@cached(LRUCache(CACHE_BYTES, _array_bytes), key=_preparation, condition=Condition())
def load_prepared(files: Files, experiment: Experiment, fit: Fit) -> Prepared:
    fold, development = load_fold(files, fit.run.folds_file, fit.fold), load_development(files, experiment)
    return prepare(development, fold.train, fold.validation, experiment.schema, encoding_of(fit.run.settings))
