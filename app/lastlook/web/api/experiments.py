"""Experiments: their split, budgets, history and comparisons."""

from fastapi import APIRouter

from lastlook.actions.data import deletion, experiments, locks, profiles
from lastlook.actions.training import budgets, comparison, ranking, runs
from lastlook.families.registry import FamilyName
from lastlook.schemas.insight import Profile
from lastlook.schemas.requests import BudgetRaise, ExperimentRequest, Id, VariantRequest
from lastlook.schemas.responses import (
    Attempt,
    BudgetView,
    Comparison,
    ExperimentSummary,
    ExperimentView,
    RunForm,
    SplitView,
    Standing,
)
from lastlook.web.dependencies import RunIds, Space

router = APIRouter(prefix="/experiments", tags=["experiments"])


@router.post("", status_code=201)
def create_experiment(workspace: Space, request: ExperimentRequest) -> ExperimentView:
    """Fix target, features and split, lock the test rows, and fit the baseline."""
    return experiments.create(workspace, request)


@router.get("")
def list_experiments(workspace: Space) -> list[ExperimentSummary]:
    """All experiments, newest first."""
    return locks.list_experiments(workspace)


@router.get("/{id}")
def get_experiment(workspace: Space, id: Id) -> ExperimentView:
    """An experiment, its findings and the state of its lock."""
    return experiments.get(workspace, id)


@router.delete("/{id}", status_code=204)
def delete_experiment(workspace: Space, id: Id) -> None:
    """Delete its models and curves. The ledger and any final result stay."""
    deletion.delete_experiment(workspace, id)


@router.get("/{id}/split")
def get_split(workspace: Space, id: Id) -> SplitView:
    """The row numbers of each set and fold."""
    return experiments.split(workspace, id)


@router.get("/{id}/defaults")
def get_defaults(workspace: Space, id: Id) -> dict[FamilyName, RunForm]:
    """The settings that each family's form starts with."""
    return runs.forms(workspace, id)


@router.get("/{id}/standing")
def get_standing(workspace: Space, id: Id) -> Standing:
    """The best run against the baseline."""
    return comparison.standing(workspace, id)


@router.get("/{id}/comparison")
def compare_runs(workspace: Space, id: Id, runs: RunIds, baseline_id: Id | None = None) -> Comparison:
    """The settings on which runs differ, and each run's paired difference from the baseline."""
    return comparison.compare(workspace, id, runs, baseline_id)


@router.get("/{id}/history")
def get_history(workspace: Space, id: Id) -> list[Attempt]:
    """Everything tried, with the best score so far against the fits spent."""
    return ranking.history(workspace, id)


@router.get("/{id}/budgets")
def get_budgets(workspace: Space, id: Id) -> list[BudgetView]:
    """Each family's budget, what it has spent, and its raises."""
    return budgets.get(workspace, id)


@router.post("/{id}/budgets")
def raise_budget(workspace: Space, id: Id, request: BudgetRaise) -> list[BudgetView]:
    """Raise a family's budget, on the record."""
    return budgets.raise_budget(workspace, id, request)


@router.get("/{id}/profile")
def get_profile(workspace: Space, id: Id) -> Profile:
    """Histograms of the training rows, and the columns that best predict the target alone."""
    return profiles.of(workspace.files, profiles.find(workspace, id))


@router.post("/{id}/variants", status_code=201)
def create_variant(workspace: Space, id: Id, request: VariantRequest) -> ExperimentView:
    """A new experiment like this one, on the same split, without some features."""
    return experiments.create_variant(workspace, id, request)
