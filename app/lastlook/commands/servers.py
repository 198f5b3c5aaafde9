"""Finds the server that a command talks to, or starts one for as long as the command runs."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock
import psutil

from lastlook.client import Client
from lastlook.client.connection import wait_until
from lastlook.errors import UnavailableError
from lastlook.store.workspace import Workspace


def is_served(workspace: Workspace) -> bool:
    """Told by the server's lock. An address outlives a killed server, and may be another program's by now."""
    lock = workspace.home / "server.lock"
    try:
        if lock.exists():
            with filelock.FileLock(lock, blocking=False):
                pass
    except filelock.Timeout:
        return True
    return False


def has_worker_here(workspace: Workspace) -> bool:
    """Containers share the heartbeats but not their processes, so each answers only for its own workers."""
    # A cluster's runners add to their process's name.
    alive = {name.partition("-")[0] for name in workspace.heartbeats.alive()}
    return any(alive.intersection(each.info["cmdline"] or ()) for each in psutil.process_iter(["cmdline"]))


def client_of(workspace: Workspace, token: str | None = None) -> Client:
    token = token or os.environ.get("LASTLOOK_TOKEN")
    if not token and workspace.token_file.exists():
        token = workspace.token_file.read_text().strip()
    return Client(workspace.address_file.read_text(), token)


@contextmanager
def connect(url: str | None, home: Path, token: str | None) -> Iterator[Client]:
    if url:
        with Client(url, token) as client:
            yield client
        return
    workspace = Workspace(home)
    # A server takes its lock a moment before it writes its address.
    wait_until(lambda: workspace.address_file.exists() or not is_served(workspace), None)
    with _kept_served(workspace), client_of(workspace, token) as client:
        yield client


@contextmanager
def _kept_served(workspace: Workspace) -> Iterator[None]:
    if is_served(workspace):
        yield
        return
    serve = ["serve", "--home", str(workspace.home), "--host", "127.0.0.1", "--port", "0", "--no-browser"]
    with subprocess.Popen([sys.executable, "-P", "-m", "lastlook", *serve], stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout
            # It greets once it listens and has written its address.
            if not server.stdout.readline():
                raise UnavailableError(
                    f"No server could be started on {workspace.home}. The reason is above."
                )
            yield
        finally:
            server.terminate()
