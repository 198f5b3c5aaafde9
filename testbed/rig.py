"""Servers and workers that are cheap to kill: real processes, forked from one that has done the imports."""

import io
import multiprocessing
import os
import secrets
import signal
import sqlite3
import subprocess
from contextlib import closing, contextmanager, redirect_stdout, suppress
from pathlib import Path
from threading import Event

import psutil
from sqlalchemy import event

from lastlook.store.workspace import Workspace
from lastlook.supervisor import NICENESS
from testbed.server import LASTLOOK, Api, wait_for

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["testbed.rig_parent"])


def _serve(home, host, token):
    from lastlook.server import serve

    with redirect_stdout(io.StringIO()):
        serve(home, host, 0, token, workers=0, worker_options=[], open_browser=False)


def _work(home, name, advance, when, number):
    from lastlook_worker import engine
    from lastlook_worker.runner import Runner

    def strike(connection):
        if connection.exec_driver_sql(when).scalar() and not struck.is_set():
            struck.set()
            os.kill(os.getpid(), number)

    os.nice(NICENESS)
    workspace, struck = Workspace(home), Event()
    if when:
        event.listen(workspace.writer, "commit", strike)
    Runner(workspace, name, advance or engine.advance, Event()).run()


def in_small_steps(fits, seconds):
    """The least work a slice, so that a run takes many commits on any machine."""
    from lastlook_worker import engine

    return engine.advance(fits, 0)


class Rig:
    """A server without workers of its own, and the workers that a test adds. Use it as a context manager."""

    def __init__(self, home, host="127.0.0.1", token=None):
        self.workspace = Workspace(Path(home))
        self.home, self.host, self.token = self.workspace.home, host, token
        self.workers = []
        self.start_server()

    def start_server(self):
        address = self.workspace.address_file
        address.unlink(missing_ok=True)
        self.server = FORKS.Process(target=_serve, args=[self.home, self.host, self.token], daemon=True)
        self.server.start()
        self.url = wait_for(lambda: address.exists() and address.read_text())
        self.api = Api(self.url)

    def add_worker(self, advance=None, when=None, number=signal.SIGKILL):
        """With `when`, a query, it signals itself just before the first commit that would make that true."""
        name = secrets.token_hex(6)
        worker = FORKS.Process(
            target=_work, name=name, args=[self.home, name, advance, when, number], daemon=True
        )
        worker.start()
        self.workers.append(worker)
        return worker

    def bury(self, worker):
        """Wait for a worker's death, then do as its supervisor would."""
        worker.join(90)
        assert worker.exitcode == -signal.SIGKILL
        self.workers.remove(worker)
        self.workspace.heartbeats.forget(worker.name)

    def kill_workers(self, *workers):
        for worker in workers or list(self.workers):
            worker.kill()
            self.bury(worker)

    def kill_server(self):
        self.server.kill()
        self.server.join()

    def sql(self, statement, *parameters):
        with closing(sqlite3.connect(self.workspace.database, timeout=60)) as connection, connection:
            return connection.execute(statement, parameters).fetchall()

    def outcome(self, run_id):
        """All that a run has come to, in a form that is equal only if every bit is."""
        fits = []
        columns = "id, seed, fold, epochs_run, best_epoch, ending, score"
        for id, *fit in self.sql(f"SELECT {columns} FROM fits WHERE run_id = ? ORDER BY seed, fold", run_id):
            segments = self.sql('SELECT "values" FROM segments WHERE fit_id = ? ORDER BY first_epoch', id)
            artifacts = self.sql("SELECT kind, content FROM artifacts WHERE fit_id = ?", id)
            # Each segment begins with four bytes of checksum.
            fits.append((*fit, b"".join(values[4:] for (values,) in segments), dict(artifacts)))
        return fits

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in (*self.workers, self.server):
            process.kill()
            process.join()
        self.api.close()
        self.workspace.close()


@contextmanager
def working_rig(home):
    """With one worker: like `Server`, at a tenth of the cost of its start."""
    with Rig(home) as rig:
        rig.add_worker()
        yield rig


def epochs(api, run):
    """Of the fit that has the fewest."""
    return min(fit["epochs_run"] for fit in api.read(f"/runs/{run['id']}")["fits"])


def have_ended(processes):
    def has_ended(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() == psutil.STATUS_ZOMBIE
        return True

    return all(map(has_ended, processes))


def wait_for_progress(api, run):
    before = epochs(api, run)
    wait_for(lambda: epochs(api, run) > before)


def command(*arguments):
    done = subprocess.run([*LASTLOOK, *map(str, arguments)], capture_output=True, text=True, timeout=120)
    assert "Traceback" not in done.stderr, done.stderr
    return done.returncode, done.stdout + done.stderr
