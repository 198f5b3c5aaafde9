"""Commands that work on a workspace folder: serve, worker, backup and check."""

import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from lastlook.errors import NotFoundError

if TYPE_CHECKING:
    from lastlook.store.workspace import Workspace

DEFAULT_PORT = 8765
WORKSPACE_WAIT_SECONDS = 10

home_option = click.option(
    "--home",
    type=click.Path(file_okay=False, path_type=Path),
    default=Path.home() / ".lastlook",
    envvar="LASTLOOK_HOME",
    help="The workspace folder. The default is ~/.lastlook, or LASTLOOK_HOME.",
)
device_option = click.option(
    "--device",
    type=click.Choice(["auto", "cpu", "cuda"]),
    default="auto",
    envvar="LASTLOOK_DEVICE",
    show_default=True,
    help="Where networks train. Auto uses a GPU if there is one and the work is large enough.",
)


def _stop_on_signals() -> None:
    # A shell's background jobs start with Ctrl-C ignored, so it is set here as well.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)


def _existing(home: Path, wait_seconds: float = 0) -> "Workspace":
    from lastlook.store.upgrade import stored_format
    from lastlook.store.workspace import Workspace

    workspace, deadline = Workspace(home), time.monotonic() + wait_seconds
    while stored_format(workspace) is None:
        if time.monotonic() >= deadline:
            raise NotFoundError(
                f"There is no workspace in {home}. Check --home, or run `lastlook serve` first."
            )
        time.sleep(0.2)
    return workspace


@click.command()
@home_option
@click.option("--host", default="127.0.0.1", envvar="LASTLOOK_HOST", help="Any but loopback needs a token.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=DEFAULT_PORT, show_default=True, help="0 is any."
)
@click.option("--workers", type=click.IntRange(0, 256), help="Worker processes. By default one a core.")
@click.option("--token", envvar="LASTLOOK_TOKEN", help="Ask for this token. Also LASTLOOK_TOKEN.")
@device_option
@click.option("--no-browser", is_flag=True, help="Do not open the first page.")
def serve(
    home: Path, host: str, port: int, workers: int | None, token: str | None, device: str, no_browser: bool
) -> None:
    """Start the server and its workers."""
    _stop_on_signals()
    with suppress(KeyboardInterrupt):
        from lastlook import server
        from lastlook.supervisor import default_worker_count

        count = default_worker_count() if workers is None else workers
        server.serve(home, host, port, token, count, ["--device", device], open_browser=not no_browser)
    # A request that is still reading a large file would hold up the exit, and it has committed nothing.
    os._exit(0)


@click.command()
@home_option
@device_option
def worker(home: Path, device: str) -> None:
    """Start one more worker on a workspace."""
    from lastlook.store.upgrade import require_current
    from lastlook.supervisor import supervised_workers

    _stop_on_signals()
    os.umask(0o077)
    # A server that was started at the same moment may still be creating the workspace.
    workspace = _existing(home, WORKSPACE_WAIT_SECONDS)
    require_current(workspace)
    click.echo(f"A worker is serving {workspace.home}. Ctrl-C stops it.")
    with suppress(KeyboardInterrupt), supervised_workers(workspace, 1, ["--device", device]):
        while True:
            time.sleep(3600)


@click.command()
@click.argument("destination", type=click.Path(file_okay=False, path_type=Path, resolve_path=True))
@home_option
def backup(destination: Path, home: Path) -> None:
    """Copy a workspace to the new folder DESTINATION, also while runs train."""
    from lastlook.store.backup import back_up

    back_up(_existing(home), destination)
    click.echo(f"Copied to {destination}. It is a workspace like any other: open it with --home.")


@click.command()
@home_option
def check(home: Path) -> None:
    """Verify a workspace's database, triggers and checksums."""
    from lastlook.store.check import find_faults

    faults = find_faults(_existing(home))
    click.echo("\n".join(faults) or "The database, its triggers and all stored files are sound.")
    sys.exit(1 if faults else 0)


COMMANDS = [serve, worker, backup, check]
