"""Commands that work on a bundle, with no server or workspace: predict and reproduce."""

import subprocess
import sys
from pathlib import Path

import click

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def _run_offline(*arguments: object) -> None:
    """Models run in the worker's package, which is never imported here."""
    # -P keeps the working folder, which may hold anything, off the import path.
    sys.exit(subprocess.call([sys.executable, "-P", "-m", "lastlook_worker.offline", *map(str, arguments)]))


@click.command()
@click.argument("bundle", type=FILE)
@click.argument("file", type=FILE)
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    default="-",
    help="The CSV file to write. The default is standard output.",
)
def predict(bundle: Path, file: Path, output: Path) -> None:
    """Predict for the rows of FILE with a downloaded BUNDLE."""
    if output.exists() and (output.samefile(bundle) or output.samefile(file)):
        raise click.UsageError(f"Writing to {output} would destroy an input. Choose another name.")
    _run_offline("predict", "--", bundle, file, output)


@click.command()
@click.argument("bundle", type=FILE)
@click.argument("file", type=FILE)
@click.argument("test_file", type=FILE, required=False)
def reproduce(bundle: Path, file: Path, test_file: Path | None) -> None:
    """Retrain BUNDLE from FILE, its original table, and say whether the numbers match.

    TEST_FILE is the experiment's separate test file, if it had one.
    """
    _run_offline("reproduce", "--", bundle, file, *filter(None, [test_file]))


COMMANDS: list[click.Command] = [predict, reproduce]
