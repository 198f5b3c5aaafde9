"""Handles on datasets and experiments."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

import polars as pl

from lastlook.client.connection import Handle, wait_until
from lastlook.client.runs import Final, Run, Search, plot_curves, save
from lastlook.families.registry import DEFAULT_FAMILY
from lastlook.protocol.task import ACTIVE
from lastlook.schemas.responses import (
    Attempt,
    BudgetView,
    Comparison,
    DatasetView,
    DoubtView,
    EarlierUse,
    ExperimentView,
    PlanView,
    RunForm,
    RunPage,
    RunView,
    SearchPreview,
    SplitView,
    Standing,
)
from lastlook.tables.design.suggestions import Suggestions

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

PAGE_SIZE = 1000
RANKING = {"rank", "id", "name", "model", "status", "score", "spread", "seconds", "baseline", "after_test"}


class _Page(RunPage):
    items: list[Run]  # type: ignore[assignment]


def _id(run: RunView | int) -> int:
    return run.id if isinstance(run, RunView) else run


class Dataset(DatasetView, Handle):
    """An uploaded table."""

    @property
    def _path(self) -> str:
        return f"/datasets/{self.id}"

    def create_experiment(self, name: str, target: str, **fields: Any) -> "Experiment":
        """Fix target, features and split. One that reuses earlier test rows needs `accept_reuse=True`."""
        body = {"name": name, "dataset_id": self.id, "target": target} | fields
        return self._api.post(Experiment, "/experiments", body)

    def suggestions(self, target: str | None = None) -> Suggestions:
        return self._api.get(Suggestions, f"{self._path}/suggestions", target=target)

    def earlier_use(self, target: str | None = None) -> EarlierUse | None:
        """What earlier experiments did with these rows."""
        return self._api.get(cast(Any, EarlierUse | None), f"{self._path}/earlier", target=target)

    def doubts(self) -> list[DoubtView]:
        """The used tables that this one resembles, although their rows could not be linked."""
        return self._api.get(list[DoubtView], f"{self._path}/doubts")

    def answer(self, *, same_rows: bool) -> None:
        """Say, on the record, whether it holds any of their rows."""
        for id in {doubt.dataset_id for doubt in self.doubts()}:
            self._api.send("POST", f"/datasets/{id}/answer", {"same_rows": same_rows})

    def reread(self, **options: Any) -> "Dataset":
        """The same file read with corrections, as a new dataset."""
        return self._api.post(Dataset, f"{self._path}/reread", options)

    def delete(self) -> None:
        self._api.send("DELETE", self._path)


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
        """What `unlock` would do. Nothing is opened."""
        return self._api.post(PlanView, f"{self._path}/plan", {"run_id": _id(run)} | plan)

    def unlock(self, run: RunView | int, *, confirm: str, **plan: Any) -> Final:
        """Open the test set, once, and wait for the result. `confirm` is the experiment's name."""
        body = {"run_id": _id(run), "confirm": confirm} | plan
        final = self._api.post(Final, f"{self._path}/final", body)._of(self).wait()
        self.refresh()
        return final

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
