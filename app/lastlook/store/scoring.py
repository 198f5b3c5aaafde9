"""What is stored of a fit's validation predictions."""

import math
from typing import NamedTuple

from lastlook.protocol import metrics
from lastlook.protocol.experiment import Schema
from lastlook.protocol.task import Array
from lastlook.store.files import pack
from lastlook.store.progress import FitUpdate


class Predicted(NamedTuple):
    y: Array
    prediction: Array


def add_scores(
    update: FitUpdate, schema: Schema, validation: Predicted, held_out: Predicted | None = None
) -> None:
    """`held_out` is the outer fold of a nested estimate."""
    scores = metrics.scores(schema.task, *validation)
    update.columns |= {"metrics": scores, "score": scores.get(schema.metric)}
    if schema.metric not in scores:
        label = metrics.METRICS[schema.metric].label
        reason = f"The {label} is undefined on these validation rows. Choose another metric or split."
        update.columns |= {"ending": "failed", "error": reason}
        return
    arrays = {"prediction": validation.prediction}
    if held_out:
        score = metrics.score(schema.metric, *held_out)
        update.columns["held_out_score"] = None if math.isnan(score) else score
        arrays["held_out"] = held_out.prediction
    update.artifacts["predictions"] = pack(arrays)
