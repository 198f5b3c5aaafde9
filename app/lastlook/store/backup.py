"""A consistent copy of a workspace, made while it is in use."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from lastlook.errors import ConflictError
from lastlook.store.files import sync
from lastlook.store.models import KEEPS_SKETCH, Dataset, Experiment, Run
from lastlook.store.workspace import BUSY_SECONDS, Workspace, plain_storage_errors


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


def back_up(workspace: Workspace, destination: Path) -> None:
    """The copy takes its name only once it is whole. It is a workspace like any other."""
    if destination.exists() and any(destination.iterdir()):
        raise ConflictError(f"{destination} is not empty. Name a new folder for the backup.")
    copy = Workspace(destination.with_name(f"{destination.name}.partial"))
    if copy.home.exists():
        raise ConflictError(f"{copy.home} is left from a backup that did not finish. Remove it first.")
    try:
        with plain_storage_errors():
            copy.make_folders()
            back_up_database(workspace, copy.database)
            with copy.read() as session:
                names = stored_files(session)
            copy.close()
            for name in names:
                sync(Path(shutil.copy(workspace.files.path(name), copy.files.folder)))
            sync(copy.files.folder)
            copy.home.rename(destination)
            sync(destination.parent)
    finally:
        shutil.rmtree(copy.home, ignore_errors=True)
