"""A consistent copy of a workspace, made while it is in use."""

import fcntl
import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from lastlook.errors import ConflictError
from lastlook.store.files import sync
from lastlook.store.space import stored_files
from lastlook.store.workspace import BUSY_SECONDS, DATABASE, Workspace, plain_storage_errors

LOCK = "backup.lock"


def back_up_database(workspace: Workspace, destination: Path) -> None:
    destination.touch(mode=0o600)
    try:
        with (
            plain_storage_errors(),
            closing(sqlite3.connect(workspace.database, timeout=BUSY_SECONDS)) as source,
            closing(sqlite3.connect(destination)) as target,
        ):
            source.backup(target)
    except BaseException:
        # Half a copy could be taken for a backup.
        destination.unlink()
        raise


def back_up(workspace: Workspace, destination: Path) -> list[str]:
    """The copy takes its name only once it is whole. Returns the files that were damaged or missing."""
    if destination.exists() and any(destination.iterdir()):
        raise ConflictError(f"{destination} is not empty. Name a new folder for the backup.")
    copy = Workspace(destination.with_name(f"{destination.name}.partial"))
    with plain_storage_errors(), _taken_over(copy):
        while True:
            copy.database.unlink(missing_ok=True)
            back_up_database(workspace, copy.database)
            with closing(copy), copy.read() as session:
                names = stored_files(session)
            lost = {name for name in names if not _copied(workspace, copy, name)}
            with workspace.read() as session:
                # Otherwise something was deleted meanwhile, and the copy's rows are too old.
                if lost <= stored_files(session):
                    break
        for path in copy.files.folder.iterdir():
            if path.name not in names:
                path.unlink()
        sync(copy.files.folder)
        copy.home.rename(destination)
        (destination / LOCK).unlink()
        sync(destination.parent)
    return sorted(lost)


@contextmanager
def _taken_over(copy: Workspace) -> Iterator[None]:
    """An interrupted backup leaves its folder behind, which its lock file tells from a user's."""
    if copy.home.exists() and any(copy.home.iterdir()) and not (copy.home / LOCK).exists():
        raise ConflictError(f"{copy.home} is in the way. Remove it, or name another folder for the backup.")
    copy.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    with os.fdopen(os.open(copy.home / LOCK, os.O_CREAT | os.O_WRONLY, 0o600), "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ConflictError("Another backup to that folder is under way. Wait for it.") from None
        try:
            copy.make_folders()
            copy.database.with_name(f"{DATABASE}-journal").unlink(missing_ok=True)
            yield
        finally:
            shutil.rmtree(copy.home, ignore_errors=True)


def _copied(workspace: Workspace, copy: Workspace, name: str) -> bool:
    """A damaged file is copied too, since most of it is still right."""
    if not copy.files.is_sound(name):
        with suppress(FileNotFoundError):
            sync(Path(shutil.copy(workspace.files.folder / name, copy.files.folder)))
    return copy.files.is_sound(name)
