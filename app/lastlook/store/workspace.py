"""One folder: the database, the stored files and the workers' heartbeats."""

import errno
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from pathlib import Path
from threading import Lock
from typing import Any, Self

from sqlalchemy import URL, Connection, create_engine, event
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session

from lastlook.errors import DamagedError, LastlookError, UnavailableError
from lastlook.store.files import Files
from lastlook.store.heartbeats import Heartbeats

DATABASE = "lastlook.db"
BUSY_SECONDS = 60
UNWRITABLE_FILE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)
UNWRITABLE_DATABASE = (
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_READONLY,
    sqlite3.SQLITE_CANTOPEN,
)


class Workspace:
    def __init__(self, home: Path) -> None:
        self.home = home.resolve()
        self.database = self.home / DATABASE
        self.address_file = self.home / "address"
        self.token_file = self.home / "token"
        self.reserve = self.home / "reserve"
        self.files = Files(self.home)
        self.heartbeats = Heartbeats(self.home / "workers")
        # Named by the id of the run that they train.
        self.scripts = Heartbeats(self.home / "scripts")
        self._reader = create_engine(
            URL.create("sqlite", database=str(self.database)),
            connect_args={"timeout": BUSY_SECONDS, "isolation_level": None},
            max_overflow=-1,
            hide_parameters=True,
        )
        # A transaction that reads first and then writes would fail at once, whatever the busy timeout.
        self.writer = self._reader.execution_options(begin="BEGIN IMMEDIATE")
        self._snapshot: Session | None = None
        self._snapshot_turn = Lock()
        event.listen(self._reader, "connect", configure)
        event.listen(self._reader, "begin", _begin)

    def make_folders(self) -> None:
        """Private to their owner. SQLite gives its journal the mode of the database."""
        for folder in (
            self.home,
            self.files.folder,
            self.files.scratch_folder,
            self.heartbeats.folder,
            self.scripts.folder,
        ):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not self.database.exists():
            self.database.touch(mode=0o600)

    @contextmanager
    def read(self) -> Iterator[Session]:
        """Each statement sees the newest commit. No lock is held between them, so no writer waits."""
        if self._snapshot:
            yield self._snapshot
            return
        with plain_storage_errors(), Session(self._reader) as session:
            yield session

    @contextmanager
    def snapshot(self) -> Iterator[Self]:
        """This workspace with all its reads in one transaction. Writers wait, so do nothing slow in it."""
        # Connections of one process share their lock on the file. Overlapping, they might never let it go.
        with (
            self._snapshot_turn,
            plain_storage_errors(),
            Session(self._reader.execution_options(begin="BEGIN")) as session,
        ):
            frozen = copy(self)
            frozen._snapshot = session
            yield frozen

    @contextmanager
    def write(self) -> Iterator[Session]:
        """One transaction, alone among the writers from its first statement to its commit."""
        with (
            plain_storage_errors(),
            Session(self.writer, expire_on_commit=False) as session,
            session.begin(),
        ):
            yield session

    def last_write(self) -> int:
        return self.database.stat().st_mtime_ns

    def close(self) -> None:
        self._reader.dispose()


def configure(connection: sqlite3.Connection, _: Any = None) -> None:
    # Not WAL: it fails on network folders, and SQLite before 3.51.3 can lose commits in it.
    # Wiping every deleted page, as Debian's build does, would copy them all into the journal.
    for pragma in ("journal_mode=TRUNCATE", "synchronous=FULL", "foreign_keys=ON", "secure_delete=FAST"):
        connection.execute(f"PRAGMA {pragma}")


def _begin(connection: Connection) -> None:
    if statement := connection.get_execution_options().get("begin"):
        connection.exec_driver_sql(statement)


def explain_storage_error(error: BaseException) -> LastlookError | None:
    """The plain words for a fault of the disk or the database, if this is one."""
    cause = error.orig if isinstance(error, DBAPIError) else error
    code = getattr(cause, "sqlite_errorcode", 0) & 0xFF
    if getattr(cause, "errno", None) in UNWRITABLE_FILE or code in UNWRITABLE_DATABASE:
        return UnavailableError(
            "The disk is full or cannot be written to. Nothing stored was lost. "
            "Free some space, or delete an experiment or dataset, and try again. "
            "Runs continue by themselves."
        )
    if code == sqlite3.SQLITE_BUSY:
        return UnavailableError(
            f"Another program has held the workspace for {BUSY_SECONDS} seconds. Close it and try again."
        )
    if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
        return DamagedError(f"{DATABASE} is damaged. Restore the workspace from a backup.")
    return None


@contextmanager
def plain_storage_errors() -> Iterator[None]:
    try:
        yield
    except (DBAPIError, sqlite3.Error, OSError) as error:
        if explained := explain_storage_error(error):
            raise explained from error
        raise
