"""MLflow and Trackio: installed apart, on loopback, in temporary folders, and kept from calling home."""

import os
import re
import subprocess
import venv
from abc import abstractmethod
from pathlib import Path

import httpx
from playwright.sync_api import Page, Response

from benchmarks.dashboard.contender import Contender, Sizes, View, delays, running
from testbed.server import wait_for

ENVIRONMENT = Path(__file__).parents[2] / ".venv-peers"
BIN = ENVIRONMENT / "bin"
PACKAGES = ("mlflow==3.19.*", "trackio==0.47.*")
PRIVATE = {
    "DO_NOT_TRACK": "true",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_UPDATE_CHECK": "1",
    "GRADIO_SHARE": "False",
    "TRACKIO_RECORD_PROVENANCE": "0",
    # `trackio show` always opens a browser, and this one does nothing.
    "BROWSER": "true",
}
# Neither chart says what it shows, so their looks are compared.
WATCH_CHART = """(selector) => {
  window.changes = [];
  let before;
  setInterval(() => {
    const chart = document.querySelector(selector);
    const now = chart?.toDataURL?.() ?? chart?.innerHTML;
    if (now && now !== before) changes.push(Date.now() / 1000);
    before = now;
  }, 40);
}"""


def install() -> None:
    if not all((BIN / name).exists() for name in ("mlflow", "trackio")):
        venv.create(ENVIRONMENT, with_pip=True)
        subprocess.run([BIN / "pip", "install", "--quiet", *PACKAGES], check=True)


class Peer(Contender):
    live_seconds: float
    curve_requests: str

    def __init__(self, folder: Path, sizes: Sizes) -> None:
        super().__init__(folder, sizes)
        # Nothing is inherited, so no token or address of the user's can reach them.
        self.environment = PRIVATE | {
            "PATH": f"{BIN}{os.pathsep}{os.defpath}",
            "HOME": str(self.folder),
            "TMPDIR": str(self.folder),
            "TRACKIO_DIR": str(self.folder),
            "MLFLOW_TRACKING_URI": f"sqlite:///{self.folder}/mlflow.db",
        }

    def logger(self, *arguments: object) -> list[str]:
        script = Path(__file__).with_name("peer_logging.py")
        return [str(part) for part in (BIN / "python", "-P", script, self.name, *arguments)]

    def populate(self) -> None:
        for job in (("many", self.sizes.runs), ("long", self.sizes.epochs)):
            options = {"cwd": self.folder, "env": self.environment, "capture_output": True, "text": True}
            done = subprocess.run(self.logger(*job), **options)
            assert done.returncode == 0, done.stderr

    @abstractmethod
    def live_page(self) -> View:
        """The page and chart of the run that is being logged."""

    def live_delays(self, page: Page) -> list[float]:
        """A drawing is the first change of the chart after a response, and shows that response's epochs."""
        log, responses = self.folder / "epochs.log", list[Response]()
        page.on("response", lambda each: self.curve_requests in each.url and responses.append(each))
        with (
            log.open("w") as output,
            running(self.logger("live"), cwd=self.folder, env=self.environment, stdout=output),
        ):
            wait_for(lambda: "epoch 20 " in log.read_text())
            view = self.live_page()
            page.goto(self.url + view.path)
            page.evaluate(WATCH_CHART, view.selector)
            page.wait_for_selector(view.selector)
            page.wait_for_timeout(1000 * self.live_seconds)
        changes, drawings = page.evaluate("changes"), {}
        for response in list(responses):
            timing = response.request.timing
            arrived = (timing["startTime"] + timing["responseStart"]) / 1000
            steps = re.findall(r'"step": ?"?(\d+)', response.text())
            if steps and (drawn := next((moment for moment in changes if moment > arrived), None)):
                drawings[drawn] = max(map(int, steps))
        return delays(log, sorted(drawings.items()))


class Mlflow(Peer):
    name = "MLflow"
    first_page = View("/", "a[href*='experiments/1']")
    ranking_page = View(
        "/#/experiments/1/runs?orderByKey=metrics.%60val_loss%60&orderByAsc=true", ".ag-row a[href*='/runs/']"
    )
    live_seconds = 35
    curve_requests = "get-history-bulk"

    def command(self, port: int) -> list[str]:
        store = f"--backend-store-uri={self.environment['MLFLOW_TRACKING_URI']}"
        return [str(BIN / "mlflow"), "server", "--host=127.0.0.1", f"--port={port}", store]

    def settle(self) -> None:
        """Its job runners go on starting long after the first page."""

        def is_idle() -> bool:
            before = self.memory()
            super(Mlflow, self).settle()
            return self.memory() < 1.01 * before

        wait_for(is_idle)
        self.long_run = self._search("2").json()["runs"][0]["info"]["run_id"]

    def _search(self, experiment: str, **query: object) -> httpx.Response:
        return self.http.post("/api/2.0/mlflow/runs/search", json={"experiment_ids": [experiment], **query})

    def ranking(self) -> httpx.Response:
        return self._search("1", order_by=["metrics.val_loss ASC"], max_results=50)

    def curve(self) -> httpx.Response:
        for key in ("train_loss", "val_loss"):
            query = {"run_id": self.long_run, "metric_key": key, "max_results": self.sizes.epochs}
            response = self.http.get("/api/2.0/mlflow/metrics/get-history", params=query).raise_for_status()
        return response

    def live_page(self) -> View:
        run = self._search("3").json()["runs"][0]["info"]["run_id"]
        return View(f"/#/experiments/3/runs/{run}/model-metrics", ".js-plotly-plot .scatterlayer")


class Trackio(Peer):
    name = "Trackio"
    first_page = View("/settings", "nav")
    ranking_page = View("/runs?project=many", ".runs-table tbody tr")
    live_seconds = 15
    curve_requests = "get_logs"

    def command(self, port: int) -> list[str]:
        self.environment["GRADIO_SERVER_PORT"] = str(port)
        return [str(BIN / "trackio"), "show", "--host=127.0.0.1"]

    def settle(self) -> None:
        super().settle()
        [self.long_run] = self._call("get_runs_for_project", project="long").json()["data"]

    def _call(self, name: str, **arguments: object) -> httpx.Response:
        return self.http.post(f"/api/{name}", json=arguments)

    def ranking(self) -> httpx.Response:
        """It has no ranking, but it takes SQL."""
        score = "json_extract(CAST(metrics AS TEXT), '$.val_loss')"
        query = f"SELECT run_name, {score} AS score FROM metrics ORDER BY score LIMIT 50"
        return self._call("query_project", project="many", query=query)

    def curve(self) -> httpx.Response:
        runs = [{"run": self.long_run["name"], "run_id": self.long_run["id"]}]
        return self._call("get_logs_batch", project="long", runs=runs, max_points=self.sizes.epochs)

    def live_page(self) -> View:
        return View("/?project=live", ".plot canvas")
