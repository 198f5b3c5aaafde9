"""Form fields, read from the declarations that the API checks requests against."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from pydantic import BaseModel

from lastlook.families.registry import FAMILIES
from lastlook.protocol.metrics import METRICS
from lastlook.tables.read.options import ENCODINGS, MARK_NAMES

# Any other choice is shown as it is spelled.
LABELS: dict[Any, str] = {
    **MARK_NAMES,
    **{name: metric.label for name, metric in METRICS.items()},
    **{name: family.label for name, family in FAMILIES.items()},
    "utf-8": "UTF-8",
    **ENCODINGS,
    "csv": "Text",
    "xlsx": "Workbook",
    "xls": "Workbook",
    "parquet": "Parquet",
    "arff": "ARFF",
    "sav": "SPSS",
    "dta": "Stata",
    "sas7bdat": "SAS",
    "xport": "SAS transport",
    True: "yes",
    False: "no",
    "relu": "ReLU",
    "gelu": "GELU",
    "silu": "SiLU",
    "adamw": "AdamW",
    "rmsprop": "RMSprop",
    "sgd": "SGD",
    "ordered": "in file order",
    "group": "by group",
    "time": "by time",
    "scaffold": "by molecular scaffold",
    "column": "as a column says",
    "morgan": "Morgan fingerprints",
    "both": "descriptors and fingerprints",
    "one_hot": "one-hot, with gaps filled",
    "smiles": "SMILES",
    "first": "the first declared seed",
    "all": "the average of all seeds",
}
# Larger bounds only keep absurd values out, and are not worth a reader's time.
LARGEST_SHOWN_BOUND = 1000


@dataclass(frozen=True)
class FormField:
    """`kind` is the value's JSON type. `choices` pairs values with their labels.

    `off` is what "off" or "none" stands for, as JSON, where that makes sense.
    """

    name: str
    title: str
    help: str
    expert: bool
    kind: str
    choices: list[tuple[Any, str]]
    bounds: str
    off: str | None


def labelled(values: Any) -> list[tuple[Any, str]]:
    return [(value, LABELS.get(value, str(value).replace("_", " "))) for value in values]


@cache
def fields_of(model: type[BaseModel]) -> dict[str, FormField]:
    properties = model.model_json_schema()["properties"]
    return {name: _field(name, declared) for name, declared in properties.items()}


def _field(name: str, declared: dict[str, Any]) -> FormField:
    variants = declared.get("anyOf", [declared])
    first = variants[0]
    kind = first.get("type", "object")
    values = [
        value for each in variants for value in ([each["const"]] if "const" in each else each.get("enum", []))
    ]
    values = values or declared.get("examples", [])
    low, high = (first.get(end, first.get(f"exclusive{end.title()}")) for end in ("minimum", "maximum"))
    return FormField(
        name=name,
        title=declared.get("title", name),
        help=declared.get("description", ""),
        expert=declared.get("expert", False),
        kind=kind,
        choices=labelled((True, False) if kind == "boolean" else values),
        bounds=f"{low:g} to {high:g}" if None not in (low, high) and high <= LARGEST_SHOWN_BOUND else "",
        off="null" if {"type": "null"} in variants else "0" if first.get("minimum") == 0 else None,
    )
