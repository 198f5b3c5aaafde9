"""Keeps worker processes running. They are started by name and never imported."""

import os
import secrets
import sqlite3
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from threading import Event, Thread

import psutil

from lastlook import machine
from lastlook.errors import LastlookError
from lastlook.store import queue
from lastlook.store.heartbeats import BEAT_SECONDS, LEASE_SECONDS
from lastlook.store.workspace import Workspace

WATCH_SECONDS = 0.2
GRACE_SECONDS = 2.0
HUNG_SECONDS = 60.0
# A worker that dies while starting will do so again, so it is not restarted in a tight loop.
SHORTEST_LIFE = 2.0
BYTES_A_WORKER = 2 * 2**30
# Workers fill every core, and must give way to the server and the browser.
NICENESS = 5
ONE_THREAD = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def default_worker_count() -> int:
    """One a core, as far as memory allows."""
    return max(1, min(machine.cores(), machine.memory() // BYTES_A_WORKER))


class WorkerProcess:
    def __init__(self, workspace: Workspace, options: Sequence[str]) -> None:
        self.name = secrets.token_hex(6)
        self.started = time.monotonic()
        # -P keeps the working folder, which may hold anything, off the import path.
        command = [sys.executable, "-P", "-m", "lastlook_worker", "--home", str(workspace.home)]
        self.process = subprocess.Popen(
            [*command, "--name", self.name, *options],
            stdin=subprocess.PIPE,
            env=os.environ | ONE_THREAD,
            # Ctrl-C reaches only us; the worker leaves when its standard input closes.
            process_group=0,
        )
        os.setpriority(os.PRIO_PROCESS, self.process.pid, os.nice(0) + NICENESS)

    def ask_to_leave(self) -> None:
        assert self.process.stdin
        self.process.stdin.close()

    def end(self, within: float) -> None:
        self.ask_to_leave()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(within)
        self.process.kill()
        self.process.wait()


@contextmanager
def supervised_workers(workspace: Workspace, count: int, options: Sequence[str] = ()) -> Iterator[None]:
    leaving = Event()
    keepers = [Thread(target=_keep_one_running, args=[workspace, options, leaving]) for _ in range(count)]
    for keeper in keepers:
        keeper.start()
    try:
        yield
    finally:
        leaving.set()
        for keeper in keepers:
            keeper.join()


def _keep_one_running(workspace: Workspace, options: Sequence[str], leaving: Event) -> None:
    while not leaving.is_set():
        worker = WorkerProcess(workspace, options)
        while worker.process.poll() is None and not leaving.wait(WATCH_SECONDS):
            look_after(workspace, worker.name, worker.process.pid)
        # One that is still starting has nothing to finish.
        worker.end(GRACE_SECONDS if worker.name in workspace.heartbeats.silences() else 0)
        if leaving.is_set():
            with suppress(LastlookError):
                queue.hand_back(workspace, worker.name)
        # Its job is free at once, without the wait for its lease to run out.
        workspace.heartbeats.forget(worker.name)
        leaving.wait(SHORTEST_LIFE - (time.monotonic() - worker.started))


def look_after(workspace: Workspace, name: str, pid: int) -> None:
    """Beat for a worker that is too busy to. Kill one that is frozen, at once if it holds the database."""

    def silence() -> float:
        return workspace.heartbeats.silences().get(name, 0.0)

    if silence() < 2 * BEAT_SECONDS:
        return
    with suppress(psutil.Error, OSError):
        process = psutil.Process(pid)
        before = process.cpu_times()
        # A beat's time, because a machine that wakes from sleep finds every worker silent.
        time.sleep(BEAT_SECONDS)
        # A library's long call can hold the interpreter's lock, and with it the heartbeat.
        if process.cpu_times() != before:
            workspace.heartbeats.beat(name)
        elif silence() > HUNG_SECONDS or (silence() > LEASE_SECONDS and _is_held(workspace)):
            process.kill()


def _is_held(workspace: Workspace) -> bool:
    try:
        with closing(sqlite3.connect(workspace.database, timeout=1)) as connection:
            connection.execute("BEGIN EXCLUSIVE")
    except sqlite3.Error:
        return True
    return False
