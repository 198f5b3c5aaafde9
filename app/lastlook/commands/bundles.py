"""Commands that work on a bundle, with no server or workspace: predict, serve-model and reproduce."""

import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import click

import lastlook
from lastlook.commands.workspace import stop_on_signals
from lastlook.errors import LastlookError

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

encoding_option = click.option("--encoding", help="Of a text file, such as windows-1252. UTF-8 by default.")


@click.command()
@click.argument("bundle", type=FILE)
@click.argument("file", type=FILE)
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    default="-",
    help="The file to write: CSV, unless it ends in .json or .parquet. The default is standard output.",
)
@encoding_option
@click.option(
    "--options", default="{}", help="Other answers on how to read FILE, such as '{\"day_first\": true}'."
)
def predict(bundle: Path, file: Path, output: Path, encoding: str | None, options: str) -> None:
    """Predict for the rows of FILE with a downloaded BUNDLE."""
    from pydantic import ValidationError

    from lastlook.commands.words import explained, harmless
    from lastlook.export.warned import summary
    from lastlook.tables.read.options import ReadOptions
    from lastlook.tables.writing import TableFormat, write_table

    if output.exists() and (output.samefile(bundle) or output.samefile(file)):
        raise click.UsageError(f"Writing to {output} would destroy an input. Choose another name.")
    try:
        given = ReadOptions.model_validate_json(options).model_dump(exclude_none=True)
        table = lastlook.load(bundle).table(file, ReadOptions(**{"encoding": encoding} | given))
    except ValidationError as error:
        raise click.UsageError(f"An option is not valid: {error.errors()[0]['msg']}.") from None
    except LastlookError as error:
        raise click.ClickException(explained(error)) from None
    formats: dict[str, TableFormat] = {".json": "json", ".parquet": "parquet"}
    try:
        with click.open_file(output, "wb") as target:
            target.write(write_table(table, formats.get(output.suffix.lower(), "csv")))
    except OSError as error:
        raise click.FileError(str(output), error.strerror) from None
    for sentence in summary(table):
        click.echo(harmless(sentence), err=True)


@click.command("serve-model")
@click.argument("bundle", type=FILE)
@click.option("--host", default="127.0.0.1", help="Any but loopback needs a token.")
@click.option("--port", type=click.IntRange(0, 65535), default=8766, show_default=True, help="0 is any.")
@click.option("--token", envvar="LASTLOOK_TOKEN", help="Ask for this token. Also LASTLOOK_TOKEN.")
def serve_model(bundle: Path, host: str, port: int, token: str | None) -> None:
    """Answer requests for predictions from BUNDLE, as JSON."""
    from lastlook.web import model_server

    stop_on_signals()
    with suppress(KeyboardInterrupt):
        model_server.serve(lastlook.load(bundle), host, port, token or None)


@click.command()
@click.argument("bundle", type=FILE)
@click.argument("file", type=FILE)
@click.argument("test_file", type=FILE, required=False)
@encoding_option
def reproduce(bundle: Path, file: Path, test_file: Path | None, encoding: str | None) -> None:
    """Retrain BUNDLE from FILE, its original table, and say whether the numbers match.

    TEST_FILE is the experiment's separate test file, if it had one.
    """
    arguments = [*[f"--encoding={encoding}"] * bool(encoding), "--", bundle, file, *filter(None, [test_file])]
    # Training is in the worker's package. -P keeps the working folder, which may hold anything, off the path.
    sys.exit(subprocess.call([sys.executable, "-P", "-m", "lastlook_worker.offline", *map(str, arguments)]))


COMMANDS: list[click.Command] = [predict, serve_model, reproduce]
