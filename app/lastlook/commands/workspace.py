"""Commands that work on a workspace folder: serve, worker, health, backup and check."""

import gc
import os
import signal
import sys
import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import click

from lastlook.errors import LastlookError, NotFoundError, UnavailableError

if TYPE_CHECKING:
    from lastlook.store.workspace import Workspace

DEFAULT_PORT = 8765
WORKSPACE_WAIT_SECONDS = 10
PEM_FILE = click.Path(exists=True, dir_okay=False)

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


def stop_on_signals() -> None:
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
    stop_on_signals()
    with suppress(KeyboardInterrupt):
        # What imports make lives for good. Searching it for garbage would slow the start and stall requests.
        gc.disable()
        from lastlook import server
        from lastlook.supervisor import default_worker_count

        gc.freeze()
        gc.enable()
        count = default_worker_count() if workers is None else workers
        server.serve(home, host, port, token, count, ["--device", device], open_browser=not no_browser)
    # A request that is still reading a large file would hold up the exit, and it has committed nothing.
    os._exit(0)


@click.command()
@home_option
@device_option
@click.option("--cluster", metavar="ADDRESS", help="Train on the Dask cluster whose scheduler is here.")
@click.option("--tls-ca-file", type=PEM_FILE, help="The certificate of the cluster's authority.")
@click.option("--tls-cert", type=PEM_FILE, help="This worker's certificate.")
@click.option("--tls-key", type=PEM_FILE, help="Its private key.")
@click.option(
    "--wait",
    type=click.FloatRange(0),
    default=WORKSPACE_WAIT_SECONDS,
    show_default=True,
    help="Seconds to wait for a server to create the workspace.",
)
def worker(home: Path, device: str, cluster: str | None, wait: float, **tls: str | None) -> None:
    """Start one more worker on a workspace."""
    from lastlook.store.upgrade import require_current
    from lastlook.supervisor import supervised_workers

    stop_on_signals()
    os.umask(0o077)
    tls_options = [f"--{name.replace('_', '-')}={path}" for name, path in tls.items() if path]
    if tls_options and not cluster:
        raise LastlookError("The TLS options are for a cluster. Give --cluster too, or leave them out.")
    if cluster and not find_spec("distributed"):
        raise LastlookError('--cluster needs Dask. In Lastlook\'s folder, run: pip install ".[dask]"')
    with suppress(KeyboardInterrupt):
        workspace = _existing(home, wait)
        require_current(workspace)
        click.echo(f"A worker is serving {workspace.home}. Ctrl-C stops it.")
        if cluster:
            _feed_cluster(workspace, ["--device", device, "--cluster", cluster, *tls_options])
        with supervised_workers(workspace, 1, ["--device", device]):
            while True:
                time.sleep(3600)


def _feed_cluster(workspace: "Workspace", options: list[str]) -> NoReturn:
    """A process that is killed is replaced. One that refuses the cluster has said why, and would again."""
    from lastlook.supervisor import GRACE_SECONDS, SHORTEST_LIFE, WorkerProcess

    while True:
        runner = WorkerProcess(workspace, options)
        try:
            if (code := runner.process.wait()) >= 0:
                sys.exit(code)
        finally:
            runner.end(GRACE_SECONDS)
        time.sleep(SHORTEST_LIFE)


@click.command()
@home_option
@click.option("--worker", "of_worker", is_flag=True, help="Ask after this machine's workers, not the server.")
def health(home: Path, of_worker: bool) -> None:
    """Exit with 0 if the workspace's server answers. For a container's health check."""
    from lastlook.commands.servers import client_of, has_worker_here, is_served

    workspace = _existing(home)
    if of_worker:
        if not has_worker_here(workspace):
            raise UnavailableError(f"No worker on this machine is serving {home}.")
        click.echo("A worker on this machine is ready.")
    elif is_served(workspace) and workspace.address_file.exists():
        click.echo(f"The server answers. Workers ready: {client_of(workspace).health().workers}.")
    else:
        raise UnavailableError(f"No server is running on {home}.")


@click.command()
@click.argument("destination", type=click.Path(file_okay=False, path_type=Path, resolve_path=True))
@home_option
def backup(destination: Path, home: Path) -> None:
    """Copy a workspace to the new folder DESTINATION, also while runs train."""
    from lastlook.store.backup import back_up

    for name in back_up(_existing(home), destination):
        click.echo(
            f"files/{name} is missing or damaged in the workspace, so the copy lacks a sound one.", err=True
        )
    click.echo(f"Copied to {destination}. It is a workspace like any other: open it with --home.")


@click.command()
@home_option
def check(home: Path) -> None:
    """Verify a workspace's database, triggers and checksums."""
    from lastlook.store.check import find_faults

    faults = find_faults(_existing(home))
    click.echo("\n".join(faults) or "The database, its triggers and all stored files are sound.")
    sys.exit(1 if faults else 0)


COMMANDS = [serve, worker, health, backup, check]
