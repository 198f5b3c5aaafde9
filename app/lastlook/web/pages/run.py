"""A run: its curves first, then what it came to."""

from fastapi import APIRouter, Request, Response

from lastlook.actions.data import experiments
from lastlook.actions.final import exports
from lastlook.actions.lookups import column_kinds
from lastlook.actions.training import comparison, mistakes, runs, validation
from lastlook.protocol.task import ACTIVE
from lastlook.schemas.requests import Id, Seed, Threshold
from lastlook.web.dependencies import Space
from lastlook.web.pages.launch import settings_fields
from lastlook.web.rendering import render

router = APIRouter()


@router.get("/runs/{id}")
def run_page(
    request: Request, workspace: Space, id: Id, seed: Seed | None = None, threshold: Threshold | None = None
) -> Response:
    with workspace.snapshot() as now:
        experiment = experiments.get(now, runs.get(now, id).experiment_id)
        compared = comparison.compare(now, experiment.id, [id])
        [run] = compared.runs
        checked = None if run.score is None else validation.diagnostics(now, id, seed, threshold)
        members = {each.id: each for each in runs.get_many(now, [member.run_id for member in run.members])}
        advised, no_onnx = comparison.standing(now, experiment.id).suggested, exports.onnx_obstacle(now, id)
        can_resume = runs.can_resume(now, id)
    return render(
        request,
        "run.html",
        experiment=experiment,
        run=run,
        active=run.status in ACTIVE,
        can_resume=can_resume,
        baseline=compared.baseline,
        versus=next(iter(compared.versus), None),
        checked=checked,
        members=members,
        advised=advised,
        no_onnx=no_onnx,
        settings=settings_fields(run.model, experiment.task),
    )


@router.get("/runs/{id}/mistakes")
def mistakes_page(request: Request, workspace: Space, id: Id, column: str | None = None) -> Response:
    with workspace.snapshot() as now:
        run, validated = runs.get(now, id), mistakes.validated(now, id)
        experiment = experiments.get(now, run.experiment_id)
        baseline = runs.get(now, experiment.baseline_id)
    column = experiment.features[0] if column is None else column
    return render(
        request,
        "mistakes.html",
        experiment=experiment,
        run=run,
        rival=baseline.name if validated.predictions[1:] else None,
        worst=mistakes.worst_rows(workspace, validated),
        columns=column_kinds(validated.experiment.dataset),
        column=column,
        groups=mistakes.by_column(workspace, validated, column),
    )
