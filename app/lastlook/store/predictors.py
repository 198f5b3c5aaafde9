"""Stored fits as a predictor."""

from collections.abc import Mapping
from functools import cache
from typing import TypeAlias

from sqlalchemy.orm import Session

from lastlook.errors import ConflictError
from lastlook.families.predictor import Model, Predictor
from lastlook.protocol.preprocessing import Preprocessing
from lastlook.store.files import unpack
from lastlook.store.models import Fit
from lastlook.store.progress import read_artifacts

# Each fit's id, with its share of the prediction.
Shares: TypeAlias = Mapping[int, float]


def load_predictor(session: Session, shares: Shares) -> Predictor:
    weights = read_artifacts(session, list(shares), "weights")
    preprocessing = read_artifacts(session, list(shares), "preprocessing")
    parse = cache(Preprocessing.model_validate_json)  # The seeds of one fold share theirs.
    models = []
    for fit in (session.get_one(Fit, id) for id in shares):
        if fit.run.family.outside:
            raise ConflictError(
                f"“{fit.run.name}” was trained outside, and Lastlook has only its predictions."
            )
        if fit.ending is None:
            raise ConflictError(
                f"“{fit.run.name}” is training again. Wait until it has finished, or stop it."
            )
        if fit.id not in weights:
            raise ConflictError(
                f"“{fit.run.name}” has no model for seed {fit.seed}. {fit.error or ''}".strip()
            )
        models.append(Model(fit.run.settings, parse(preprocessing[fit.id]), unpack(weights[fit.id])))
    return Predictor(models, list(shares.values()))
