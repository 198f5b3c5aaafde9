"""An experiment: findings, standing, ranked runs, searches and budgets."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from lastlook.actions.data import datasets, experiments
from lastlook.actions.training import budgets, comparison, ranking, runs, searches
from lastlook.schemas.requests import BudgetRaise, Id, RunQuery
from lastlook.schemas.responses import ExperimentView
from lastlook.store.workspace import Workspace
from lastlook.web.dependencies import Space
from lastlook.web.pages.fields import LABELS, fields_of
from lastlook.web.pages.run_table import run_table
from lastlook.web.rendering import render

router = APIRouter()


@router.get("/experiments/{id}")
def experiment_page(
    request: Request, workspace: Space, id: Id, query: Annotated[RunQuery, Query()]
) -> Response:
    experiment = experiments.get(workspace, id)
    network = runs.forms(workspace, id)["mlp"]
    return render(
        request,
        "experiment.html",
        experiment=experiment,
        standing=comparison.standing(workspace, id),
        table=run_table(workspace, id, query),
        history=ranking.history(workspace, id),
        searches=searches.list_all(workspace, id),
        budgets=budgets.get(workspace, id),
        default_run=network.settings.model_dump() | {"seeds": network.seeds},
        recommended=searches.preview(workspace, id, None),
        without_leaks=_without_leaks(workspace, experiment),
        budget_fields=fields_of(BudgetRaise),
        labels=LABELS,
    )


def _without_leaks(workspace: Workspace, experiment: ExperimentView) -> dict[str, Any] | None:
    """The request for the same experiment, less the columns that give its target away."""
    leaking = {name for finding in experiment.findings if finding.kind == "leak" for name in finding.columns}
    if not leaking:
        return None
    kept = [name for name in experiment.features if name not in leaking]
    needed = {*kept, experiment.target}
    columns = datasets.get(workspace, experiment.dataset_id).columns
    same = {
        "dataset_id",
        "target",
        "task",
        "positive_class",
        "metric",
        "split",
        "folds",
        "repeats",
        "molecules",
    }
    return experiment.model_dump(include=same) | {
        "name": f"{experiment.name[:180]} without leaks",
        "include": kept,
        "exclude": [column.name for column in columns if column.name not in needed],
    }
