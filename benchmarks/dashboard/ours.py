"""Lastlook as a contender."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import httpx
from playwright.sync_api import Page

from benchmarks import product
from benchmarks.dashboard.contender import Contender, View, delays, running
from lastlook.schemas.search import MAX_SEARCH_RUNS
from testbed.server import LASTLOOK, Api

WORKERS = 2
LIVE_SECONDS = 12
# Notes the last epoch of each drawing of the live chart, once the frame that holds it has been painted.
WATCH_CHART = """
window.drawings = [];
addEventListener("click", () => (window.clicked = Date.now() / 1000), true);
let shown;
const look = () => {
  const data = document.querySelector("#curves .js-plotly-plot")?.data;
  if (data && data !== shown) {
    const epoch = data.find(({ name }) => name === "Validation")?.x.at(-1);
    setTimeout(() => drawings.push([Date.now() / 1000, epoch]));
  }
  shown = data;
  requestAnimationFrame(look);
};
look();
"""


class Lastlook(Contender):
    name = "Lastlook"
    first_page = View("/", ".drop")
    workers = WORKERS

    def command(self, port: int) -> list[str]:
        options = [f"--home={self.folder}", f"--port={port}", f"--workers={self.workers}", "--no-browser"]
        return [*LASTLOOK, "serve", *options]

    @contextmanager
    def serving(self) -> Iterator[float]:
        with super().serving() as seconds, Api(self.url) as self.api:
            yield seconds

    def settle(self) -> None:
        # By the end of this, the last server's workers no longer count as alive.
        super().settle()
        product.wait_for_workers(self.api, self.workers)

    def populate(self) -> None:
        with self.serving():
            self.settle()
            self.many = product.cancer_experiment(self.api, "Many runs")
            self.few = product.cancer_experiment(self.api, "Few runs")
            for done in range(0, self.sizes.runs, MAX_SEARCH_RUNS):
                rates = range(done + 1, min(done + MAX_SEARCH_RUNS, self.sizes.runs) + 1)
                self.api.submit(
                    f"/experiments/{self.many['id']}/searches",
                    settings={"hidden": [8], "max_epochs": 1},
                    grid={"learning_rate": [rate / 100_000 for rate in rates]},
                    seeds=1,
                )
            long = product.ENDLESS | {"max_epochs": self.sizes.epochs}
            self.long_run = self.api.train(self.few, model="mlp", seeds=1, **long)
            self.api.settle(self.many)
        self.ranking_page = View(f"/experiments/{self.many['id']}", "#table-actions")

    def ranking(self) -> httpx.Response:
        return self.api.get(f"/experiments/{self.many['id']}/runs")

    def curve(self) -> httpx.Response:
        return self.api.get(f"/runs/{self.long_run['id']}/curves")

    def live_delays(self, page: Page) -> list[float]:
        """On a second server, whose only worker says when it finishes an epoch."""
        other = Lastlook(self.folder, self.sizes)
        other.workers, log = 0, other.folder / "epochs.log"
        module = "benchmarks.dashboard.stamped_worker"
        worker = [sys.executable, "-m", module, f"--home={other.folder}", "--name=stamped"]
        with other.serving(), log.open("w") as output, running(worker, stdin=subprocess.PIPE, stdout=output):
            experiment = product.cancer_experiment(other.api, "Live")
            run = other.api.launch(experiment, model="mlp", **product.ENDLESS)
            page.add_init_script(WATCH_CHART)
            page.goto(f"{other.url}/runs/{run['id']}")
            page.wait_for_function("() => drawings.length > 3")
            page.wait_for_timeout(1000 * LIVE_SECONDS)
            return delays(log, page.evaluate("drawings")[3:])

    def click_to_first_point(self, page: Page) -> float:
        """The user spends a moment over the form, and launches it as it is."""
        page.add_init_script(WATCH_CHART)
        page.goto(f"{self.url}/experiments/{self.few['id']}/launch")
        button = page.get_by_role("button", name="Launch", exact=True)
        button.hover()
        page.wait_for_timeout(1500)
        button.click()
        took = page.wait_for_function("() => drawings[0]?.[0] - clicked", polling=500).json_value()
        self.api.settle(self.few)
        return took
