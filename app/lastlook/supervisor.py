"""Keeps worker processes running. They are started by name and never imported."""

import os
import secrets
import select
import sqlite3
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from threading import Event, Lock, Thread
from typing import Any

import psutil

from lastlook import machine
from lastlook.errors import LastlookError
from lastlook.store import queue
from lastlook.store.heartbeats import BEAT_SECONDS, LEASE_SECONDS
from lastlook.store.workspace import Workspace

WATCH_SECONDS = 0.1
GRACE_SECONDS = 2.0
HUNG_SECONDS = 60.0
# A worker that dies while starting will do so again, so it is not restarted in a tight loop.
SHORTEST_LIFE = 0.7
BYTES_A_WORKER = 2 * 2**30
# Workers fill every core, and must give way to the server and the browser.
NICENESS = 5
ONE_THREAD = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
# Collections during the imports would add half to their time.
START = "import gc; gc.disable(); from lastlook_worker.__main__ import main; main()"


def default_worker_count() -> int:
    """One a core, as far as memory allows."""
    return max(1, min(machine.cores(), machine.memory() // BYTES_A_WORKER))


class WorkerProcess:
    def __init__(self, workspace: Workspace, options: Sequence[str], **popen: Any) -> None:
        self.name = secrets.token_hex(6)
        # -P keeps the working folder, which may hold anything, off the import path.
        command = [sys.executable, "-P", "-c", START, "--home", str(workspace.home)]
        self.process = subprocess.Popen(
            [*command, "--name", self.name, *options],
            stdin=subprocess.PIPE,
            env=os.environ | ONE_THREAD,
            # Ctrl-C reaches only us; the worker leaves when its standard input closes.
            process_group=0,
            **popen,
        )
        os.setpriority(os.PRIO_PROCESS, self.process.pid, os.nice(0) + NICENESS)

    def end(self, within: float) -> None:
        assert self.process.stdin
        with suppress(OSError):
            self.process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(within)
        self.process.kill()
        self.process.wait()


class ForkServer:
    """One process that has done the imports, and forks the workers. It is replaced if it dies."""

    def __init__(self, workspace: Workspace, options: Sequence[str]) -> None:
        self._lifeline, self._held_end = os.pipe()
        options = [*options, "--lifeline", str(self._lifeline)]
        self._start = partial(
            WorkerProcess, workspace, options, stdout=subprocess.PIPE, pass_fds=[self._lifeline], bufsize=0
        )
        self._parent, self._turn = self._start(), Lock()

    def fork(self, leaving: Event) -> tuple[str, psutil.Process] | None:
        with self._turn, suppress(OSError, ValueError, psutil.Error):
            if self._parent.process.poll() is not None and not leaving.is_set():
                self._parent.end(0)
                self._parent = self._start()
            asking, answers = self._parent.process.stdin, self._parent.process.stdout
            assert asking and answers
            name = f"{self._parent.name}-{secrets.token_hex(4)}"
            asking.write(f"{name}\n".encode())
            while not select.select([answers], [], [], WATCH_SECONDS)[0]:
                if leaving.is_set():
                    return None
            return name, psutil.Process(int(answers.readline()))
        return None

    def dismiss_workers(self) -> None:
        os.close(self._held_end)

    def close(self) -> None:
        self._parent.end(0)
        os.close(self._lifeline)


@contextmanager
def supervised_workers(workspace: Workspace, count: int, options: Sequence[str] = ()) -> Iterator[None]:
    if not count:
        yield
        return
    leaving, forks = Event(), ForkServer(workspace, options)
    keepers = [Thread(target=_keep_one_running, args=[workspace, forks, leaving]) for _ in range(count)]
    for keeper in keepers:
        keeper.start()
    try:
        yield
    finally:
        leaving.set()
        forks.dismiss_workers()
        for keeper in keepers:
            keeper.join()
        forks.close()


def _keep_one_running(workspace: Workspace, forks: ForkServer, leaving: Event) -> None:
    while not leaving.is_set():
        started = time.monotonic()
        if forked := forks.fork(leaving):
            name, process = forked
            while _is_alive(process) and not leaving.wait(WATCH_SECONDS):
                look_after(workspace, name, process.pid)
            with suppress(psutil.Error):
                psutil.wait_procs([process] * _is_alive(process), GRACE_SECONDS)
                process.kill()
            if leaving.is_set():
                with suppress(LastlookError):
                    queue.hand_back(workspace, name)
            # Its job is free at once, without the wait for its lease to run out.
            workspace.heartbeats.forget(name)
        leaving.wait(SHORTEST_LIFE - (time.monotonic() - started))


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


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
