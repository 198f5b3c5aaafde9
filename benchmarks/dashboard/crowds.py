"""Lastlook under load: many watchers, and many live curves."""

import selectors
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from threading import Event, Thread

import numpy as np
from playwright.sync_api import Page

from benchmarks import product
from benchmarks.dashboard.ours import WATCH_CHART, WORKERS, Lastlook

WATCHERS = 50
CURVES = 60
SECONDS = 15
# How long an input would wait, had it come at any of many moments.
WATCH_WAITS = """() => {
  window.waits = [];
  let due = performance.now();
  setInterval(() => {
    for (const now = performance.now(); due < now; due += 10) waits.push((now - due) / 1000);
  });
}"""


@contextmanager
def watchers(port: int, paths: list[str]) -> Iterator[None]:
    """Bare sockets that drain event streams, so that the cores are left to the server and its workers."""
    done, selector = Event(), selectors.DefaultSelector()
    received = dict.fromkeys(range(len(paths)), 0)

    def drain() -> None:
        while not done.wait(0.02):
            for key, _ in selector.select(0):
                received[key.data] += key.fileobj.recv(2**20).count(b"event: curves")

    with ExitStack() as stack:
        for index, path in enumerate(paths):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            connection.sendall(f"GET {path} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\n\r\n".encode())
            selector.register(connection, selectors.EVENT_READ, index)
        reader = Thread(target=drain)
        reader.start()
        stack.callback(reader.join)
        stack.callback(done.set)
        yield
    assert min(received.values()) > SECONDS, "a watcher was starved of epochs"


def watched_pages(ours: Lastlook) -> list[list[str]]:
    """Half the watchers follow the search, and the others one of its runs each, as their pages would."""
    experiment = product.cancer_experiment(ours.api, "Watched")
    search = product.keep_workers_busy(ours.api, experiment, fits=6 * WORKERS)
    events = f"/api/experiments/{experiment['id']}/events?runs={experiment['baseline_id']}"
    of_runs = [f"{events}&points=2000&runs={run}" for run in search["run_ids"]]
    of_search = [f"{events}&points=400&search_id={search['id']}"] * len(of_runs)
    pages = {
        "first page": "/",
        "experiment": f"/experiments/{experiment['id']}",
        "search": f"/searches/{search['id']}",
        "run": f"/runs/{search['run_ids'][0]}",
    }
    times = {name: [] for name in pages}
    with watchers(ours.http.base_url.port, ((of_runs + of_search) * WATCHERS)[:WATCHERS]):
        time.sleep(2)
        end = time.monotonic() + SECONDS
        while time.monotonic() < end:
            for name, path in pages.items():
                times[name].append(product.seconds(partial(ours.http.get, path)))
                time.sleep(0.02)
    product.stop_search(ours.api, search)
    return [
        [f"{WATCHERS} watchers, busy workers: {name}, 95th percentile", _ms(took, 95), "100 ms"]
        for name, took in times.items()
    ]


def many_curves(ours: Lastlook, page: Page) -> list[list[str]]:
    search = product.keep_workers_busy(ours.api, product.cancer_experiment(ours.api, "Curves"), CURVES)
    page.add_init_script(WATCH_CHART)
    page.goto(f"{ours.url}/searches/{search['id']}")
    page.wait_for_function("() => drawings.length > 1")
    page.evaluate(WATCH_WAITS)
    page.wait_for_timeout(1000 * SECONDS)
    waits, drawings = page.evaluate("[waits, drawings]")
    page.goto("about:blank")
    product.stop_search(ours.api, search)
    wait = f"{_ms(waits, 50)}, {_ms(waits, 95)}, {_ms(waits, 100)}"
    between = np.diff([moment for moment, _ in drawings])
    return [
        [f"{CURVES} live curves: an input's wait, median, 95th percentile, longest", wait, "responsive"],
        [f"{CURVES} live curves: between drawings, median", _ms(between, 50), ""],
    ]


def _ms(seconds: list[float], percentile: int) -> str:
    return f"{1000 * np.percentile(seconds, percentile):.0f} ms"
