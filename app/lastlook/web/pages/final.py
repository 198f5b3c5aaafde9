"""The test set: the plan while it is locked, and the result ever after."""

from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import ValidationError

from lastlook.actions.data import datasets, experiments
from lastlook.actions.final import cohorts, exports, plans, unlocking
from lastlook.actions.training import comparison, ranking, runs
from lastlook.errors import LastlookError, NotFoundError
from lastlook.protocol.outside import own_column
from lastlook.protocol.plan import Plan
from lastlook.schemas.problems import explain
from lastlook.schemas.requests import CohortRequest, Id, PlanRequest, RunQuery, UnlockRequest
from lastlook.schemas.responses import ExperimentView, RunView
from lastlook.schemas.results import FinalView
from lastlook.store.workspace import Workspace
from lastlook.web.dependencies import Space
from lastlook.web.fields import fields_of
from lastlook.web.rendering import render

OFFERED_RUNS = 200

router = APIRouter()


@router.get("/experiments/{id}/final")
def final_page(
    request: Request, workspace: Space, id: Id, run_id: Id | None = None, late: bool = False
) -> Response:
    """The other parameters are a plan's, so that the plan shown always follows the form."""
    with workspace.snapshot() as now:
        context: dict[str, Any] = {"experiment": experiments.get(now, id)}
        try:
            context |= _result(now, context["experiment"], unlocking.get(now, id)) | {"late": late}
        except NotFoundError:
            context |= _choices(now, id, run_id)
            given: dict[str, Any] = {
                name: value
                for name, value in request.query_params.items()
                if name in PlanRequest.model_fields
            }
            given |= {"run_id": context["chosen"].id, "subgroups": request.query_params.getlist("subgroups")}
            context |= _preview(now, id, given)
    return render(request, "result.html" if "final" in context else "unlock.html", **context)


@router.get("/cohorts/{id}")
def cohort_page(request: Request, workspace: Space, id: Id) -> Response:
    with workspace.snapshot() as now:
        cohort = cohorts.get(now, id)
        experiment = experiments.get(now, cohort.experiment_id)
        context: dict[str, Any] = _result(now, experiment, cohort) | {"cohort": cohort}
    return render(request, "result.html", **context)


def _result(workspace: Workspace, experiment: ExperimentView, final: FinalView) -> dict[str, Any]:
    own = (experiment.dataset_id, experiment.test_dataset_id)
    return {
        "experiment": experiment,
        "final": final,
        "entrants": [runs.get(workspace, entrant.run_id) for entrant in final.plan.entrants],
        "no_onnx": exports.onnx_obstacle(workspace, final.plan.chosen.run_id),
        "row_id": own_column("row_id", experiment.design),
        "cohort": None,
        "late": False,
        "cohorts": cohorts.list_all(workspace, experiment.id),
        "cohort_field": fields_of(CohortRequest)["dataset_id"],
        "other_datasets": [each for each in datasets.list_all(workspace) if each.id not in own],
        "unrepeated": _unrepeated(workspace, final.plan),
    }


def _unrepeated(workspace: Workspace, plan: Plan) -> list[RunView]:
    with workspace.read() as session:
        return [RunView.model_validate(run) for run in plans.unrepeated(session, plan)]


def _choices(workspace: Workspace, experiment_id: int, run_id: int | None) -> dict[str, Any]:
    standing = comparison.standing(workspace, experiment_id)
    chosen = standing.suggested if run_id is None else runs.get(workspace, run_id)
    best = ranking.page(workspace, experiment_id, RunQuery(limit=OFFERED_RUNS)).items
    scored = (run for run in best if run.score is not None)
    return {
        "standing": standing,
        "chosen": chosen,
        "offered": {run.id: run for run in (*scored, chosen, standing.baseline)}.values(),
        "withdrawal": unlocking.withdrawal(workspace, experiment_id),
        "fields": fields_of(UnlockRequest),
        "columns": plans.subgroup_columns(workspace, experiment_id),
    }


def _preview(workspace: Workspace, experiment_id: int, given: dict[str, Any]) -> dict[str, Any]:
    preview, problem = None, None
    try:
        preview = plans.preview(workspace, experiment_id, PlanRequest.model_validate(given))
    except ValidationError as error:
        titles = {name: field.title for name, field in fields_of(PlanRequest).items()}
        problem = explain(error.errors(), titles).detail
    except LastlookError as error:
        problem = str(error)
    unrepeated = _unrepeated(workspace, preview.plan) if preview else []
    return {"given": given, "preview": preview, "problem": problem, "unrepeated": unrepeated}
