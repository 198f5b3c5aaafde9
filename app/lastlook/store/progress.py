"""What fits have come to: their checkpoints, curves and models, and the runs' summaries of them."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from statistics import fmean, stdev
from typing import Any

import numpy as np
from sqlalchemy import Row, delete, insert, select, update
from sqlalchemy.orm import Session

from lastlook.protocol.task import ACTIVE, Array, Status
from lastlook.store.models import Artifact, ArtifactKind, Fit, Job, Run, Segment

SERIES = ("train_loss", "val_loss", "batch_loss", "monitored")
NO_EPOCHS = np.empty((0, len(SERIES)))


@dataclass
class FitUpdate:
    """What a slice did for one fit. Its artifacts replace all that the fit had."""

    columns: dict[str, Any]
    curve: Array
    artifacts: dict[ArtifactKind, bytes] = field(default_factory=dict)


def record(session: Session, updates: Sequence[FitUpdate]) -> None:
    segments = [
        {
            "fit_id": each.columns["id"],
            "first_epoch": each.columns["epochs_run"] - len(each.curve) + 1,
            "values": each.curve.astype("<f8").tobytes(),
        }
        for each in updates
        if len(each.curve)
    ]
    artifacts = [
        {"fit_id": each.columns["id"], "kind": kind, "content": content}
        for each in updates
        for kind, content in each.artifacts.items()
    ]
    session.execute(delete(Artifact).where(Artifact.fit_id.in_([each.columns["id"] for each in updates])))
    columns = [each.columns for each in updates]
    for statement, rows in (
        (update(Fit), columns),
        (insert(Segment), segments),
        (insert(Artifact), artifacts),
    ):
        if rows:
            session.execute(statement, rows)


def read_artifacts(session: Session, fit_ids: Collection[int], kind: ArtifactKind) -> dict[int, bytes]:
    query = select(Artifact.fit_id, Artifact.content).where(
        Artifact.fit_id.in_(fit_ids), Artifact.kind == kind
    )
    return dict(session.execute(query).all())


@dataclass
class LossCurve:
    """A stretch of one fit's epochs; `values` has a column for each of SERIES."""

    fit_id: int
    run_id: int
    seed: int
    fold: int
    best_epoch: int | None
    first_epoch: int
    values: Array


def read_curves(session: Session, run_ids: Collection[int], after: int = 0) -> tuple[list[LossCurve], int]:
    """Each fit's epochs past a cursor, and the new cursor. One statement, so one consistent moment."""
    query = (
        select(Fit.id, Fit.run_id, Fit.seed, Fit.fold, Fit.best_epoch, Segment.first_epoch)
        .add_columns(Segment.id.label("cursor"), Segment.values.label("content"))
        .outerjoin(Segment, (Segment.fit_id == Fit.id) & (Segment.id > after))
        .where(Fit.run_id.in_(run_ids))
        .order_by(Fit.id, Segment.id)
    )
    by_fit = defaultdict(list)
    for row in session.connection().execute(query).all():
        by_fit[row[0]].append(row)
    curves = []
    for rows in by_fit.values():
        fit_id, run_id, seed, fold, best_epoch, first_epoch, *_ = rows[0]
        values = np.frombuffer(b"".join(row[-1] or b"" for row in rows), "<f8").reshape(-1, len(SERIES))
        curves.append(LossCurve(fit_id, run_id, seed, fold, best_epoch, first_epoch or 1, values))
    return curves, max((rows[-1].cursor or after for rows in by_fit.values()), default=after)


def mark_running(session: Session, job: Job) -> None:
    its_runs = select(Fit.run_id).where(Fit.job_id == job.id, Fit.ending.is_(None))
    session.execute(update(Run).where(Run.id.in_(its_runs), Run.status == "queued").values(status="running"))


def fail_fits(session: Session, job: Job, reason: str) -> None:
    # In two statements, since RETURNING needs SQLite 3.35.
    unfinished = (Fit.job_id == job.id) & Fit.ending.is_(None)
    run_ids = set(session.scalars(select(Fit.run_id).where(unfinished)))
    session.execute(update(Fit).where(unfinished).values(ending="failed", error=reason))
    summarise(session, run_ids)


def summarise(session: Session, run_ids: Collection[int], **columns: Any) -> None:
    """Bring runs up to date with their fits."""
    query = select(Fit.run_id, Fit.seed, Fit.ending, Fit.error, Fit.score, Fit.seconds)
    by_run = defaultdict(list)
    for fit in session.execute(query.where(Fit.run_id.in_(run_ids))):
        by_run[fit.run_id].append(fit)
    if by_run:
        session.execute(update(Run), [{"id": id, **_summary(fits), **columns} for id, fits in by_run.items()])


def _summary(fits: list[Row[*tuple[Any, ...]]]) -> dict[str, Any]:
    summary: dict[str, Any] = {"seconds": sum(fit.seconds for fit in fits)}
    endings = {fit.ending for fit in fits}
    if None in endings:
        return summary
    summary["stop_requested"] = False
    if "failed" in endings:
        return summary | {"status": "failed", "error": next(fit.error for fit in fits if fit.error)}
    summary["status"] = "stopped" if "stopped" in endings else "finished"
    # A mean over the seeds that happened to finish would not be the declared run's score.
    if all(fit.score is not None for fit in fits):
        by_seed = [
            fmean(fit.score for fit in fits if fit.seed == seed) for seed in {fit.seed for fit in fits}
        ]
        summary |= {"score": fmean(by_seed), "spread": stdev(by_seed) if len(by_seed) > 1 else None}
    return summary


def overall_status(statuses: Collection[Status]) -> Status:
    """Of runs launched together. They have failed only if every one has."""
    if len(distinct := set(statuses)) == 1:
        return distinct.pop()
    return "running" if distinct & set(ACTIVE) else "stopped" if "stopped" in distinct else "finished"
