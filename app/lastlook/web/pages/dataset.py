"""A dataset: how it was read, and the form that makes an experiment of it."""

from typing import get_args

from fastapi import APIRouter, Request, Response

from lastlook.actions.data import datasets, experiments, reuse
from lastlook.errors import DamagedError
from lastlook.protocol.experiment import DEFAULT_FOLDS, SplitSpec
from lastlook.protocol.metrics import metrics_of
from lastlook.protocol.task import Kind, Task
from lastlook.schemas.requests import ExperimentRequest, Id
from lastlook.store.workspace import Workspace
from lastlook.tables.design.row_sets import UNGROUPED_CHOICES
from lastlook.tables.read.options import ReadOptions
from lastlook.tables.samples import SAMPLES
from lastlook.web.dependencies import Space
from lastlook.web.fields import LABELS, fields_of, labelled
from lastlook.web.rendering import render

router = APIRouter()


@router.get("/datasets/{id}")
def dataset_page(request: Request, workspace: Space, id: Id, target: int | None = None) -> Response:
    """`target` is a column's position: its name could be anything, even empty."""
    try:
        return _page(request, workspace, id, target)
    except DamagedError as error:
        about = {"status": error.status, "message": str(error), "dataset_id": id}
        return render(request, "damaged_dataset.html", status_code=error.status, **about)


def _page(request: Request, workspace: Workspace, id: int, target: int | None) -> Response:
    with workspace.snapshot() as now:
        dataset, past, doubts = datasets.get(now, id), reuse.history(now, id), reuse.doubts(now, id)
        name = experiments.unused_name(now, dataset.name.rsplit(".", 1)[0].strip()[:190] or "Experiment")
        users, others = datasets.users(now, id), [each for each in datasets.list_all(now) if each.id != id]
    names = [column.name for column in dataset.columns]
    sample = SAMPLES[dataset.sample].experiment if dataset.sample in SAMPLES else {}
    chosen = dict(enumerate(names)).get(-1 if target is None else target)
    if chosen is None and sample.get("target") in names:
        chosen = sample["target"]
    suggested = experiments.suggestions(workspace, past.dataset, chosen)
    if suggested.target == sample.get("target"):
        suggested = type(suggested).model_validate(suggested.model_dump() | sample)
    return render(
        request,
        "dataset.html",
        dataset=dataset,
        names=names,
        suggested=suggested,
        earlier=reuse.earlier_use(workspace, past, suggested.target),
        doubts=doubts,
        unused_name=name,
        ungrouped=UNGROUPED_CHOICES,
        users=users,
        other_datasets=others,
        fields=fields_of(ExperimentRequest),
        split_fields=fields_of(SplitSpec),
        reading_fields=fields_of(ReadOptions),
        kinds=labelled(get_args(Kind)),
        metrics={task: labelled(metrics_of(task)) for task in get_args(Task)},
        labels=LABELS,
        DEFAULT_FOLDS=DEFAULT_FOLDS,
    )
