"""One poll of the database for all open event streams, however many there are."""

import asyncio
import random
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from lastlook.actions import changes
from lastlook.errors import LastlookError
from lastlook.store.workspace import Workspace

POLL_SECONDS = 0.01
# Each watcher costs time at every change, so a crowd hears less often and leaves the server to the pages.
SECONDS_A_WATCHER = 0.005
LONGEST_POLL = 0.5
QUIET_SECONDS = (3.0, 7.0)

T = TypeVar("T")


@dataclass(eq=False)
class Watcher:
    """Woken when one of its runs changes, or there is news of its experiment, or of the workers."""

    run_ids: frozenset[int]
    experiment_id: int | None
    changed: set[int] = field(default_factory=set)
    news: set[int] = field(default_factory=set)
    woken: asyncio.Event = field(default_factory=asyncio.Event)
    _outlines: dict[int, int] = field(default_factory=dict)
    _quiet_until: float = 0.0

    def notice(self, found: list[changes.Change]) -> None:
        """Pages answer news by loading themselves again, so mere training is news only now and then."""
        self.changed |= self.run_ids.intersection(change.run_id for change in found)
        outlines = {each.run_id: each.outline for each in found if each.experiment_id == self.experiment_id}
        is_due = time.monotonic() > self._quiet_until
        if news := {run for run, outline in outlines.items() if is_due or outline != self._outlines.get(run)}:
            self.news |= news
            self._outlines |= outlines
            # At random, lest all pages load at the same moment.
            self._quiet_until = time.monotonic() + random.uniform(*QUIET_SECONDS)

    async def wait(self) -> tuple[set[int], set[int]]:
        """Its own runs that have changed, and the experiment's runs of which there is news."""
        await self.woken.wait()
        self.woken.clear()
        heard, self.changed, self.news = (self.changed, self.news), set(), set()
        return heard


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
            await asyncio.sleep(min(POLL_SECONDS + SECONDS_A_WATCHER * len(self._watchers), LONGEST_POLL))
            changed: list[changes.Change] = []
            with suppress(LastlookError):
                changed, self._revision = await asyncio.to_thread(
                    changes.since, self.workspace, self._revision
                )
            before, self.workers = self.workers, changes.health(self.workspace).workers
            if changed:
                self._answers.clear()
            for watcher in self._watchers:
                watcher.notice(changed)
                if watcher.changed or watcher.news or before != self.workers or self.closing():
                    watcher.woken.set()
        self._answers.clear()
