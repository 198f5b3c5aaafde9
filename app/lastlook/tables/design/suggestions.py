"""Defaults for a new experiment. No split exists yet, so all rows are looked at."""

import re

import numpy as np
import polars as pl
from pydantic import BaseModel

from lastlook.protocol.experiment import SplitSpec
from lastlook.protocol.task import Kind, TargetScale, Task
from lastlook.tables.design import roles, row_sets
from lastlook.tables.design.target_scale import reason_for_log
from lastlook.tables.value_text import words

TARGET_NAME = re.compile(r"(target|label|class|outcome|response|measured)( .*)?|y|survived|species|diagnosis")


class Suggestions(BaseModel):
    target: str
    task: Task
    classes: list[str]
    """The target's labels, also where the guess is regression; empty if they could not be classes."""
    positive_class: str | None
    left_out: dict[str, str]
    """Each column that is no feature by default, with the reason."""
    split: SplitSpec
    split_reason: str | None
    folds: int
    target_scale: TargetScale
    """The proposal. A request that names no scale gets the plain one."""
    target_scale_reason: str | None


def suggest(frame: pl.DataFrame, kinds: dict[str, Kind], target: str | None = None) -> Suggestions:
    table = roles.TypedColumns(frame, kinds)
    rows = np.arange(table.height)
    left_out = roles.left_out(table, list(table.columns), rows)
    if target is None:
        target = _likely_target(table, [name for name in table.columns if name not in left_out])

    column = table.column(target, field="target")
    values = column.filter(roles.has_value(column))
    classes = [] if roles.too_many_classes(values) else roles.class_labels(values)
    split, reason = proposed_split(table, target)
    for_log = reason_for_log(target, values.to_numpy()) if kinds[target] == "number" else None
    return Suggestions(
        target=target,
        task=roles.guess_task(target, values),
        classes=classes,
        positive_class=roles.likely_positive(classes, values) if len(classes) == 2 else None,
        left_out={name: finding.message for name, finding in left_out.items() if name != target},
        split=split,
        split_reason=reason,
        folds=row_sets.usual_folds(table, split, round(len(values) * (1 - split.test_share))),
        target_scale="log" if for_log else "plain",
        target_scale_reason=for_log,
    )


def proposed_split(table: roles.TypedColumns, target: str) -> tuple[SplitSpec, str | None]:
    """The split that an experiment gets when it names none, and why, unless that is a random one."""
    others = [name for name in table.columns if name != target]
    return roles.propose_split(table, others, np.arange(table.height)) or (SplitSpec(), None)


def _likely_target(table: roles.TypedColumns, names: list[str]) -> str:
    """A column named like a target, or else the last that could be one."""
    possible = [name for name in names if table.kinds[name] in ("number", "category")]
    named = [name for name in possible if TARGET_NAME.fullmatch(words(name))]
    return (named or possible or list(table.columns))[-1]
