"""The unlock of an outside run: it repeats its validation predictions, gets test features, and answers."""

from typing import BinaryIO

import numpy as np
import polars as pl
from sqlalchemy.orm import Session

from lastlook.actions.final import unlocking
from lastlook.actions.lookups import find_final, find_outside_run, find_scored_run, find_tested
from lastlook.actions.outside.development import with_ids
from lastlook.actions.outside.prediction_files import PredictionFile
from lastlook.actions.training import validation
from lastlook.errors import ConflictError
from lastlook.protocol.formatting import joined
from lastlook.protocol.outside import differing_rows, some_rows
from lastlook.store import queue
from lastlook.store.columns import now
from lastlook.store.files import pack, unpack
from lastlook.store.handout import read_test_features
from lastlook.store.models import Final, OutsideAnswer
from lastlook.store.rows import load_split
from lastlook.store.workspace import Workspace


def repeat(workspace: Workspace, run_id: int, content: BinaryIO) -> None:
    """Shows that the model at hand is the one that was ranked."""
    with workspace.read() as session:
        run = find_scored_run(session, find_outside_run(session, run_id).id)
        schema, truth = run.experiment.schema, validation.truth(workspace.files, run.experiment)
        registered = {seed: validation.predictions(session, run, seed) for seed in run.seeds}
    repeated = PredictionFile(workspace, schema, content).for_validation(truth.fold_rows)
    if repeated.keys() != registered.keys():
        raise ConflictError(
            f"“{run.name}” has the seeds {joined(registered)}, and the file {joined(repeated)}."
        )
    for seed, folds in repeated.items():
        if (differ := differing_rows(registered[seed], np.concatenate(folds))).any():
            raise ConflictError(
                f"This is not the model that was registered as “{run.name}”: its predictions differ in "
                f"{some_rows(truth.rows[differ])}. Nothing was opened. Bring that "
                "model with its seeds, or add this one as a new run."
            )
    with workspace.write() as session:
        find_outside_run(session, run_id).repeated_at = now()


def _final_with_outsiders(session: Session, tested_id: int) -> Final:
    final = find_final(session, tested_id)
    if final is None or not any(entrant.outside for entrant in final.plan.entrants):
        raise ConflictError(
            "Test features are handed out only after the unlock of a plan with an outside run."
        )
    return final


def test_features(workspace: Workspace, tested_id: int) -> pl.DataFrame:
    with workspace.read() as session:
        tested, final = find_tested(session, tested_id), _final_with_outsiders(session, tested_id)
        rows, features = read_test_features(workspace.files, tested, final)
        return with_ids(tested.schema, rows - tested.test_offset, features)


def answer(workspace: Workspace, tested_id: int, run_id: int, content: BinaryIO) -> None:
    """The first complete answer stands. The same one may be sent again, as after a crash."""
    with workspace.read() as session:
        tested, final = find_tested(session, tested_id), _final_with_outsiders(session, tested_id)
        if final.stage == "preparing":
            raise ConflictError("The test rows are not open yet. Try again in a moment.")
        if not any(entrant.outside and entrant.run_id == run_id for entrant in final.plan.entrants):
            raise ConflictError(f"Run {run_id} is not an outside run of the frozen plan.")
        ids = load_split(workspace.files, tested).test - tested.test_offset
    prediction = PredictionFile(workspace, tested.schema, content).for_test(ids)
    with workspace.write() as session:
        final = _final_with_outsiders(session, find_tested(session, tested_id).id)
        if earlier := session.get(OutsideAnswer, (final.id, run_id)):
            if differing_rows(unpack(earlier.content)["prediction"], prediction).any():
                raise ConflictError("This run has answered already, and its first complete answer stands.")
            return
        final.answers.append(OutsideAnswer(run_id=run_id, content=pack({"prediction": prediction})))
        if not final.awaited:
            queue.enqueue(session, [unlocking.scoring_job(final)])
