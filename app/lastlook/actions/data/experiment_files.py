"""An experiment as a file that runs it again.

The file has no checksum of the table and no score: nothing in it may depend on the test rows' values.
"""

from typing import Any

from sqlalchemy import select

from lastlook.actions.data import datasets, experiments
from lastlook.actions.training import budgets
from lastlook.schemas.experiment_file import ExperimentFile, digest_of, dump
from lastlook.store.models import Run
from lastlook.store.workspace import Workspace

HEADER = """\
# Put the table beside this file, then: lastlook run experiment.toml
# Failed, stopped and outside runs are left out. The baseline is always fitted; nothing is unlocked.

"""


def as_toml(workspace: Workspace, experiment_id: int) -> str:
    experiment = experiments.get(workspace, experiment_id)
    with workspace.read() as session:
        candidates = select(Run).filter_by(experiment_id=experiment_id, role="candidate").order_by(Run.id)
        kept = session.scalars(candidates.where(Run.status.not_in(("failed", "stopped")))).all()
    trained = [run for run in kept if run.family.trained]
    runs = [
        {"name": run.name, "model": run.model, "seeds": run.seeds} | run.settings.model_dump()
        for run in trained
    ]
    places = {experiment.baseline_id: 0} | {run.id: place for place, run in enumerate(trained, 1)}
    blends = [
        {"name": run.name, "runs": members}
        for run in kept
        if len(members := [places[id] for id in run.member_ids if id in places]) > 1
    ]
    raises = [
        {"model": budget.model, "fits": entry.fits, "reason": entry.reason}
        for budget in budgets.get(workspace, experiment_id)
        for entry in budget.history[1:]
    ]
    fields = {
        "split_digest": digest_of(experiments.split(workspace, experiment_id)),
        "data": _source(workspace, experiment.dataset_id),
        "test_data": experiment.test_dataset_id and _source(workspace, experiment.test_dataset_id),
        "experiment": experiments.as_request(workspace, experiment_id),
        "budgets": raises,
        "runs": runs,
        "blends": blends,
    }
    # An empty list would be in the way of anyone who adds a [[runs]] table.
    return HEADER + dump(
        ExperimentFile.model_validate({name: value for name, value in fields.items() if value})
    )


def _source(workspace: Workspace, dataset_id: int) -> dict[str, Any]:
    dataset = datasets.get(workspace, dataset_id)
    source = {"sample": dataset.sample} if dataset.sample else {"file": dataset.name}
    return source | {"options": dataset.reading.options}
