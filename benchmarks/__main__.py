"""Runs benchmarks by name, each in a process of its own, under a line on the hardware."""

import os
import pkgutil
import platform
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import click
import psutil

FOLDER = Path(__file__).parent
SPEED = ("training", "search", "dashboard", "growth")
# A module without a `main` is only a part of others.
BENCHMARKS = [
    module.name
    for module in pkgutil.iter_modules([str(FOLDER)])
    if module.name != "__main__"
    and (module.ispkg or "\ndef main(" in (FOLDER / f"{module.name}.py").read_text())
]


def hardware() -> str:
    facts = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", facts.read_text()) if facts.exists() else None
    return (
        f"{named[1] if named else platform.machine()}, {os.cpu_count()} logical cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GB; {platform.system()}, "
        f"Python {platform.python_version()}, torch {version('torch')}."
    )


@click.command(help=f"Run some of {', '.join(BENCHMARKS)}. By default: {', '.join(SPEED)}.")
@click.argument("names", nargs=-1, type=click.Choice(BENCHMARKS), metavar="[NAME]...")
def main(names: tuple[str, ...]) -> None:
    print(hardware())
    failed = []
    for name in names or SPEED:
        print(f"\n## {name.replace('_', ' ').capitalize()}\n", flush=True)
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], cwd=FOLDER.parent).returncode:
            failed.append(name)
    if failed:
        raise click.ClickException(f"These did not finish: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
