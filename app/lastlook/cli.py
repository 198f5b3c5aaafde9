"""The `lastlook` command."""

from typing import Any

import click

from lastlook.commands import bundles, experiments, workspace
from lastlook.errors import LastlookError


class PlainErrors(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (LastlookError, PermissionError) as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=PlainErrors)
@click.version_option(package_name="lastlook")
def main() -> None:
    """Launch and watch training runs on tables, and open the test set once."""


for command in (*workspace.COMMANDS, *experiments.COMMANDS, *bundles.COMMANDS):
    main.add_command(command)
