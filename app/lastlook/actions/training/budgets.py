"""Every look at the validation rows is counted against a declared budget."""

from collections import Counter
from collections.abc import Mapping

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from lastlook.actions.lookups import IS_VISIBLE, find_experiment, fold_count
from lastlook.errors import LastlookError, OverBudgetError
from lastlook.families.registry import FAMILIES
from lastlook.schemas.requests import BudgetRaise
from lastlook.schemas.responses import BudgetEntry, BudgetView
from lastlook.store.models import Budget, Experiment, Run
from lastlook.store.workspace import Workspace

# Fits a fold. Equal for all families, so that none wins by being tried more often.
DEFAULT_BUDGET = 200


def _entries(session: Session, experiment: Experiment) -> list[Budget]:
    """Oldest first. A family with none stored, as one newer than the experiment, has the default budget."""
    stored = session.scalars(select(Budget).filter_by(experiment_id=experiment.id).order_by(Budget.id)).all()
    default = {
        "experiment_id": experiment.id,
        "fits": DEFAULT_BUDGET * fold_count(experiment),
        "reason": "Declared at creation",
        "created_at": experiment.created_at,
    }
    declared = {entry.model for entry in stored}
    return [*stored, *(Budget(model=model, **default) for model in FAMILIES if model not in declared)]


def declare(session: Session, experiment: Experiment) -> None:
    session.add_all(_entries(session, experiment))


def fits_spent(session: Session, experiment_id: int) -> Counter[str]:
    query = select(Run.model, func.sum(Run.fit_count)).where(Run.experiment_id == experiment_id, IS_VISIBLE)
    spent = Counter[str]()
    # In the index's order, which needs no sort.
    for model, fits in session.execute(query.group_by(Run.role, Run.model)):
        spent[model] += fits
    return spent


def _budgets(session: Session, experiment: Experiment) -> dict[str, BudgetView]:
    entries, spent = _entries(session, experiment), fits_spent(session, experiment.id)
    views = {}
    for model in FAMILIES:
        history = [BudgetEntry.model_validate(entry) for entry in entries if entry.model == model]
        views[model] = BudgetView(model=model, fits=history[-1].fits, spent=spent[model], history=history)
    return views


def check(session: Session, experiment: Experiment, wanted: Mapping[str, int]) -> None:
    needed, sentences = {}, []
    for model, budget in _budgets(session, experiment).items():
        if (total := budget.spent + wanted.get(model, 0)) > budget.fits:
            needed[model] = total
            sentences.append(
                f"The {FAMILIES[model].label.lower()} budget of {budget.fits:,} fits has "
                f"{budget.fits - budget.spent:,} left, and this needs {wanted[model]:,}. Launch fewer, or "
                f"raise the budget to at least {total:,}; the raise is recorded."
            )
    if needed:
        raise OverBudgetError(" ".join(sentences), needed)


def get(workspace: Workspace, experiment_id: int) -> list[BudgetView]:
    with workspace.read() as session:
        return list(_budgets(session, find_experiment(session, experiment_id)).values())


def raise_budget(workspace: Workspace, experiment_id: int, request: BudgetRaise) -> list[BudgetView]:
    with workspace.write() as session:
        experiment = find_experiment(session, experiment_id)
        if request.fits <= (present := _budgets(session, experiment)[request.model].fits):
            raise LastlookError(f"The budget is {present:,} fits already. Give a larger number.", "fits")
        declare(session, experiment)
        session.add(Budget(experiment_id=experiment_id, **request.model_dump()))
    return get(workspace, experiment_id)
