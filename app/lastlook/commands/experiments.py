"""Commands that go through the API: run and unlock."""

import sys
from pathlib import Path
from typing import Any

import click

from lastlook.commands.workspace import home_option, stop_on_signals
from lastlook.errors import LastlookError

OTHER_SPLIT = (
    "This split differs from the one that the file was made from, so the scores will too. The table has "
    "changed, or one of the two splits kept the rows of an earlier experiment in its workspace."
)

url_option = click.option(
    "--url",
    envvar="LASTLOOK_URL",
    help="The server, or LASTLOOK_URL. By default the one on --home, which is started if need be.",
)
token_option = click.option("--token", envvar="LASTLOOK_TOKEN", help="The server's token, or LASTLOOK_TOKEN.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print only JSON on standard output.")


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@url_option
@home_option
@token_option
@json_option
def run(file: Path, url: str | None, home: Path, token: str | None, as_json: bool) -> None:
    """Create the experiment in FILE, train its runs and rank them. The test set stays locked."""
    from lastlook.commands import running, servers, terminal
    from lastlook.schemas import experiment_file

    stop_on_signals()
    with terminal.harmless_errors():
        recipe = experiment_file.parse(file.read_bytes())
        with servers.connect(url, home, token) as client:
            experiment = running.start(client, recipe, file.parent)
            same_split = None
            if recipe.split_digest:
                same_split = recipe.split_digest == experiment_file.digest_of(experiment.split_rows())
            terminal.say(
                f"Experiment {experiment.id}, “{experiment.name}”: {client.url}/experiments/{experiment.id}",
                *(finding.message for finding in experiment.findings),
                None if experiment.test.fresh else experiment.test.message,
                OTHER_SPLIT if same_split is False else None,
                err=True,
            )
            runs, standing = terminal.follow(client, experiment), experiment.standing()
    if as_json:
        terminal.show_json(
            {"experiment": experiment, "runs": runs, "standing": standing, "same_split": same_split}
        )
    else:
        terminal.show_ranking(experiment, runs, standing)
    sys.exit(1 if any(each.status == "failed" for each in runs) else 0)


@click.command()
@click.argument("experiment_id", metavar="EXPERIMENT", type=click.IntRange(0))
@click.option("--run", "run_id", type=int, help="The run to be scored. By default the advised one.")
@click.option("--baseline", "baseline_id", type=int, help="The run to compare with, if not the baseline.")
@click.option("--refit/--no-refit", default=None, help="Train again on training and validation rows.")
@click.option("--epochs", type=int, help="The refit's epochs.")
@click.option("--seeds", type=click.Choice(["first", "all"]), help="The average of all seeds, or the first.")
@click.option("--threshold", type=float, help="The decision threshold, with two classes.")
@click.option(
    "--subgroup", "subgroups", multiple=True, help="A column to score the test rows by. Repeatable."
)
@click.option("--confirm", help="The experiment's name. It is asked for if not given.")
@url_option
@home_option
@token_option
@json_option
def unlock(
    experiment_id: int,
    run_id: int | None,
    confirm: str | None,
    url: str | None,
    home: Path,
    token: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Show the plan for experiment number EXPERIMENT, then open its test set, once."""
    from lastlook.commands import servers, terminal

    stop_on_signals()
    given = {name: value for name, value in options.items() if value is not None}
    with terminal.harmless_errors(), servers.connect(url, home, token) as client:
        experiment = client.experiment(experiment_id)
        if run_id is None:
            run_id = experiment.suggested().id
        plan = experiment.plan(run_id, **given)
        terminal.say(
            *plan.steps, *(check.message for check in plan.checks), plan.freshness.describe(), err=True
        )
        if confirm is None:
            terminal.say(f"This cannot be undone. To unlock, type the name “{experiment.name}”:", err=True)
            confirm = sys.stdin.readline()
        if not confirm.strip():
            raise LastlookError("No name was given, so nothing was opened.")
        final = experiment.unlock(run_id, confirm=confirm, digest=plan.digest, **given)
    if as_json:
        terminal.show_json(final)
    else:
        terminal.show_final(final, experiment.metric)


COMMANDS = [run, unlock]
