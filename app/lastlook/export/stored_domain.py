"""The domain of an experiment's models, from its stored rows."""

from threading import Condition

import numpy as np
from cachetools import LRUCache, cached

from lastlook.export.domain import Domain
from lastlook.protocol.splits import TRAIN
from lastlook.store.files import Files
from lastlook.store.models import Experiment
from lastlook.store.rows import load_split, read_development_rows


@cached(
    LRUCache(8), key=lambda files, experiment, refit: (experiment.split_file, refit), condition=Condition()
)
def domain_of(files: Files, experiment: Experiment, refit: bool) -> Domain:
    """One validation set is no part of it, unless the model was refitted."""
    schema = experiment.schema
    among = None if refit or schema.folds > 1 else np.flatnonzero(load_split(files, experiment).sets == TRAIN)
    return Domain.of(read_development_rows(files, experiment, list(schema.features), among)[1], schema)
