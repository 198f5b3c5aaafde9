"""One poll of the database for all open event streams, however many there are."""

import asyncio
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from lastlook.actions import changes
from lastlook.errors import LastlookError
from lastlook.store.workspace import Workspace

POLL_SECONDS = 0.015

T = TypeVar("T")


@dataclass(eq=False)
class Watcher:
    """Woken when one of its runs changes, or any run of its experiment, or the number of workers."""

    run_ids: frozenset[int]
    experiment_id: int | None
    changed: set[int] = field(default_factory=set)
    woken: asyncio.Event = field(default_factory=asyncio.Event)

    async def wait(self) -> set[int]:
        await self.woken.wait()
        self.woken.clear()
        changed, self.changed = self.changed, set()
        return changed


class Hub:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.workers = 0
        # An open stream would keep the server from exiting, so the server says here when it is leaving.
        self.closing: Callable[[], bool] = lambda: False
        self._watchers: set[Watcher] = set()
        self._answers: dict[Hashable, asyncio.Future[Any]] = {}
        self._polling: asyncio.Task[None] | None = None
        self._revision = 0

    @contextmanager
    def watch(self, watcher: Watcher) -> Iterator[Watcher]:
        self._watchers.add(watcher)
        if self._polling is None or self._polling.done():
            self.workers = changes.health(self.workspace).workers
            self._polling = asyncio.create_task(self._poll())
        try:
            yield watcher
        finally:
            self._watchers.discard(watcher)

    async def ask(self, question: Callable[..., T], *arguments: Hashable) -> T:
        """Watchers who ask the same thing between two changes share one answer."""
        key = (question, arguments)
        answer = self._answers.get(key)
        if answer is None or (answer.done() and answer.exception()):
            answer = asyncio.ensure_future(asyncio.to_thread(question, self.workspace, *arguments))
            self._answers[key] = answer
        return await asyncio.shield(answer)

    async def _poll(self) -> None:
        while self._watchers:
            await asyncio.sleep(POLL_SECONDS)
            changed: dict[int, int] = {}
            with suppress(LastlookError):
                changed, self._revision = await asyncio.to_thread(
                    changes.since, self.workspace, self._revision
                )
            before, self.workers = self.workers, changes.health(self.workspace).workers
            if changed:
                self._answers.clear()
            for watcher in self._watchers:
                watcher.changed.update(
                    run
                    for run, its in changed.items()
                    if run in watcher.run_ids or its == watcher.experiment_id
                )
                if watcher.changed or before != self.workers or self.closing():
                    watcher.woken.set()
        self._answers.clear()
