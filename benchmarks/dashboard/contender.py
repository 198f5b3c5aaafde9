"""What a dashboard must offer to be measured, and the life of its server."""

import socket
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import httpx
import psutil
from playwright.sync_api import Page

GIVE_UP_SECONDS = 120


class View(NamedTuple):
    """A page, and what is visible once it is ready."""

    path: str
    selector: str


class Sizes(NamedTuple):
    runs: int
    epochs: int


@contextmanager
def running(command: list[str], **options: object) -> Iterator[psutil.Popen]:
    """A process that ends with the block, and all its descendants with it."""
    with psutil.Popen(command, **options) as process:
        try:
            yield process
        finally:
            _end(process)


def _end(process: psutil.Process) -> None:
    with suppress(psutil.NoSuchProcess):
        # Held still first, so that it can start no child that would be missed.
        process.suspend()
        for child in process.children():
            _end(child)
        process.kill()


class Contender(ABC):
    name: str
    first_page: View
    ranking_page: View
    environment: dict[str, str] | None = None

    def __init__(self, folder: Path, sizes: Sizes) -> None:
        self.folder, self.sizes = folder / self.name, sizes
        self.folder.mkdir()

    @abstractmethod
    def command(self, port: int) -> list[str]: ...

    @abstractmethod
    def populate(self) -> None:
        """Store many runs of one epoch, and one run of many."""

    @abstractmethod
    def ranking(self) -> httpx.Response:
        """The best 50 of the many runs."""

    @abstractmethod
    def curve(self) -> httpx.Response:
        """Both losses of the long run at every epoch."""

    @abstractmethod
    def live_delays(self, page: Page) -> list[float]:
        """For each epoch of a run under way, the seconds until the page's chart showed it."""

    def settle(self) -> None:
        """Wait for what goes on after the first page has been served."""
        time.sleep(5)

    def memory(self) -> int:
        """Proportional set size of all the server's processes, in which a shared page counts once."""
        return sum(
            each.memory_full_info().pss for each in [self.server, *self.server.children(recursive=True)]
        )

    @contextmanager
    def serving(self) -> Iterator[float]:
        """Gives the seconds from the command to the first page."""
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        with (
            httpx.Client(base_url=self.url, trust_env=False, timeout=GIVE_UP_SECONDS) as self.http,
            (self.folder / "server.log").open("w+") as log,
        ):
            started = time.perf_counter()
            options = {"cwd": self.folder, "env": self.environment, "stdout": log, "stderr": log}
            with running(self.command(port), **options) as self.server:
                while not self._answers():
                    if self.server.poll() is not None or time.perf_counter() > started + GIVE_UP_SECONDS:
                        raise RuntimeError(f"{self.name} did not start:\n{Path(log.name).read_text()}")
                    time.sleep(0.01)
                yield time.perf_counter() - started

    def _answers(self) -> bool:
        with suppress(httpx.TransportError):
            return self.http.get("/").is_success
        return False


def delays(log: Path, drawings: list[tuple[float, int]]) -> list[float]:
    """From a log of "epoch N TIME" lines, and the moments of drawings with the last epoch that each showed.

    Only epochs between the first drawing and the last count: the page was open, and they were waited for.
    """
    lines = [line.split() for line in log.read_text().splitlines()[:-1] if line.startswith("epoch ")]
    found, remaining = [], iter(drawings)
    drawn, last = opened, _ = next(remaining)
    for _, epoch, finished in lines:
        if float(finished) > opened and int(epoch) <= drawings[-1][1]:
            while last < int(epoch):
                drawn, last = next(remaining)
            found.append(drawn - float(finished))
    return found
