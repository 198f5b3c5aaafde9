"""Short jobs that a request waits for. Question and answer are tables in the request's scratch folder."""

import time
from contextlib import suppress
from pathlib import Path

import polars as pl
from sqlalchemy import delete

from lastlook import meter
from lastlook.errors import ConflictError, LastlookError
from lastlook.store.models import Job, JobKind
from lastlook.store.predictors import Shares
from lastlook.store.queue import Lease, enqueue
from lastlook.store.workspace import Workspace

POLL_SECONDS = 0.01
SHARE = "share"
# Long enough for a worker that has just been started to become ready.
WORKERLESS_SECONDS = 20


def ask(
    workspace: Workspace,
    kind: JobKind,
    experiment_id: int,
    shares: Shares,
    question: pl.DataFrame | None = None,
    **details: object,
) -> pl.DataFrame:
    with workspace.files.scratch() as folder:
        if question is not None:
            _write(question, folder / "question")
        payload = {"shares": list(shares.items()), "folder": folder.name, **details}
        job = Job(kind=kind, experiment_id=experiment_id, payload=payload, urgent=True)
        with workspace.write() as session:
            enqueue(session, [job])
        try:
            _wait(workspace, job.id, folder / SHARE)
        except BaseException:
            with workspace.write() as session:
                session.execute(delete(Job).where(Job.id == job.id))
            raise
        if not (folder / "answer").exists():
            raise ConflictError("The experiment was deleted while this request waited.")
        table = _read(folder / "answer")
    if table.columns == ["refusal"]:
        raise LastlookError(table.item(), "file")
    return table


def _write(table: pl.DataFrame, path: Path) -> None:
    # Through Python's file object, so that a full disk is an OSError like any other.
    with path.open("wb") as file:
        table.write_ipc(file)


def _read(path: Path) -> pl.DataFrame:
    with path.open("rb") as file:
        return pl.read_ipc(file)


def _wait(workspace: Workspace, job_id: int, share: Path) -> None:
    worker_seen = time.monotonic()
    while True:
        with workspace.read() as session:
            job = session.get(Job, job_id)
        if job is None:
            return
        if job.error:
            raise ConflictError(job.error)
        if workspace.heartbeats.alive():
            worker_seen = time.monotonic()
        elif time.monotonic() - worker_seen > WORKERLESS_SECONDS:
            raise ConflictError("No worker is running. Start one with `lastlook worker` and try again.")
        with suppress(OSError, ValueError):
            meter.reach(float(share.read_text()))
        time.sleep(POLL_SECONDS)


def _folder(lease: Lease) -> Path:
    return lease.workspace.files.scratch_folder / lease.job.payload["folder"]


def tell_share(lease: Lease, share: float) -> None:
    with suppress(OSError):
        (_folder(lease) / SHARE).write_text(f"{share:.3f}")


def shares(lease: Lease) -> Shares:
    return dict(lease.job.payload["shares"])


def question(lease: Lease) -> pl.DataFrame:
    return _read(_folder(lease) / "question")


def refuse(lease: Lease, reason: str) -> None:
    """The question is at fault, not the job."""
    answer(lease, pl.DataFrame({"refusal": [reason]}))


def answer(lease: Lease, table: pl.DataFrame) -> None:
    draft = _folder(lease) / f"answer-{lease.job.attempt}"
    _write(table, draft)
    with lease.write() as (session, job):
        draft.rename(draft.with_name("answer"))
        session.delete(job)
