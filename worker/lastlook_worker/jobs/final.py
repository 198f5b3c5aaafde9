"""The final evaluation: rehearse on development rows, record the opening, score the plan once."""

from collections.abc import Callable

import numpy as np

from lastlook.protocol.comparison import verdict
from lastlook.protocol.diagnostics import diagnose
from lastlook.protocol.experiment import Schema
from lastlook.protocol.intervals import difference, estimates, resampling_units
from lastlook.protocol.measures import constant_prediction
from lastlook.protocol.plan import ModelResult, Plan, Result
from lastlook.protocol.task import Array
from lastlook.store.files import pack, unpack
from lastlook.store.locked import read_test_rows
from lastlook.store.models import Final, FinalPredictions, Run
from lastlook.store.predictors import load_predictor
from lastlook.store.queue import Lease
from lastlook.store.rows import load_split
from lastlook.versions import package_versions
from lastlook_worker.jobs.loading import load_development, load_experiment
from lastlook_worker.prediction import predict
from lastlook_worker.preparation import Labelled

REHEARSAL_ROWS = 200
ROLES = ("chosen model", "baseline")
TRAINED_OUTSIDE = (
    "The {} was trained outside Lastlook, which scored its answer but cannot see what it learned from."
)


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
    schema, plan, units = experiment.schema, final.plan, load_split(files, experiment).units

    def score(rows: Labelled, answer: Callable[[int], Array]) -> tuple[Result, list[Array]]:
        predictions = [
            answer(each.run_id) if each.outside else predict(predictors[each.run_id], rows.features)
            for each in plan.entrants
        ]
        return _result(schema, plan, families, predictions, rows, units), predictions

    if final.stage == "preparing":
        # Whatever can fail without the test rows fails here, while the plan can still be withdrawn.
        development = load_development(files, experiment)
        some = development.take(development.numbers[:REHEARSAL_ROWS])
        score(some, lambda _: constant_prediction(some.y, len(schema.classes), len(some.y)))

    with lease.write() as (session, job):
        final = session.get_one(Final, final_id)
        final.stage = "opened"
        if final.awaited:  # The last answer queues this job again.
            return session.delete(job)
        answers = {each.run_id: unpack(each.content)["prediction"] for each in final.answers}
    test = Labelled.of(*read_test_rows(files, experiment, final), schema)
    result, predictions = score(test, answers.__getitem__)

    arrays = {"rows": test.numbers, "actual": test.y, "chosen": predictions[0], "baseline": predictions[-1]}
    with lease.write() as (session, job):
        final = session.get_one(Final, final_id)
        final.stage, final.result, final.error = "scored", result, None
        session.add(FinalPredictions(experiment_id=experiment.id, content=pack(arrays)))
        session.delete(job)


def _result(
    schema: Schema,
    plan: Plan,
    families: list[str],
    predictions: list[Array],
    rows: Labelled,
    all_units: Array,
) -> Result:
    units = resampling_units(schema.split.method, all_units[rows.numbers])
    results = [
        ModelResult(
            run_id=entrant.run_id,
            model=family,
            metrics=estimates(schema.task, rows.y, prediction, units, plan.threshold),
            diagnostics=diagnose(schema.task, rows.y, prediction, len(schema.classes), plan.threshold),
        )
        for entrant, family, prediction in zip(plan.entrants, families, predictions, strict=True)
    ]
    differences = {}
    for name in results[0].metrics if plan.baseline else ():
        thresholds = (plan.threshold, plan.threshold)
        if estimate := difference(name, rows.y, predictions[:1], predictions[1:], units, thresholds):
            differences[name] = estimate

    notes = [
        TRAINED_OUTSIDE.format(role) for role, each in zip(ROLES, plan.entrants, strict=False) if each.outside
    ]
    if schema.classes and (unseen := np.count_nonzero(rows.y < 0)):
        notes.append(f"{unseen:,} test rows have a class that no development row has. They count as wrong.")
    if schema.metric not in results[0].metrics:
        notes.append("The selection metric is undefined on these test rows, so there is no verdict.")
    comparable = schema.metric in differences
    return Result(
        results=results,
        differences=differences,
        verdict=verdict(schema.metric, differences[schema.metric]) if comparable else None,
        notes=notes,
        versions=package_versions(),
    )
