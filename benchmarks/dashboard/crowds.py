"""Lastlook under load: many watchers, and many live curves."""

import socket
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import cycle, islice
from threading import Event

import numpy as np
from playwright.sync_api import Page

from benchmarks import product
from benchmarks.dashboard.contender import GIVE_UP_SECONDS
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


def watch(port: int, stream: str, reload: Callable[[], object], done: Event) -> int:
    """Counts the epochs' events. A bare socket leaves the cores to the server and its workers."""
    heard = 0
    with socket.create_connection(("127.0.0.1", port), GIVE_UP_SECONDS) as connection:
        connection.sendall(f"GET {stream} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\n\r\n".encode())
        while not done.is_set() and (received := connection.recv(2**20)):
            heard += received.count(b"event: curves")
            if b"event: changed" in received:
                reload()
    return heard


def watched_pages(ours: Lastlook) -> list[list[str]]:
    experiment = product.cancer_experiment(ours.api, "Watched")
    search = product.keep_workers_busy(ours.api, experiment, fits=6 * WORKERS)
    pages = {
        "first page": "/",
        "experiment": f"/experiments/{experiment['id']}",
        "search": f"/searches/{search['id']}",
        "run": f"/runs/{search['run_ids'][0]}",
    }
    events = f"/api/experiments/{experiment['id']}/events?runs={experiment['baseline_id']}"
    of_runs = [(f"{events}&points=2000&runs={run}", lambda: None) for run in search["run_ids"]]
    of_search = (f"{events}&points=400&search_id={search['id']}", partial(ours.http.get, pages["search"]))
    times, done, watchers = {name: [] for name in pages}, Event(), []
    with ThreadPoolExecutor(WATCHERS) as pool:
        try:
            for watcher in islice(cycle(of_runs + [of_search] * len(of_runs)), WATCHERS):
                watchers.append(pool.submit(watch, ours.http.base_url.port, *watcher, done))
                time.sleep(0.1)
            end = time.monotonic() + SECONDS
            while time.monotonic() < end:
                for name, path in pages.items():
                    times[name].append(
                        product.seconds(lambda path=path: ours.http.get(path).raise_for_status())
                    )
                    time.sleep(0.02)
        finally:
            done.set()
    assert min(watcher.result() for watcher in watchers) > SECONDS, "a watcher was starved of epochs"
    product.stop_search(ours.api, search)
    title = f"{WATCHERS} watchers, busy workers: {{}}, median and 95th percentile"
    return [
        [title.format(name), f"{_ms(took, 50)}, {_ms(took, 95)}", "100 ms"] for name, took in times.items()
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
