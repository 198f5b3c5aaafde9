"""The worker's process. `lastlook serve` and `lastlook worker` start it; users do not."""

import logging
import os
import signal
import sys
from functools import partial
from pathlib import Path
from threading import Event, Thread

import click
import torch
from threadpoolctl import threadpool_limits

from lastlook.store.workspace import Workspace
from lastlook_worker import engine
from lastlook_worker.runner import Runner

GRACE_SECONDS = 1.5


def _leave_with_parent(leaving: Event) -> None:
    """The parent holds our standard input open, so its end tells us to go, even if the parent was killed."""
    os.read(sys.stdin.fileno(), 1)
    leaving.set()
    # All progress is committed already; a slice that takes long is not worth waiting for.
    Event().wait(GRACE_SECONDS)
    os._exit(0)


@click.command()
@click.option("--home", type=Path, required=True)
@click.option("--name", required=True)
@click.option("--device", default="auto")
def main(home: Path, name: str, device: str) -> None:
    logging.basicConfig(format="%(asctime)s %(name)s: %(message)s")
    leaving = Event()
    Thread(target=_leave_with_parent, args=[leaving], daemon=True).start()
    signal.signal(signal.SIGTERM, lambda *_: leaving.set())
    # One thread a worker: workers share the cores, and results do not depend on how many there are.
    torch.set_num_threads(1)
    threadpool_limits(1)
    Runner(Workspace(home), name, partial(engine.advance, device=device), leaving).run()
    # Unloading torch takes longer than all the rest of a shutdown.
    os._exit(0)


if __name__ == "__main__":
    main()
