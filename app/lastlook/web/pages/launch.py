"""The form for a run, which becomes a search when a setting is given several values."""

from dataclasses import replace

from fastapi import APIRouter, Request, Response

from lastlook.actions.data import experiments
from lastlook.actions.training import budgets, runs
from lastlook.protocol.metrics import METRICS
from lastlook.protocol.settings import FAMILIES
from lastlook.protocol.task import Family, Task
from lastlook.schemas.requests import Id, SearchRequest
from lastlook.schemas.responses import RunForm
from lastlook.web.dependencies import Space
from lastlook.web.pages.fields import FormField, fields_of
from lastlook.web.rendering import render

# Settings that would do nothing, and that a launch refuses.
IDLE: dict[Task, tuple[str, ...]] = {"classification": ("alpha",), "regression": ("C", "class_weights")}

router = APIRouter()


@router.get("/experiments/{id}/launch")
def launch_page(
    request: Request, workspace: Space, id: Id, model: Family = "mlp", clone: Id | None = None
) -> Response:
    experiment = experiments.get(workspace, id)
    original = None if clone is None else runs.get(workspace, clone)
    start = RunForm.model_validate(original) if original else runs.forms(workspace, id)[model]
    model = start.settings.model
    return render(
        request,
        "launch.html",
        experiment=experiment,
        model=model,
        about=FAMILIES[model].__doc__,
        original=original,
        start=start,
        settings=settings_fields(model, experiment.task),
        fields=fields_of(SearchRequest),
        budget=next(budget for budget in budgets.get(workspace, id) if budget.model == model),
    )


def settings_fields(model: Family, task: Task) -> list[FormField]:
    """A family's settings that suit the task, its own before those that it inherits."""
    foreign = [name for name, metric in METRICS.items() if metric.task != task]
    fields = [
        replace(field, choices=[choice for choice in field.choices if choice[0] not in foreign])
        for field in fields_of(FAMILIES[model]).values()
        if field.name not in ("model", *IDLE[task])
    ]
    return sorted(fields, key=lambda field: field.name not in FAMILIES[model].__annotations__)
