"""What `lastlook run` and `lastlook unlock` show. Names are users' text: never markup, never escapes."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click
from pydantic_core import to_jsonable_python
from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column, Table
from rich.text import Text

from lastlook.client import Client, Experiment, Final, Run
from lastlook.commands.words import explained, harmless
from lastlook.errors import LastlookError
from lastlook.families.registry import FAMILIES
from lastlook.protocol.formatting import show_interval, show_number
from lastlook.protocol.intervals import Estimate
from lastlook.protocol.metrics import METRICS
from lastlook.protocol.task import ACTIVE
from lastlook.schemas.responses import Standing

POLL_SECONDS = 0.25
WORKER_WAIT_SECONDS = 30


def say(*lines: str | None, err: bool = False) -> None:
    for line in filter(None, lines):
        click.echo(harmless(line), err=err)


@contextmanager
def harmless_errors() -> Iterator[None]:
    try:
        yield
    except LastlookError as error:
        raise click.ClickException(explained(error)) from error


def show_json(document: Any) -> None:
    click.echo(json.dumps(to_jsonable_python(document), indent=2))


def follow(client: Client, experiment: Experiment) -> list[Run]:
    """The runs once all have ended. Meanwhile a bar for each family counts its fits, on standard error."""
    columns = (
        TextColumn("{task.description}"),
        BarColumn(),
        MofNCompleteColumn(),
        "fits",
        TimeElapsedColumn(),
    )
    warn_at = time.monotonic() + WORKER_WAIT_SECONDS
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as progress:
        bars = {model: progress.add_task(family.label, visible=False) for model, family in FAMILIES.items()}
        while True:
            asked = time.monotonic()
            runs = experiment.runs(archived=True)
            for model, bar in bars.items():
                ended = [fit.ending is not None for run in runs if run.model == model for fit in run.fits]
                progress.update(bar, total=len(ended), completed=sum(ended), visible=bool(ended))
            if not any(run.status in ACTIVE for run in runs):
                return runs
            if asked > warn_at and not client.health().workers:
                progress.console.print("No worker is running. The runs wait for one: `lastlook worker`.")
                warn_at = float("inf")
            # A long list of runs is asked for less often, to leave the cores to the workers.
            time.sleep(max(POLL_SECONDS, 20 * (time.monotonic() - asked)))


def _show_table(headings: Sequence[str], rows: Sequence[Sequence[object]], names: int = 0) -> None:
    """Only the column of `names` is wrapped, because a number in pieces cannot be read. A tuple is lines."""

    def cell(value: object) -> Text:
        lines = value if isinstance(value, tuple) else [value]
        return Text("\n".join(harmless(str(line)) for line in lines if line is not None))

    columns = (
        Column(heading, overflow="fold", no_wrap=place != names) for place, heading in enumerate(headings)
    )
    table = Table(*columns, box=box.SIMPLE_HEAD, collapse_padding=True, pad_edge=False)
    for row in rows:
        table.add_row(*map(cell, row))
    Console().print(table)


def _estimate(estimate: Estimate | None) -> tuple[str, ...]:
    """The value, and its interval beneath."""
    if estimate is None:
        return ()
    has_ends = estimate.low is not None or estimate.high is not None
    interval = show_interval(estimate).partition(", ")[0] if has_ends else "no interval"
    return show_number(estimate.value), f"({interval})"


def show_ranking(experiment: Experiment, runs: Sequence[Run], standing: Standing) -> None:
    def shown(value: float | None, digits: int) -> str | None:
        return None if value is None else show_number(value, digits)

    _show_table(
        ["Rank", "Run", "Name", f"Validation {METRICS[experiment.metric].label}", "Seed\nspread", "Status"],
        [(run.rank, run.id, run.name, shown(run.score, 4), shown(run.spread, 2), run.status) for run in runs],
        names=2,
    )
    say(*(f"“{run.name}” failed. {run.error}" for run in runs if run.status == "failed"))
    say(standing.versus.message if standing.versus else None, standing.caution)
    say(
        "Validation scores are for choosing, and flatter the winner. The test set is still locked.",
        f"To open it, once: lastlook unlock {experiment.id} --run {standing.suggested.id}",
    )


def show_final(final: Final, metric: str) -> None:
    if final.awaited:
        return say(final.headline, "Finish it from the script that holds the model, or on the result's page.")

    sides = [result.metrics for result in final.results] + ([final.differences] if final.differences else [])
    _show_table(
        ["Test metric", *("Chosen run", "Baseline", "Difference")[: len(sides)]],
        [[METRICS[name].label, *(_estimate(side.get(name)) for side in sides)] for name in sides[0]],
    )
    if final.subgroups:
        _show_table(
            ["Subgroup", "Rows", f"Test {METRICS[metric].label}"],
            [
                [f"{each.column}: {each.level}", each.rows, _estimate(each.metrics.get(metric))]
                for each in final.subgroups
            ],
        )
    say(f"Scored on {final.test_rows}. In brackets: 95% intervals.", final.headline, *final.notes)
