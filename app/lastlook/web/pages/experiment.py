"""An experiment: findings, standing, ranked runs, searches and budgets."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from lastlook.actions.data import experiments, profiles
from lastlook.actions.training import budgets, comparison, ranking, runs, searches
from lastlook.families.registry import DEFAULT_FAMILY
from lastlook.schemas.requests import BudgetRaise, Id
from lastlook.schemas.responses import ExperimentView
from lastlook.store.workspace import Workspace
from lastlook.web.dependencies import Space
from lastlook.web.fields import LABELS, fields_of
from lastlook.web.pages.run_table import TableQuery, run_table
from lastlook.web.rendering import render

DRAWN_RUNS = 2_000

router = APIRouter()


@router.get("/experiments/{id}")
def experiment_page(
    request: Request, workspace: Space, id: Id, query: Annotated[TableQuery, Query()]
) -> Response:
    with workspace.snapshot() as now:
        experiment, default = experiments.get(now, id), runs.forms(now, id)[DEFAULT_FAMILY.name]
        context: dict[str, Any] = {
            "experiment": experiment,
            "standing": comparison.standing(now, id),
            "table": run_table(now, id, query),
            "history": ranking.history(now, id, most=DRAWN_RUNS),
            "searches": searches.list_all(now, id),
            "budgets": budgets.get(now, id),
            "default_run": default.settings.model_dump() | {"seeds": default.seeds},
            "recommended": searches.preview(now, id, None),
            "without_leaks": _again(now, experiment, "leak", "without leaks"),
            "on_log_scale": _again(
                now, experiment, "skewed_target", "on a log scale", target_scale="log", metric=None
            ),
        }
        stored = profiles.find(now, id)
    context["profile"] = profiles.of(workspace.files, stored)
    return render(request, "experiment.html", budget_fields=fields_of(BudgetRaise), labels=LABELS, **context)


def _again(
    workspace: Workspace, experiment: ExperimentView, kind: str, suffix: str, **changes: Any
) -> dict[str, Any] | None:
    """The request that answers a kind of finding: the same experiment, less the columns that it names."""
    named = {name for finding in experiment.findings if finding.kind == kind for name in finding.columns}
    if not named:
        return None
    name = experiments.unused_name(workspace, f"{experiment.name[:170]} {suffix}")
    request = experiments.as_request(workspace, experiment.id, without=named)
    return (
        request
        | changes
        | {"name": name, "dataset_id": experiment.dataset_id, "test_dataset_id": experiment.test_dataset_id}
    )
