"""The ranked table that the experiment and search pages share."""

from dataclasses import dataclass
from urllib.parse import urlencode

from pydantic import ConfigDict

from lastlook.actions.training import ranking
from lastlook.schemas.requests import RunQuery
from lastlook.schemas.responses import RankedRun
from lastlook.store.workspace import Workspace


class TableQuery(RunQuery):
    """A page's address may hold more, such as the tag that a newsletter adds to a link."""

    model_config = ConfigDict(extra="ignore")


@dataclass(frozen=True)
class RunTable:
    """`total` counts the runs that match. The baseline is among `runs` whether it matches or not."""

    query: RunQuery
    runs: list[RankedRun]
    total: int
    csv: str


def run_table(workspace: Workspace, experiment_id: int, query: RunQuery) -> RunTable:
    page = ranking.page(workspace, experiment_id, query)
    runs = page.items
    if not any(run.baseline for run in runs):
        # The baseline is always an experiment's first run.
        runs = ranking.page(workspace, experiment_id, RunQuery(sort="created", limit=1)).items + runs
        if query.sort == "score":
            ranked = sorted(
                (run for run in runs if run.rank), key=lambda run: run.rank or 0, reverse=query.reverse
            )
            runs = ranked + [run for run in runs if not run.rank]
    filters = urlencode(query.model_dump(exclude_defaults=True, exclude={"offset", "limit"}))
    return RunTable(query, runs, page.total, f"api/experiments/{experiment_id}/runs.csv?{filters}")
