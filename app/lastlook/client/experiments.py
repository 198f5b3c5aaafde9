"""A handle on an experiment."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import polars as pl

from lastlook.client import estimators, held
from lastlook.client.connection import Handle, wait_until
from lastlook.client.frames import TableLike
from lastlook.client.held import Development, Features, Held
from lastlook.client.reporter import Reporter
from lastlook.client.results import Final
from lastlook.client.runs import Run, Search, plot_curves, save
from lastlook.client.tracking import TrackedRun
from lastlook.families.outside import LoopSettings
from lastlook.families.registry import DEFAULT_FAMILY
from lastlook.protocol.task import ACTIVE
from lastlook.schemas.insight import Profile
from lastlook.schemas.responses import (
    Attempt,
    BudgetView,
    Comparison,
    ExperimentView,
    RunForm,
    RunPage,
    RunView,
    SearchPreview,
    SplitView,
    Standing,
)
from lastlook.schemas.results import PlanView

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

PAGE_SIZE = 1000
RANKING = {"rank", "id", "name", "model", "status", "score", "spread", "seconds", "baseline", "after_test"}


class _Page(RunPage):
    items: list[Run]  # type: ignore[assignment]


def _id(run: RunView | int) -> int:
    return run.id if isinstance(run, RunView) else run


class Experiment(ExperimentView, Handle):
    """A dataset, a target and a stored split, with the runs made on them."""

    @property
    def _path(self) -> str:
        return f"/experiments/{self.id}"

    def train(self, model: str = DEFAULT_FAMILY.name, **settings: Any) -> Run:
        """Launch a run, and return at once."""
        return self._api.post(Run, f"{self._path}/runs", {"model": model} | settings)

    def search(self, **space: Any) -> Search:
        """Launch a search over `grid` and `ranges`. Without arguments, the recommended one."""
        return self._api.post(Search, f"{self._path}/searches{'' if space else '/recommended'}", space)

    def fit(
        self,
        estimator: Any,
        name: str | None = None,
        *,
        seeds: int | list[int] | None = None,
        features: Features | None = None,
        again: RunView | int | None = None,
    ) -> Run:
        """Fit a scikit-learn estimator here, on each fold and seed. `again` rebuilds a run's models."""
        estimators.check(estimator, self.classes)
        development = Development(self._api, self, features)
        if again is not None:
            run = self._api.get(Run, f"/runs/{_id(again)}")
            self._api.held[run.id] = estimators.train(estimator, development, run, None)
            return run
        seeds = [estimators.own_seed(estimator)] if seeds is None else seeds
        body = {"name": name, "seeds": seeds, "settings": estimators.describe(estimator)}
        run = self._api.post(Run, f"{self._path}/outside-runs", body)
        reporter = Reporter(self._api, run.id)
        try:
            self._api.held[run.id] = estimators.train(estimator, development, run, reporter)
        except BaseException as error:
            reporter.abandon(
                f"{type(error).__name__}: {error}"[:2000] if isinstance(error, Exception) else None
            )
            raise
        reporter.finish()
        return run.refresh()

    def track(
        self,
        name: str | None = None,
        *,
        seeds: int | list[int] | None = None,
        features: Features = "encoded",
        again: RunView | int | None = None,
        **settings: Any,
    ) -> TrackedRun:
        """A run for your own loop to train. Takes `patience`, `min_delta`, `max_epochs` and `description`."""
        development = Development(self._api, self, features)
        if again is None:
            packages = estimators.package_versions("torch", "jax", "tensorflow", "keras", "numpy")
            declared = {"model": LoopSettings().model, "packages": packages} | settings
            body = {"name": name, "seeds": seeds, "settings": declared}
            run = self._api.post(TrackedRun, f"{self._path}/outside-runs", body)
        else:
            run = self._api.get(TrackedRun, f"/runs/{_id(again)}")
        self._api.held[run.id] = run._held = Held(development)
        run._is_new = again is None
        return run

    def development(self) -> pl.DataFrame:
        """The training and validation rows, with their ids and folds. This counts as developing on them."""
        return self._api.download(f"{self._path}/development")

    def add_predictions(self, predictions: TableLike, name: str | None = None, description: str = "") -> Run:
        """A run from validation predictions that were made anywhere."""
        fields = {"description": description} | ({"name": name} if name else {})
        return self._api.parse(
            Run, self._api.upload(f"{self._path}/outside-predictions", predictions, **fields)
        )

    def blend(self, *runs: RunView | int, name: str | None = None) -> Run:
        """Launch a weighted mean of these runs. It waits for those that are still training."""
        return self._api.post(Run, f"{self._path}/blends", {"run_ids": [*map(_id, runs)], "name": name})

    def preview_search(self, **space: Any) -> SearchPreview:
        """Count what `search` would launch."""
        if not space:
            return self._api.get(SearchPreview, f"{self._path}/searches/recommended")
        return self._api.post(SearchPreview, f"{self._path}/searches/preview", space)

    def wait(self, timeout: float | None = None) -> Self:
        """Until no run is queued or running."""
        wait_until(lambda: not any(self._count(status) for status in ACTIVE), timeout)
        return self.refresh()

    def _count(self, status: str) -> int:
        return self._api.get(RunPage, f"{self._path}/runs", status=status, archived=True, limit=1).total

    def runs(self, **query: Any) -> list[Run]:
        """The best first. Takes `model`, `status`, `search_id`, `text`, `archived`, `sort` and `reverse`."""
        runs: list[Run] = []
        while True:
            page = self._api.get(_Page, f"{self._path}/runs", **query, offset=len(runs), limit=PAGE_SIZE)
            runs += page.items
            if len(runs) >= page.total:
                return runs

    def ranking(self, **query: Any) -> pl.DataFrame:
        """`runs` as a table, with validation metrics and settings."""
        rows = [
            run.model_dump(include=RANKING)
            | {f"validation_{name}": value for name, value in run.metrics.items()}
            | run.settings.model_dump()
            for run in self.runs(**query)
        ]
        return pl.DataFrame(rows, infer_schema_length=None)

    def standing(self) -> Standing:
        """The best run against the baseline."""
        return self._api.get(Standing, f"{self._path}/standing")

    def suggested(self) -> Run:
        """Wait for all runs, then give the one that the standing advises."""
        return self._api.get(Run, f"/runs/{self.wait().standing().suggested.id}")

    def compare(self, *runs: RunView | int, baseline: RunView | int | None = None) -> Comparison:
        other = None if baseline is None else _id(baseline)
        return self._api.get(
            Comparison, f"{self._path}/comparison", runs=[*map(_id, runs)], baseline_id=other
        )

    def plot(self, *runs: RunView) -> "Figure":
        """The curves of these runs on one chart, with the baseline."""
        return plot_curves(self._api, self, runs)

    def history(self) -> pl.DataFrame:
        """Everything tried, with the best score so far against the fits spent."""
        return pl.DataFrame([each.model_dump() for each in self._attempts()], infer_schema_length=None)

    def plot_history(self) -> "Figure":
        from lastlook.client.figures import history_figure

        return history_figure(self, self._attempts())

    def _attempts(self) -> list[Attempt]:
        return self._api.get(list[Attempt], f"{self._path}/history")

    def searches(self) -> list[Search]:
        return self._api.get(list[Search], f"{self._path}/searches")

    def profile(self) -> Profile:
        """Histograms of the training rows, and the strongest single predictors."""
        return self._api.get(Profile, f"{self._path}/profile")

    def without(self, *features: str) -> "Experiment":
        """A new experiment like this one, on the same split, less these features."""
        return self._api.post(Experiment, f"{self._path}/variants", {"exclude": features})

    def split_rows(self) -> SplitView:
        """The row numbers of each set and fold."""
        return self._api.get(SplitView, f"{self._path}/split")

    def defaults(self) -> dict[str, RunForm]:
        return self._api.get(dict[str, RunForm], f"{self._path}/defaults")

    def budgets(self) -> list[BudgetView]:
        return self._api.get(list[BudgetView], f"{self._path}/budgets")

    def raise_budget(self, model: str, fits: int, reason: str) -> list[BudgetView]:
        body = {"model": model, "fits": fits, "reason": reason}
        return self._api.post(list[BudgetView], f"{self._path}/budgets", body)

    def plan(self, run: RunView | int, **plan: Any) -> PlanView:
        """What `unlock` would do, once the baseline is fitted. Nothing is opened."""
        self._wait_for_baseline()
        return self._api.post(PlanView, f"{self._path}/plan", {"run_id": _id(run)} | plan)

    def unlock(self, run: RunView | int, *, confirm: str, **plan: Any) -> Final:
        """Open the test set, once, and wait for the result. `confirm` is the experiment's name."""
        self._wait_for_baseline()
        body = {"run_id": _id(run), "confirm": confirm} | plan
        asked = {name: value for name, value in plan.items() if name != "digest"}
        ready = held.get_ready(self._api, self.plan(run, **asked).plan) if self._api.held else {}
        final = self._api.post(Final, f"{self._path}/final", body)._of(self)._completed(ready)
        self.refresh()
        return final

    def _wait_for_baseline(self) -> None:
        wait_until(lambda: self._api.get(RunView, f"/runs/{self.baseline_id}").status not in ACTIVE, None)

    def cancel_unlock(self) -> None:
        """Withdraw a plan while it is refitted, and the test rows are still unread."""
        self._api.send("POST", f"{self._path}/final/cancel")

    def final(self) -> Final:
        """The final result. Raises NotFoundError while the test set is locked."""
        return self._api.get(Final, f"{self._path}/final")._of(self)

    def report(self) -> dict[str, Any]:
        return json.loads(self._api.send("GET", f"{self._path}/report.json"))

    def save_report(self, path: str | Path) -> Path:
        """As one HTML file."""
        return save(self._api.send("GET", f"{self._path}/report.html"), path)

    def save_file(self, path: str | Path) -> Path:
        """As a file for `lastlook run`."""
        return save(self._api.send("GET", f"{self._path}/experiment.toml"), path)

    def delete(self) -> None:
        self._api.send("DELETE", self._path)
