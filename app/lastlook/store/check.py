"""Verifies a workspace: its database, the triggers that guard the record, and every checksum."""

from collections.abc import Iterator

from sqlalchemy import Connection, create_engine, select, text

from lastlook.errors import DamagedError
from lastlook.store.models import Artifact, Experiment, Final, FinalPredictions, OutsideAnswer, Run, Segment
from lastlook.store.space import stored_files
from lastlook.store.upgrade import migrate, stored_format
from lastlook.store.workspace import Workspace


def find_faults(workspace: Workspace) -> list[str]:
    return [*_database_faults(workspace), *_cell_faults(workspace), *_file_faults(workspace)]


def _guards(connection: Connection) -> dict[str, str]:
    query = "SELECT type || ' ' || name, sql FROM sqlite_master WHERE type IN ('trigger', 'index')"
    return dict(connection.execute(text(query)).all())


def _database_faults(workspace: Workspace) -> Iterator[str]:
    with create_engine("sqlite://").begin() as pristine:
        migrate(pristine, stored_format(workspace) or "head")
        expected = _guards(pristine)
    with workspace.read() as session:
        for line in session.scalars(text("PRAGMA integrity_check")).all():
            if line != "ok":
                yield f"The database is damaged: {line}"
        for table, row, parent, _ in session.execute(text("PRAGMA foreign_key_check")).all():
            yield f"Row {row} of {table} points at a missing row of {parent}."
        found = _guards(session.connection())
    yield from (
        f"The {name} is missing or changed." for name in expected if found.get(name) != expected[name]
    )


def _cell_faults(workspace: Workspace) -> Iterator[str]:
    cells = [
        ("model of fit", Artifact.fit_id, Artifact.content),
        ("curve of fit", Segment.fit_id, Segment.values),
        ("table of test predictions of experiment", FinalPredictions.experiment_id, FinalPredictions.content),
        ("answer of run", OutsideAnswer.run_id, OutsideAnswer.content),
        ("definition of experiment", Experiment.id, Experiment.schema),
        ("definition of run", Run.id, Run.settings),
        ("plan of experiment", Final.experiment_id, Final.plan),
        ("result of experiment", Final.experiment_id, Final.result),
    ]
    with workspace.read() as session:
        for what, owner, content in cells:
            # A statement for each owner, so that running workers never wait long for the database.
            for id in session.scalars(select(owner).distinct()).all():
                try:
                    session.scalars(select(content).where(owner == id)).all()
                except DamagedError:
                    yield f"The {what} {id} is damaged."


def _file_faults(workspace: Workspace) -> Iterator[str]:
    with workspace.read() as session:
        names = stored_files(session)
    for name in sorted(names):
        try:
            workspace.files.path(name)
        except DamagedError:
            yield f"The stored file files/{name} is missing or damaged."
