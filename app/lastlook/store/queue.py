"""The job queue. A claim writes a worker's name and an attempt number; every later write names that attempt.

Launches share the workers evenly. A job's `served` grows by its seconds of work times its launch's number of
jobs, the least served job goes first, and a new launch starts a little ahead of all that are under way.
"""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Integer, and_, column, exists, func, literal_column, or_, select, update
from sqlalchemy.orm import Session, aliased

from lastlook.protocol.task import ACTIVE
from lastlook.store import progress
from lastlook.store.models import Final, Job, Run
from lastlook.store.workspace import Workspace

HEAD_START = 2.0
TURN = 0.25
MAX_CRASHES = 4

_sibling = aliased(Job)
_awaited = select(column("value", Integer)).select_from(
    func.json_each(literal_column("jobs.payload"), "$.after")
)
# A final evaluation waits for the refits launched with it, and a blend for its members.
_READY = and_(
    Job.error.is_(None),
    or_(Job.kind != "final", ~exists().where(_sibling.launch == Job.launch, _sibling.kind == "train")),
    or_(Job.kind != "blend", ~exists().where(Run.id.in_(_awaited), Run.status.in_(ACTIVE))),
)
_IN_TURN = select(Job).where(_READY).order_by(Job.urgent.desc(), Job.served, Job.id).limit(1)


class LeaseLostError(Exception):
    """The job was deleted, or given to another worker."""


def enqueue(session: Session, jobs: Sequence[Job]) -> None:
    """Queue jobs as one launch."""
    least_served = session.scalar(select(func.min(Job.served)).where(Job.kind == "train")) or 0.0
    # Head starts must not add up, or the first of many launches would wait for all the others.
    furthest_back = least_served + HEAD_START * Job.stride
    session.execute(update(Job).where(Job.served > furthest_back).values(served=furthest_back))
    launch = secrets.token_hex(8)
    for place, job in enumerate(jobs):
        job.launch, job.stride = launch, len(jobs)
        job.served = least_served - HEAD_START + place * TURN
    session.add_all(jobs)
    session.flush()


@dataclass(frozen=True)
class Lease:
    workspace: Workspace
    job: Job

    @contextmanager
    def write(self) -> Iterator[tuple[Session, Job]]:
        """A transaction that begins only if this attempt still holds the job."""
        with self.workspace.write() as session:
            yield session, self._held(session)

    def check(self) -> None:
        with self.workspace.read() as session:
            self._held(session)

    def _held(self, session: Session) -> Job:
        job = session.get(Job, self.job.id)
        if job is None or job.attempt != self.job.attempt or job.worker is None:
            raise LeaseLostError
        return job

    def is_due_to_yield(self, session: Session, job: Job, *, to_own_launch: bool, only_urgent: bool) -> bool:
        waiting = _IN_TURN.where(Job.id != job.id, _is_free(self.workspace, job.worker))
        waiting = waiting.where(
            Job.urgent if only_urgent else or_(Job.urgent, Job.served < job.served - TURN)
        )
        return (
            session.scalar(waiting if to_own_launch else waiting.where(Job.launch != job.launch)) is not None
        )

    def fail(self, reason: str) -> None:
        with self.write() as (session, job):
            _fail(session, job, reason)


def charge(job: Job, seconds: float) -> None:
    """Record a slice of progress. Only crashes with no progress between them count against a job."""
    job.served += seconds * job.stride
    job.crashes, job.urgent = 0, False


def _is_free(workspace: Workspace, for_worker: str | None) -> ColumnElement[bool]:
    # A job under the worker's own name is one that it could not hand back, on a full disk.
    others = [name for name in workspace.heartbeats.alive() if name != for_worker]
    return or_(Job.worker.is_(None), Job.worker.not_in(others))


def hand_back(workspace: Workspace, worker: str) -> None:
    """Free the job of a worker that was told to leave, so that it is not counted as a crash."""
    with workspace.write() as session:
        session.execute(update(Job).where(Job.worker == worker).values(worker=None))


def claim(workspace: Workspace, worker: str) -> Lease | None:
    def next_job(session: Session) -> Job | None:
        return session.scalar(_IN_TURN.where(_is_free(workspace, worker)))

    # An idle worker asks many times a second, so it looks before it takes the write lock.
    with workspace.read() as session:
        if next_job(session) is None:
            return None
    with workspace.write() as session:
        if (job := next_job(session)) is None:
            return None
        job.crashes += job.worker not in (None, worker)
        if job.crashes >= MAX_CRASHES:
            _fail(
                session,
                job,
                f"The worker died {MAX_CRASHES} times in a row on this job, perhaps for lack of memory. "
                "Try a smaller model or fewer features.",
            )
            return None
        job.worker = worker
        job.attempt += 1
        progress.mark_running(session, job)
    return Lease(workspace, job)


def _fail(session: Session, job: Job, reason: str) -> None:
    if job.kind in ("train", "blend"):
        progress.fail_fits(session, job, reason)
        session.delete(job)
    elif job.kind == "final":
        final = session.get_one(Final, job.payload["final_id"])
        final.error = reason
        if final.stage == "preparing":
            final.stage = "withdrawn"
        session.delete(job)
    else:
        # The request that waits for this job reads the reason and removes the row.
        job.error, job.worker = reason, None
