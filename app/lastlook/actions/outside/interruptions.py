"""Notices scripts that have fallen silent. One that speaks again simply goes on."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread

from sqlalchemy import select, update

from lastlook.errors import LastlookError
from lastlook.families.registry import FAMILIES
from lastlook.protocol.task import ACTIVE
from lastlook.store.heartbeats import BEAT_SECONDS, LEASE_SECONDS
from lastlook.store.models import Run
from lastlook.store.workspace import Workspace


@contextmanager
def watched(workspace: Workspace) -> Iterator[None]:
    outside = [name for name, family in FAMILIES.items() if family.outside]
    with workspace.read() as session:
        running = session.scalars(select(Run.id).where(Run.model.in_(outside), Run.status.in_(ACTIVE))).all()
    # No script could be heard while the server was away.
    for id in running:
        with suppress(OSError):
            workspace.scripts.beat(str(id))
    ended = Event()
    Thread(target=_watch, args=[workspace, ended], daemon=True).start()
    try:
        yield
    finally:
        ended.set()


def _watch(workspace: Workspace, ended: Event) -> None:
    while not ended.wait(BEAT_SECONDS):
        # On a full disk, it is tried again.
        with suppress(LastlookError, OSError):
            for name, silence in workspace.scripts.silences().items():
                if silence > LEASE_SECONDS and name.isdecimal():
                    _interrupt(workspace, name)


def _interrupt(workspace: Workspace, name: str) -> None:
    with workspace.write() as session:
        active = update(Run).where(Run.id == int(name), Run.status.in_(ACTIVE))
        session.execute(active.values(status="interrupted"))
    workspace.scripts.forget(name)
