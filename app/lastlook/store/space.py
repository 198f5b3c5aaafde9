"""Which files a workspace needs, and giving the rest of its space back."""

import random
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing, suppress

from sqlalchemy import select
from sqlalchemy.orm import Session

from lastlook.errors import UnavailableError
from lastlook.store.models import KEEPS_SKETCH, Dataset, Experiment, Run
from lastlook.store.workspace import BUSY_SECONDS, Workspace, configure

RESERVE_BYTES = 2 * 2**20
# Each step is a commit of its own, so that workers never wait long, and its journal fits in the reserve.
STEP_PAGES = 256
INCREMENTAL = 2


def stored_files(session: Session, *, deleted: bool = False) -> set[str]:
    """The files that the workspace needs, or those that deleted datasets and experiments gave up."""
    dataset_is, experiment_is = (kind.deleted_at.is_not(None) == deleted for kind in (Dataset, Experiment))
    queries = [
        select(Dataset.original_file, Dataset.table_file).where(dataset_is),
        select(Experiment.split_file, Experiment.folds_file, Experiment.test_table_file).where(experiment_is),
        select(Run.folds_file).join(Run.experiment).where(experiment_is).distinct(),
        select(Dataset.sketch_file).where(~KEEPS_SKETCH if deleted else KEEPS_SKETCH),
    ]
    names = {name for query in queries for row in session.execute(query) for name in row if name}
    ledger = select(Experiment.ledger_file).union(select(Dataset.fingerprints_file))
    return names if deleted else names | set(session.scalars(ledger))


def remove_unused_files(workspace: Workspace, older_than: float) -> None:
    """Rows go before files. One that no row names may belong to a request under way, until it is old."""
    with workspace.read() as session:
        unused, needed = stored_files(session, deleted=True), stored_files(session)
    # Beside an empty database, files are a sign that the real one was moved away.
    for path in workspace.files.folder.iterdir() if needed else ():
        with suppress(FileNotFoundError):
            if (
                path.name not in needed
                and path.is_file()
                and time.time() - path.stat().st_mtime >= older_than
            ):
                unused.add(path.name)
    for name in unused:
        workspace.files.remove(name)


def keep_reserve(workspace: Workspace) -> None:
    """A deletion needs a little space for its journal, most of all when the disk is full."""
    with suppress(OSError):
        if not workspace.reserve.exists() or workspace.reserve.stat().st_size < RESERVE_BYTES:
            workspace.reserve.touch(mode=0o600)
            workspace.reserve.write_bytes(random.randbytes(RESERVE_BYTES))  # Zeros might be compressed.


def delete_and_free(workspace: Workspace, delete: Callable[[Session], None]) -> None:
    try:
        try:
            with workspace.write() as session:
                delete(session)
        except UnavailableError:
            workspace.reserve.unlink(missing_ok=True)
            with workspace.write() as session:
                delete(session)
        remove_unused_files(workspace, older_than=86_400)
        shrink_database(workspace)
    finally:
        keep_reserve(workspace)


def shrink_database(workspace: Workspace) -> None:
    """Without room or time for that, the free pages wait to be used again."""
    connection = sqlite3.connect(workspace.database, timeout=BUSY_SECONDS, isolation_level=None)
    with closing(connection), suppress(sqlite3.OperationalError):
        configure(connection)
        if connection.execute("PRAGMA auto_vacuum").fetchone() != (INCREMENTAL,):
            # A new database, or once for one of format 0001.
            connection.executescript(f"PRAGMA auto_vacuum={INCREMENTAL}; VACUUM")
        (free,) = connection.execute("PRAGMA freelist_count").fetchone()
        for _ in range(0, free, STEP_PAGES):
            connection.executescript(f"PRAGMA incremental_vacuum({STEP_PAGES})")
