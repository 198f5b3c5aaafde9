"""The final evaluation: rehearse on development rows, record the opening, score the plan once."""

from collections.abc import Callable

import polars as pl

from lastlook.export.stored_domain import domain_of
from lastlook.protocol.plan import Result
from lastlook.protocol.task import Array
from lastlook.store.files import pack, unpack
from lastlook.store.locked import read_test_rows
from lastlook.store.models import Final, FinalPredictions, Run
from lastlook.store.predictors import load_predictor
from lastlook.store.queue import Lease
from lastlook.store.rows import load_split, read_development_rows
from lastlook_worker.jobs.loading import load_experiment
from lastlook_worker.jobs.result import Judge
from lastlook_worker.preparation import Labelled

REHEARSAL_ROWS = 200


def evaluate(lease: Lease) -> None:
    files, final_id = lease.workspace.files, lease.job.payload["final_id"]
    with lease.workspace.read() as session:
        experiment = load_experiment(session, lease.job.experiment_id)
        final = session.get_one(Final, final_id)
        families = [session.get_one(Run, entrant.run_id).model for entrant in final.plan.entrants]
        entrants = zip(final.plan.entrants, final.shares, strict=True)
        predictors = {
            each.run_id: load_predictor(session, fits) for each, fits in entrants if not each.outside
        }
    schema, plan = experiment.schema, final.plan
    numbers, development = read_development_rows(files, experiment, plan.columns(schema))
    domain = domain_of(files, experiment, plan.refit)
    judge = Judge(experiment, plan, families, load_split(files, experiment), development)

    def score(
        numbers: Array, frame: pl.DataFrame, answer: Callable[[int], Array]
    ) -> tuple[Result, dict[str, Array]]:
        rows = Labelled.of(numbers, domain.respelled(frame), schema)
        predictions = [
            answer(each.run_id) if each.outside else predictors[each.run_id].predict(rows.features)
            for each in plan.entrants
        ]
        arrays = {"rows": numbers, "actual": rows.y, "chosen": predictions[0], "baseline": predictions[-1]}
        return judge.result(numbers, frame, rows.y, predictions), arrays

    if final.stage == "preparing":
        # Whatever can fail without the test rows fails here, while the plan can still be withdrawn.
        some = numbers[:REHEARSAL_ROWS]
        score(some, development[: len(some)], lambda _: judge.constant(len(some)))

    with lease.write() as (session, job):
        final = session.get_one(Final, final_id)
        final.stage = "opened"
        if final.awaited:  # The last answer queues this job again.
            return session.delete(job)
        answers = {each.run_id: unpack(each.content)["prediction"] for each in final.answers}
    result, arrays = score(*read_test_rows(files, experiment, final), answers.__getitem__)

    with lease.write() as (session, job):
        final = session.get_one(Final, final_id)
        final.stage, final.result, final.error = "scored", result, None
        session.add(FinalPredictions(experiment_id=experiment.id, content=pack(arrays)))
        session.delete(job)
