"""Server-sent events. A `curves` event's id is a cursor, so a reconnection misses and repeats nothing."""

from collections.abc import AsyncIterable, AsyncIterator
from typing import Annotated, TypeAlias

from fastapi import APIRouter, Depends, Header, Query, Request
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import TypeAdapter

from lastlook.actions import changes
from lastlook.actions.training import curves, runs
from lastlook.protocol.task import ACTIVE
from lastlook.schemas.requests import Id
from lastlook.schemas.responses import RunView
from lastlook.store.workspace import Workspace
from lastlook.web.dependencies import Points, RunIds, Space
from lastlook.web.hub import Hub, Watcher

RECONNECT_MILLISECONDS = 1000

router = APIRouter(tags=["events"])
_RUN_LIST = TypeAdapter(list[RunView])


async def _cursor(
    last_event_id: Annotated[Id | None, Header()] = None,
    after: Annotated[Id, Query(description="The last event id seen. Last-Event-ID overrides it.")] = 0,
) -> int:
    return after if last_event_id is None else last_event_id


# Lookups are dependencies, because an error raised inside a stream could no longer become a 404.
def _run_watcher(workspace: Space, id: Id) -> Watcher:
    changes.check_run(workspace, id)
    return Watcher(frozenset([id]), None)


def _experiment_watcher(workspace: Space, id: Id, runs: RunIds, search_id: Id | None = None) -> Watcher:
    return Watcher(frozenset(changes.watched_runs(workspace, id, runs, search_id)), id)


Cursor: TypeAlias = Annotated[int, Depends(_cursor)]


@router.get("/runs/{id}/events", response_class=EventSourceResponse)
async def watch_run(
    request: Request,
    watcher: Annotated[Watcher, Depends(_run_watcher)],
    cursor: Cursor,
    points: Points = None,
) -> AsyncIterable[ServerSentEvent]:
    """Events `workers`, `curves` and `runs` while the run trains, then `end`."""
    async for event in _events(request.app.state.hub, watcher, cursor, points):
        yield event


@router.get("/experiments/{id}/events", response_class=EventSourceResponse)
async def watch_experiment(
    request: Request,
    watcher: Annotated[Watcher, Depends(_experiment_watcher)],
    cursor: Cursor,
    points: Points = None,
) -> AsyncIterable[ServerSentEvent]:
    """Events `workers` and `changed`, with `curves` and `runs` for the given runs or search."""
    async for event in _events(request.app.state.hub, watcher, cursor, points):
        yield event


def _progress(
    workspace: Workspace, changed: frozenset[int], watched: frozenset[int], cursor: int, points: int | None
) -> tuple[str, bool, bytes | None, int]:
    """The changed runs as JSON, whether any is still under way, the epochs past a cursor, and the new one."""
    # The runs are read first, so that a run seen to have ended has all its epochs sent.
    views = runs.get_many(workspace, changed)
    active = any(view.status in ACTIVE for view in views)
    return _RUN_LIST.dump_json(views).decode(), active, *curves.since(workspace, watched, cursor, points)


async def _events(
    hub: Hub, watcher: Watcher, cursor: int, points: int | None
) -> AsyncIterator[ServerSentEvent]:
    with hub.watch(watcher):
        workers, changed, news = None, set(watcher.run_ids), set(watcher.run_ids)
        while not hub.closing():
            if workers != hub.workers:
                workers = hub.workers
                yield ServerSentEvent(event="workers", data=workers, retry=RECONNECT_MILLISECONDS)
            if changed:
                described, active, epochs, cursor = await hub.ask(
                    _progress, frozenset(changed), watcher.run_ids, cursor, points
                )
                if epochs:
                    yield ServerSentEvent(event="curves", raw_data=epochs.decode(), id=str(cursor))
                yield ServerSentEvent(event="runs", raw_data=described)
                if watcher.experiment_id is None and not active:
                    yield ServerSentEvent(event="end", data={})
                    return
            if news and watcher.experiment_id is not None:
                yield ServerSentEvent(event="changed", data=sorted(news))
            changed, news = await watcher.wait()
