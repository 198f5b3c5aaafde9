"""The worker's process. `lastlook serve` and `lastlook worker` start it; users do not."""

import gc
import logging
import os
import signal
import sys
from functools import partial
from pathlib import Path
from threading import Event, Thread

import click
from sqlalchemy.orm import configure_mappers

from lastlook.errors import LastlookError
from lastlook.store.workspace import Workspace
from lastlook.versions import package_versions
from lastlook_worker import engine
from lastlook_worker.runner import Runner

GRACE_SECONDS = 1.5


def _leave_with_parent(lifeline: int, leaving: Event) -> None:
    """The parent holds that pipe open, so its end tells us to go, even if the parent was killed."""
    os.read(lifeline, 1)
    leaving.set()
    # All progress is committed already; a slice that takes long is not worth waiting for.
    Event().wait(GRACE_SECONDS)
    os._exit(0)


def _fork_on_request() -> str:
    """Starts a worker for each name on standard input, and answers with its process id. It returns in each.

    They need no time for imports, and share their memory.
    """
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    for line in sys.stdin:
        if not (pid := os.fork()):
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
            return line.strip()
        print(pid, flush=True)
    os._exit(0)


@click.command()
@click.option("--home", type=Path, required=True)
@click.option("--name", required=True)
@click.option("--lifeline", type=int, help="Fork workers on request. They leave when this pipe closes.")
@click.option("--device", default="auto")
@click.option("--cluster", "address")
@click.option("--tls-ca-file", "ca_file", type=Path)
@click.option("--tls-cert", "cert", type=Path)
@click.option("--tls-key", "key", type=Path)
def main(
    home: Path, name: str, lifeline: int | None, device: str, address: str | None, **tls: Path | None
) -> None:
    logging.basicConfig(format="%(asctime)s %(name)s: %(message)s")
    engine.warm_up()
    configure_mappers()
    package_versions()
    # Searching all of torch's objects for garbage would stall a slice, and copy every shared page.
    gc.freeze()
    gc.enable()
    name, leaving = name if lifeline is None else _fork_on_request(), Event()
    Thread(target=_leave_with_parent, args=[lifeline or sys.stdin.fileno(), leaving], daemon=True).start()
    signal.signal(signal.SIGTERM, lambda *_: leaving.set())
    if address is None:
        Runner(Workspace(home), name, partial(engine.advance, device=device), leaving).run()
    else:
        from lastlook_worker import cluster

        try:
            cluster.serve(Workspace(home), name, device, leaving, partial(cluster.connect, address, **tls))
        except LastlookError as error:
            click.ClickException(str(error)).show()
            os._exit(1)
    # Unloading torch takes longer than all the rest of a shutdown.
    os._exit(0)


if __name__ == "__main__":
    main()
