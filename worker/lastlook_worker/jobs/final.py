"""The final evaluation: rehearse on development rows, record the opening, score the plan once."""

import numpy as np

from lastlook.families.blend import Blend
from lastlook.families.predictor import Predictor
from lastlook.protocol.comparison import verdict
from lastlook.protocol.diagnostics import diagnose
from lastlook.protocol.experiment import Schema
from lastlook.protocol.intervals import difference, estimates, resampling_units
from lastlook.protocol.plan import ModelResult, Plan, Result
from lastlook.protocol.task import Array
from lastlook.store.files import pack
from lastlook.store.locked import read_test_rows
from lastlook.store.models import Final, FinalPredictions
from lastlook.store.predictors import load_predictor
from lastlook.store.queue import Lease
from lastlook.store.rows import load_split
from lastlook.versions import package_versions
from lastlook_worker.jobs.loading import load_development, load_experiment
from lastlook_worker.prediction import predict
from lastlook_worker.preparation import Labelled

REHEARSAL_ROWS = 200


def evaluate(lease: Lease) -> None:
    files, final_id = lease.workspace.files, lease.job.payload["final_id"]
    with lease.workspace.read() as session:
        experiment = load_experiment(session, lease.job.experiment_id)
        final = session.get_one(Final, final_id)
        entrants = [load_predictor(session, shares) for shares in final.shares]
    schema, units = experiment.schema, load_split(files, experiment).units

    # Whatever can fail without the test rows fails here, while the plan can still be withdrawn.
    development = load_development(files, experiment)
    _score(schema, final.plan, entrants, development.take(development.numbers[:REHEARSAL_ROWS]), units)

    with lease.write() as (session, _):
        final = session.get_one(Final, final_id)
        final.stage = "opened"
    test = Labelled.of(*read_test_rows(files, experiment, final), schema)
    result, predictions = _score(schema, final.plan, entrants, test, units)

    arrays = {"rows": test.numbers, "actual": test.y, "chosen": predictions[0], "baseline": predictions[-1]}
    with lease.write() as (session, job):
        final = session.get_one(Final, final_id)
        final.stage, final.result, final.error = "scored", result, None
        session.add(FinalPredictions(experiment_id=experiment.id, content=pack(arrays)))
        session.delete(job)


def _score(
    schema: Schema, plan: Plan, entrants: list[Predictor], rows: Labelled, all_units: Array
) -> tuple[Result, list[Array]]:
    units = resampling_units(schema.split.method, all_units[rows.numbers])
    predictions = [predict(predictor, rows.features) for predictor in entrants]
    results = [
        ModelResult(
            run_id=entrant.run_id,
            model=Blend().name if entrant.members else predictor.models[0].settings.model,
            metrics=estimates(schema.task, rows.y, prediction, units, plan.threshold),
            diagnostics=diagnose(schema.task, rows.y, prediction, len(schema.classes), plan.threshold),
        )
        for entrant, predictor, prediction in zip(plan.entrants, entrants, predictions, strict=True)
    ]
    differences = {}
    for name in results[0].metrics if plan.baseline else ():
        thresholds = (plan.threshold, plan.threshold)
        if estimate := difference(name, rows.y, predictions[:1], predictions[1:], units, thresholds):
            differences[name] = estimate

    notes = []
    if schema.classes and (unseen := np.count_nonzero(rows.y < 0)):
        notes.append(f"{unseen:,} test rows have a class that no development row has. They count as wrong.")
    if schema.metric not in results[0].metrics:
        notes.append("The selection metric is undefined on these test rows, so there is no verdict.")
    comparable = schema.metric in differences
    result = Result(
        results=results,
        differences=differences,
        verdict=verdict(schema.metric, differences[schema.metric]) if comparable else None,
        notes=notes,
        versions=package_versions(),
    )
    return result, predictions
