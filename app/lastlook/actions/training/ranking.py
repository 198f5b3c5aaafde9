"""An experiment's runs as a table: ranked by the selection metric, sorted, filtered and paged in SQL."""

from typing import Any

import numpy as np
import polars as pl
from sqlalchemy import ColumnElement, Select, func, or_, select
from sqlalchemy.orm import Session, selectinload

from lastlook.actions.lookups import IS_VISIBLE, find_experiment
from lastlook.protocol.formatting import show_value
from lastlook.protocol.metrics import METRICS
from lastlook.schemas.requests import RunQuery
from lastlook.schemas.responses import Attempt, RankedRun, RunPage
from lastlook.store.models import Experiment, Run
from lastlook.store.workspace import Workspace
from lastlook.tables.writing import to_csv

_ORDERS: dict[str, Any] = {
    "name": func.lower(Run.name),
    "model": Run.model,
    "status": Run.status,
    "seconds": Run.seconds,
    "created": Run.id,
}


def best_first(experiment: Experiment, reverse: bool = False) -> ColumnElement[float | None]:
    """Failed and unfinished runs have no score, and come last either way."""
    descending = METRICS[experiment.schema.metric].higher_is_better != reverse
    return (Run.score.desc() if descending else Run.score.asc()).nulls_last()


def visible_runs(experiment_id: int) -> Select[Run]:
    return select(Run).where(Run.experiment_id == experiment_id, IS_VISIBLE)


def page(workspace: Workspace, experiment_id: int, query: RunQuery) -> RunPage:
    with workspace.read() as session:
        experiment = find_experiment(session, experiment_id)
        matching = _matching(experiment, query)
        total = session.scalar(matching.with_only_columns(func.count()).order_by(None)) or 0
        items = _ranked(session, experiment, matching.offset(query.offset).limit(query.limit))
    return RunPage(items=items, total=total)


def _matching(experiment: Experiment, query: RunQuery) -> Select[Run]:
    equal = query.model_dump(include={"model", "status", "search_id"}, exclude_none=True)
    runs = visible_runs(experiment.id).filter_by(**equal)
    if not query.archived:
        runs = runs.filter_by(archived=False)
    if query.text:
        runs = runs.where(
            or_(*(text.icontains(query.text, autoescape=True) for text in (Run.name, Run.note)))
        )
    if query.sort == "score":
        return runs.order_by(best_first(experiment, query.reverse), Run.id)
    return runs.order_by(_ORDERS[query.sort].desc() if query.reverse else _ORDERS[query.sort], Run.id)


def _ranked(session: Session, experiment: Experiment, query: Select[Run]) -> list[RankedRun]:
    runs = session.scalars(query.options(selectinload(Run.fits))).all()
    ranks = _ranks(session, experiment, [run.score for run in runs if run.score is not None])
    views = [RankedRun.model_validate(run) for run in runs]
    for view in views:
        view.rank = ranks.get(view.id)
    return views


def _ranks(session: Session, experiment: Experiment, scores: list[float]) -> dict[int, int]:
    """Of the runs within the span of these scores. Those ahead of them need only be counted."""
    if not scores:
        return {}
    runs, low, high = visible_runs(experiment.id), min(scores), max(scores)
    is_ahead = Run.score > high if METRICS[experiment.schema.metric].higher_is_better else Run.score < low
    ahead = session.scalar(runs.where(is_ahead).with_only_columns(func.count())) or 0
    within = runs.where(Run.score.between(low, high)).order_by(best_first(experiment), Run.id)
    return {id: rank for rank, id in enumerate(session.scalars(within.with_only_columns(Run.id)), ahead + 1)}


def table_csv(workspace: Workspace, experiment_id: int, query: RunQuery) -> bytes:
    """All the runs that match, whatever the page."""
    with workspace.read() as session:
        experiment = find_experiment(session, experiment_id)
        runs = _ranked(session, experiment, _matching(experiment, query))
    plain = {"id", "rank", "name", "model", "status", "score", "spread", "seconds", "note", "after_test"}
    rows = [
        run.model_dump(include=plain)
        | {"seeds": " ".join(map(str, run.seeds))}
        | {f"validation_{name}": value for name, value in run.metrics.items()}
        | {name: show_value(value) for name, value in run.settings}
        for run in runs
    ]
    return to_csv(pl.DataFrame(rows, infer_schema_length=None))


def history(workspace: Workspace, experiment_id: int, most: int | None = None) -> list[Attempt]:
    """Everything that was tried, in order, archived or not. With `most`, the improvements and a sample."""
    runs = visible_runs(experiment_id).order_by(Run.id)
    described = (Run.name, Run.model, Run.status, Run.archived, Run.after_test)
    with workspace.read() as session:
        metric = METRICS[find_experiment(session, experiment_id).schema.metric]
        rows = session.connection().execute(runs.with_only_columns(Run.id, Run.score, Run.fit_count))
        ids, scores, fits = np.array(rows.cursor.fetchall(), float).T
        best = (np.fmax if metric.higher_is_better else np.fmin).accumulate(scores)
        places = np.arange(len(ids))
        if most and len(ids) > most:
            improved = places[(scores == best) & (np.r_[np.nan, best[:-1]] != best)][-most:]
            places = np.union1d(places[:: -(len(ids) // most)], [0, *improved])
            runs = runs.where(Run.id.in_(ids[places].astype(int).tolist()))
        found = session.execute(runs.with_only_columns(Run.id.label("run_id"), *described)).all()
    spent, score, so_far = (
        pl.Series(each).fill_nan(None).to_list() for each in (fits.cumsum(), scores, best)
    )
    # Runs are never removed, so any launched between the two queries come last.
    return [
        Attempt(**row._asdict(), score=score[place], fits_spent=spent[place], best_so_far=so_far[place])
        for row, place in zip(found, places.tolist(), strict=False)
    ]
