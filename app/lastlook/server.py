"""Runs the server and its workers on a workspace until it is told to stop."""

import asyncio
import os
import secrets
import shutil
import socket
import tempfile
import webbrowser
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Thread

import filelock
import uvicorn
from sqlalchemy import delete

from lastlook.actions.data.linking import add_missing_sketches
from lastlook.actions.outside import interruptions
from lastlook.errors import ConflictError, UnavailableError
from lastlook.machine import is_loopback
from lastlook.store.models import Job
from lastlook.store.space import keep_reserve, remove_unused_files
from lastlook.store.upgrade import upgrade
from lastlook.store.workspace import Workspace, plain_storage_errors
from lastlook.supervisor import supervised_workers
from lastlook.web.app import create_app
from lastlook.web.listening import config_of, listen, url_of

GRACE_SECONDS = 1.0


class _PromptServer(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Slow requests are left behind. Cancelling them would print tracebacks and stop no thread."""
        with suppress(TimeoutError):
            await asyncio.wait_for(super().shutdown(sockets), GRACE_SECONDS)


def serve(
    home: Path,
    host: str,
    port: int,
    token: str | None,
    workers: int,
    worker_options: Sequence[str],
    open_browser: bool,
) -> None:
    os.umask(0o077)
    workspace = Workspace(home)
    with plain_storage_errors(), _alone_on(workspace), listen(host, port) as listener:
        upgrade(workspace)
        _clear_leftovers(workspace)
        add_missing_sketches(workspace)
        # Uploads are spooled to the workspace's own private disk, not to a small shared /tmp.
        tempfile.tempdir = str(workspace.files.scratch_folder)
        generated = not token and not is_loopback(host)
        token = _stored_token(workspace) if generated else token or None

        app = create_app(workspace, token)
        server = _PromptServer(config_of(app))
        app.state.hub.closing = lambda: server.should_exit

        url = url_of(host, listener.getsockname()[1])
        # Only a help to other commands, so a full disk does not keep the server from starting.
        with suppress(OSError):
            workspace.address_file.write_text(url)
        print(f"Lastlook is at {url} with its workspace in {workspace.home}. Ctrl-C stops it.", flush=True)
        if generated:
            print(f"Other machines can reach it, so it asks for this token: {token}", flush=True)
        if open_browser:
            Thread(target=webbrowser.open, args=[url], daemon=True).start()
        with supervised_workers(workspace, workers, worker_options), interruptions.watched(workspace):
            # Not asyncio.run, which would wait at its end for every request's thread.
            asyncio.new_event_loop().run_until_complete(server.serve([listener]))


@contextmanager
def _alone_on(workspace: Workspace) -> Iterator[None]:
    workspace.make_folders()
    lock = filelock.FileLock(workspace.home / "server.lock", blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        where = f" at {workspace.address_file.read_text()}" if workspace.address_file.exists() else ""
        raise ConflictError(
            f"Another Lastlook server is already running on {workspace.home}{where}. "
            "Use that one, stop it, or choose another workspace with --home."
        ) from None
    try:
        yield
    finally:
        workspace.address_file.unlink(missing_ok=True)
        lock.release()


def _stored_token(workspace: Workspace) -> str:
    """Kept in the workspace, so that a restart logs nobody out."""
    if not workspace.token_file.exists() or not workspace.token_file.read_text().strip():
        workspace.token_file.write_text(secrets.token_urlsafe(24))
    return workspace.token_file.read_text().strip()


def _clear_leftovers(workspace: Workspace) -> None:
    """What the last server's requests were in the middle of. None of it was acknowledged."""
    # Files first: they may be what has filled the disk.
    shutil.rmtree(workspace.files.scratch_folder, ignore_errors=True)
    workspace.make_folders()
    with suppress(UnavailableError), workspace.write() as session:
        session.execute(delete(Job).where(Job.kind.in_(("predict", "importance"))))
    for worker in workspace.heartbeats.silences().keys() - workspace.heartbeats.alive():
        workspace.heartbeats.forget(worker)
    remove_unused_files(workspace, older_than=0)
    keep_reserve(workspace)
