"""Writes the reference tables of the manual from the declarations in the code: `python -m docs.reference`."""

import json
from collections.abc import Collection, Iterable, Mapping
from itertools import product
from pathlib import Path
from typing import Any

import click
from pydantic import BaseModel

from lastlook import cli
from lastlook.families.family import HUGE, WIDE, Family, Shape
from lastlook.families.registry import trained_families
from lastlook.protocol.experiment import SplitSpec
from lastlook.schemas import requests
from lastlook.schemas.search import SearchSpace
from lastlook.store.workspace import Workspace
from lastlook.tables.read.options import ReadOptions
from lastlook.web.app import create_app

DOCS = Path(__file__).parent
MARK = "<!-- The rest is written by `python -m docs.reference`. -->\n"
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
# The smallest and the largest tables, between which a default that follows the size must differ.
SHAPES = [Shape(*each) for each in product((100, HUGE), (10, WIDE + 1), (0, 2, 100))]
BY_SIZE = "[by table size](quality.md#defaults-that-follow-the-tables-size)"
PROPOSED = "[the earlier or the proposed split](splits.md#splits)"


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |\n" for line in lines)


def values(schema: dict[str, Any]) -> str:
    if "anyOf" in schema:
        return " or ".join(map(values, schema["anyOf"]))
    if "enum" in schema or "const" in schema:
        return ", ".join(map(literal, schema.get("enum", [schema.get("const")])))
    if schema.get("type") == "array":
        most = f"up to {schema['maxItems']} " if "maxItems" in schema else ""
        return f"list of {most}({values(schema['items'])})"
    bounds = [f"{sign} {schema[key]:,.12g}" for key, sign in BOUNDS.items() if key in schema]
    return " ".join([schema.get("type", "object"), " and ".join(bounds)]).strip()


def literal(value: Any) -> str:
    return f"`{json.dumps(value)}`"


def default(field: dict[str, Any]) -> str:
    return literal(field["default"]) if "default" in field else "required"


def fields(
    title: str,
    model: type[BaseModel],
    without: Collection[str] = (),
    defaults: Mapping[str, str] | None = None,
) -> str:
    """`defaults` replace the declared ones."""
    rows = [
        [f"`{name}`", (defaults or {}).get(name, default(field)), values(field), field["description"]]
        for name, field in model.model_json_schema()["properties"].items()
        if name not in without
    ]
    return f"\n## {title}\n\n" + table(["Setting", "Default", "Values", "Meaning"], rows)


def plain_run(family: Family[Any]) -> dict[str, str]:
    """What a run gets when it gives no settings. A declared default is often overridden by the family."""
    runs = [family.resolve({}, shape).model_dump() for shape in SHAPES]
    return {
        name: literal(value) if all(run[name] == value for run in runs) else BY_SIZE
        for name, value in runs[0].items()
    }


def settings() -> str:
    trained = trained_families()
    families = [
        fields(f"{family.label} (`{name}`)", family.settings, ["model"], plain_run(family))
        for name, family in trained.items()
    ]
    seeds = ", ".join(f"{literal(family.default_seeds)} for `{name}`" for name, family in trained.items())
    return "".join(
        [
            fields("Reading a file", ReadOptions),
            fields("Experiment", requests.ExperimentRequest),
            fields("Split", SplitSpec, defaults={"method": PROPOSED}),
            fields("Saying whether a table holds used rows", requests.AnswerRequest),
            fields("Any run or search", requests.Launch, defaults={"seeds": seeds}),
            *families,
            fields("Search", SearchSpace, ["model"]),
            fields("Nested cross-validation", requests.NestedRequest),
            fields("Raising a budget", requests.BudgetRaise),
            fields("Plan and unlock", requests.UnlockRequest),
        ]
    )


def routes() -> str:
    paths = create_app(Workspace(Path())).openapi()["paths"]
    rows = [
        [f"`{method.upper()} {path.removeprefix('/api')}`", operation["description"]]
        for path, methods in paths.items()
        for method, operation in methods.items()
    ]
    return "\n## Routes\n\n" + table(["Call, under `/api`", "What it does"], rows)


def commands() -> str:
    sections = []
    for name, command in cli.main.commands.items():
        text = command.get_help(click.Context(command, info_name=f"lastlook {name}", terminal_width=100))
        sections.append(f"\n## {name}\n\n```text\n{text}\n```\n")
    return "".join(sections)


def pages() -> dict[Path, str]:
    """Each page as it should be: its own opening, then its tables."""
    tables = {"settings.md": settings(), "api.md": routes(), "commands.md": commands()}
    return {
        DOCS / name: (DOCS / name).read_text().partition(MARK)[0] + MARK + text
        for name, text in tables.items()
    }


if __name__ == "__main__":
    for path, content in pages().items():
        path.write_text(content)
