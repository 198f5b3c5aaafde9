"""What has changed in the workspace, for those who watch it."""

from typing import NamedTuple

from sqlalchemy import select

from lastlook.actions.lookups import IS_VISIBLE, find_experiment, find_run, find_search
from lastlook.errors import NotFoundError
from lastlook.schemas.responses import Health
from lastlook.store.models import Run
from lastlook.store.workspace import Workspace


class Change(NamedTuple):
    """A run's `outline` stays the same for as long as it only trains on."""

    run_id: int
    experiment_id: int
    outline: int


def health(workspace: Workspace) -> Health:
    return Health(workers=len(workspace.heartbeats.alive()))


def since(workspace: Workspace, revision: int) -> tuple[list[Change], int]:
    """The runs changed after a revision, and the newest revision."""
    outline = (Run.status, Run.stop_requested, Run.score, Run.name, Run.note, Run.archived, Run.threshold)
    with workspace.read() as session:
        query = select(Run.id, Run.experiment_id, Run.revision, *outline).where(Run.revision > revision)
        rows = session.connection().execute(query).all()
    found = [Change(row.id, row.experiment_id, hash(row[3:])) for row in rows]
    return found, max((row.revision for row in rows), default=revision)


def check_run(workspace: Workspace, run_id: int) -> None:
    with workspace.read() as session:
        find_run(session, run_id)


def watched_runs(
    workspace: Workspace, experiment_id: int, run_ids: list[int], search_id: int | None
) -> list[int]:
    with workspace.read() as session:
        experiment = find_experiment(session, experiment_id)
        watched = {find_run(session, id, experiment).id for id in run_ids}
        if search_id is not None:
            if find_search(session, search_id).experiment_id != experiment_id:
                raise NotFoundError(f"Search {search_id} belongs to another experiment.")
            watched |= set(session.scalars(select(Run.id).where(Run.search_id == search_id, IS_VISIBLE)))
    return sorted(watched)
