"""The dashboard beside MLflow and Trackio, each as its own command starts it, one at a time, on loopback.

Each holds 2,000 runs of one epoch and one run of 10,000. Lastlook trains them, launched through its API; the
peers get theirs through their Python clients, in SQLite. Times are wall-clock medians after a warm-up.

- Live: from the moment at which an epoch finishes in the training process to the first painted frame that
  holds it, for every epoch while the page is open. Lastlook's worker prints that moment, so the rest of the
  slice, the commit, the poll and the drawing all count. It trains three seeds as fast as it can; the peers
  log ten epochs a second and train nothing.
- Launch: from the click to the first painted frame with a point, in a browser with an empty cache.
- API: until the whole body has arrived. MLflow needs a request for each of the two losses. Trackio has no
  ranking, and is sent SQL for names and scores alone.
- Page: from navigation to the first frame with the table's rows, with scripts and styles cached.
- Start: from the command to the answer for `/`, with the runs already stored.
- Memory: in MB of 2**20 bytes, as Linux reports it: resident for Lastlook's server, and proportional set size
  for several processes. All of a peer's processes count as its server.
- First load: bytes on the wire for a page without charts, with an empty cache.
- Half the watchers hold a run page's stream. The others hold a search page's, and load that page again
  whenever a browser would. Meanwhile one more client asks for pages in turn, 20 ms apart.
- An input's wait is how late the page's main thread is for moments 10 ms apart.
"""

import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import click
import httpx
import numpy as np
from playwright.sync_api import Browser
from playwright.sync_api import Error as BrowserError

from benchmarks import product
from benchmarks.dashboard import crowds, peers
from benchmarks.dashboard.browser import PATIENCE_SECONDS, chromium, load_seconds, new_page, transferred
from benchmarks.dashboard.contender import Contender, Sizes, View
from benchmarks.dashboard.ours import Lastlook

CONTENDERS = {each.name: each for each in (Lastlook, peers.Mlflow, peers.Trackio)}
MB = 2**20
# A title, a unit with its size in seconds or bytes, and the target.
ROWS = {
    "live median": ("Epoch finished to chart changed, median", "s", 1, ""),
    "live": ("The same, 95th percentile", "s", 1, "0.2 s"),
    "launch": ("Launch click to first point", "s", 1, "0.4 s"),
    "ranking": ("{runs:,} runs, first page sorted by score, API", "ms", 1e-3, "25 ms"),
    "page": ("The same as a page", "s", 1, "0.5 s"),
    "curve": ("A {epochs:,}-epoch curve, whole", "ms", 1e-3, "20 ms"),
    "start": ("Start to first page", "s", 1, "0.7 s"),
    "idle server": ("Idle memory after the start, server", "MB", MB, "120 MB"),
    "idle": ("The same, with Lastlook's two workers", "MB", MB, "800 MB"),
    "used server": ("Idle memory after the jobs above, server", "MB", MB, "150 MB"),
    "used": ("The same, with Lastlook's two workers", "MB", MB, "800 MB"),
    "load": ("First load, without charts", "kB", 1e3, "100 kB"),
}

Figures = dict[str, float | str]


def answer_seconds(request: Callable[[], httpx.Response]) -> float:
    return median([product.seconds(lambda: request().raise_for_status()) for _ in range(14)][3:])


def memory(contender: Contender, when: str) -> Figures:
    whole = contender.memory()
    server = contender.server.memory_info().rss if isinstance(contender, Lastlook) else whole
    return {when: whole, f"{when} server": server}


def ranking_page(contender: Contender, browser: Browser) -> float | str:
    with new_page(browser) as page:
        failures = []
        page.on("requestfailed", lambda request: failures.append(request.failure))
        try:
            return median(load_seconds(page, contender.url, contender.ranking_page, turns=3))
        except BrowserError:
            cause = f", {len(failures):,} requests ending in {failures[0]}" if failures else ""
            return f"fails: no rows in {PATIENCE_SECONDS} s{cause}"


def measure(contender: Contender, browser: Browser) -> tuple[Figures, list[list[str]]]:
    """Its column of the comparison, and the rows that only Lastlook has."""
    starts, own = [], []
    for _ in range(2):
        with contender.serving() as seconds:
            starts.append(seconds)
    with contender.serving() as seconds:
        contender.settle()
        figures = memory(contender, "idle") | {"start": median([*starts, seconds])}
        figures |= {"ranking": answer_seconds(contender.ranking), "curve": answer_seconds(contender.curve)}
        with new_page(browser) as page:
            figures["load"] = sum(transferred(page, contender.url, contender.first_page).values())
        with new_page(browser) as page:
            figures["live median"], figures["live"] = np.percentile(contender.live_delays(page), [50, 95])
        figures["page"] = ranking_page(contender, browser)
        if isinstance(contender, Lastlook):
            figures["launch"] = launch_seconds(contender, browser)
        figures |= memory(contender, "used")
        if isinstance(contender, Lastlook):
            own = only_ours(contender, browser)
    return figures, own


def launch_seconds(ours: Lastlook, browser: Browser) -> float:
    times = []
    for _ in range(5):
        with new_page(browser) as page:
            times.append(ours.click_to_first_point(page))
    return median(times)


def only_ours(ours: Lastlook, browser: Browser) -> list[list[str]]:
    with new_page(browser) as page:
        chart = View(f"/runs/{ours.long_run['id']}", "#curves .js-plotly-plot")
        loads = [transferred(page, ours.url, view) for view in (ours.first_page, chart, chart)]
        sizes = [sum(size for address, size in load.items() if "plotly" in address) for load in loads]
        plotly = ", ".join(f"{size / 1000:,.0f} kB" for size in sizes)
    rows = [["plotly on the wire: first page, first chart, next chart", plotly, "only once, where used"]]
    rows += crowds.watched_pages(ours)
    with new_page(browser) as page:
        return rows + crowds.many_curves(ours, page)


def cell(figure: float | str, ours: float | str | None, unit: str, size: float) -> str:
    if isinstance(figure, str):
        return figure
    shown = f"{figure / size:,.{2 if unit == 's' else 0}f} {unit}"
    return shown if ours is None or isinstance(ours, str) else f"{shown} ({figure / ours:.1f}×)"


def report(columns: dict[str, Figures], sizes: Sizes) -> None:
    ours, rows = columns.get(Lastlook.name, {}), []
    for key, (title, unit, size, target) in ROWS.items():
        cells = [
            cell(figures.get(key, "launches no runs"), None if figures is ours else ours.get(key), unit, size)
            for figures in columns.values()
        ]
        rows.append([title.format(**sizes._asdict()), *cells, target])
    print("In brackets, a peer's figure divided by Lastlook's.\n")
    product.print_table(["Measure", *columns, "Target"], rows)


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(CONTENDERS), case_sensitive=False))
@click.option("--runs", default=2_000)
@click.option("--epochs", default=10_000)
def main(names: tuple[str, ...], runs: int, epochs: int) -> None:
    sizes, columns, own = Sizes(runs, epochs), {}, []
    if names != (Lastlook.name,):
        peers.install()
    with tempfile.TemporaryDirectory() as folder:
        contenders = [CONTENDERS[name](Path(folder), sizes) for name in names or CONTENDERS]
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda contender: contender.populate(), contenders))
        with chromium() as browser:
            for contender in contenders:
                columns[contender.name], rows = measure(contender, browser)
                own += rows
    report(columns, sizes)
    if own:
        product.print_table(["Measure", Lastlook.name, "Target"], own)


if __name__ == "__main__":
    main()
