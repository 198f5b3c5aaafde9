"""Every look at the validation rows is counted against a declared budget."""

from collections import Counter
from collections.abc import Mapping

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from lastlook.actions.lookups import IS_VISIBLE, find_experiment, fold_count
from lastlook.errors import ConflictError, LastlookError
from lastlook.protocol.defaults import DEFAULT_BUDGET
from lastlook.protocol.settings import FAMILIES, FAMILY_NAMES
from lastlook.protocol.task import Family
from lastlook.schemas.requests import BudgetRaise
from lastlook.schemas.responses import BudgetEntry, BudgetView
from lastlook.store.models import Budget, Experiment, Run
from lastlook.store.workspace import Workspace


def declare(session: Session, experiment: Experiment) -> None:
    fits = DEFAULT_BUDGET * fold_count(experiment)
    session.add_all(
        Budget(experiment_id=experiment.id, model=model, fits=fits, reason="Declared at creation")
        for model in FAMILIES
    )


def fits_spent(session: Session, experiment_id: int) -> Counter[Family]:
    query = select(Run.model, func.sum(Run.fit_count)).where(Run.experiment_id == experiment_id, IS_VISIBLE)
    return Counter(dict(session.execute(query.group_by(Run.model)).all()))


def _budgets(session: Session, experiment_id: int) -> dict[Family, BudgetView]:
    entries = session.scalars(select(Budget).filter_by(experiment_id=experiment_id).order_by(Budget.id)).all()
    spent = fits_spent(session, experiment_id)
    views = {}
    for model in FAMILIES:
        history = [BudgetEntry.model_validate(entry) for entry in entries if entry.model == model]
        views[model] = BudgetView(model=model, fits=history[-1].fits, spent=spent[model], history=history)
    return views


def check(session: Session, experiment_id: int, wanted: Mapping[Family, int]) -> None:
    for model, budget in _budgets(session, experiment_id).items():
        if budget.spent + wanted.get(model, 0) > budget.fits:
            raise ConflictError(
                f"The {FAMILY_NAMES[model].lower()} budget of {budget.fits:,} fits has "
                f"{budget.fits - budget.spent:,} left, and this needs {wanted[model]:,}. Launch fewer, or "
                f"raise the budget to at least {budget.spent + wanted[model]:,}; the raise is recorded.",
                "budget",
            )


def get(workspace: Workspace, experiment_id: int) -> list[BudgetView]:
    with workspace.read() as session:
        find_experiment(session, experiment_id)
        return list(_budgets(session, experiment_id).values())


def raise_budget(workspace: Workspace, experiment_id: int, request: BudgetRaise) -> list[BudgetView]:
    with workspace.write() as session:
        find_experiment(session, experiment_id)
        if request.fits <= (present := _budgets(session, experiment_id)[request.model].fits):
            raise LastlookError(f"The budget is {present:,} fits already. Give a larger number.", "fits")
        session.add(Budget(experiment_id=experiment_id, **request.model_dump()))
    return get(workspace, experiment_id)
