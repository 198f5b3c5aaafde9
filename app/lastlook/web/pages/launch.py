"""The form for a run, which becomes a search when a setting is given several values."""

from dataclasses import replace

from fastapi import APIRouter, Request, Response

from lastlook.actions.data import experiments
from lastlook.actions.training import budgets, runs
from lastlook.errors import LastlookError
from lastlook.families.registry import DEFAULT_FAMILY, FAMILIES, TrainedName
from lastlook.protocol.settings import Settings, suits
from lastlook.protocol.task import Task
from lastlook.schemas.requests import Id, SearchRequest
from lastlook.schemas.responses import RunForm
from lastlook.web.dependencies import Space
from lastlook.web.fields import FormField, fields_of
from lastlook.web.rendering import render

router = APIRouter()


@router.get("/experiments/{id}/launch")
def launch_page(
    request: Request,
    workspace: Space,
    id: Id,
    model: TrainedName = DEFAULT_FAMILY.name,
    clone: Id | None = None,
) -> Response:
    with workspace.snapshot() as now:
        experiment = experiments.get(now, id)
        original = None if clone is None else runs.get(now, clone)
        if original and not FAMILIES[original.model].trained:
            raise LastlookError(f"“{original.name}” was not launched from settings, so it cannot be cloned.")
        start = RunForm.model_validate(original) if original else runs.forms(now, id)[model]
        model = start.settings.model
        budget = next(budget for budget in budgets.get(now, id) if budget.model == model)
    return render(
        request,
        "launch.html",
        experiment=experiment,
        family=FAMILIES[model],
        original=original,
        start=start,
        settings=settings_fields(model, experiment.task),
        fields=fields_of(SearchRequest),
        budget=budget,
    )


def settings_fields(model: str, task: Task) -> list[FormField]:
    """A family's settings that suit the task, its own before those that it inherits."""
    settings: type[Settings] = FAMILIES[model].settings
    fields = [
        replace(field, choices=[choice for choice in field.choices if suits(choice[0], task)])
        for field in (fields_of(settings)[name] for name in settings.names_for(task))
    ]
    return sorted(fields, key=lambda field: field.name not in settings.__annotations__)
