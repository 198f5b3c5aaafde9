"""What a user should know before the first run.

Nothing here reads a test row, and what involves the target reads training rows only.
"""

from collections.abc import Iterator

import numpy as np
import polars as pl

from lastlook.protocol.experiment import Finding, Schema
from lastlook.protocol.formatting import counted, listed
from lastlook.protocol.splits import TRAIN, VALIDATION, development
from lastlook.protocol.task import Array
from lastlook.tables.design import duplicates, roles
from lastlook.tables.design.leaks import find_leaks
from lastlook.tables.design.target_scale import reason_for_log

RARE_ROWS = 10
IMBALANCE = 4
MOST_LISTED = 20


def of_leaks(
    table: roles.TypedColumns, schema: Schema, units: Array, strata: Array | None, train: Array
) -> Iterator[Finding]:
    if schema.split.method in ("random", "column"):
        # Any column predicts a row from its repeats, so one of each is enough.
        train = np.sort(train[np.unique(units[train], return_index=True)[1]])
    for names in find_leaks(table, list(schema.features), schema.target, strata, train):
        gives, it = ("gives", "it") if len(names) == 1 else ("together give", "them")
        message = (
            f"{listed(names)} {gives} '{schema.target}' almost exactly on the training rows. If you will not "
            f"know {it} when a prediction is needed, the scores mean nothing: start again without {it}."
        )
        yield Finding(kind="leak", columns=names, message=message)


def of_classes(schema: Schema, training_strata: Array) -> Iterator[Finding]:
    counts = dict(
        zip(schema.classes, np.bincount(training_strata, minlength=len(schema.classes)), strict=True)
    )
    if rare := [label for label, count in counts.items() if count < RARE_ROWS]:
        listed = [f"class '{label}' has {counted(counts[label])}" for label in rare[:MOST_LISTED]]
        if len(rare) > MOST_LISTED:
            listed.append(f"{len(rare) - MOST_LISTED:,} more have under {RARE_ROWS}")
        message = (
            f"In the training set, {', '.join(listed)}. That is too few to learn or to score reliably. "
            "Merge a rare class with another, leave it out, or collect more rows."
        )
        yield Finding(kind="rare_class", columns=[schema.target], message=message)

    commonest, rarest = max(counts, key=counts.__getitem__), min(counts, key=counts.__getitem__)
    if counts[commonest] >= IMBALANCE * counts[rarest]:
        message = (
            f"Class '{commonest}' has {counts[commonest] / len(training_strata):.1%} of the training rows "
            f"and class '{rarest}' has {counts[rarest] / len(training_strata):.1%}. Accuracy will hide "
            "mistakes on the smaller classes: judge by log loss or balanced accuracy."
        )
        yield Finding(kind="imbalance", columns=[schema.target], message=message)


def of_skew(schema: Schema, training_targets: Array) -> Iterator[Finding]:
    if schema.target_scale == "plain" and (reason := reason_for_log(schema.target, training_targets)):
        yield Finding(kind="skewed_target", columns=[schema.target], message=reason)


def of_repeats(schema: Schema, seen: list[pl.Series], sets: Array) -> Iterator[Finding]:
    """`seen` holds the features as a model sees them."""
    twins, rows = duplicates.twins(seen), development(sets)
    repeated = len(rows) - int(np.count_nonzero(np.bincount(twins[rows])))
    if not repeated:
        return
    straddling = int(np.isin(twins[sets == VALIDATION], twins[sets == TRAIN]).sum())
    if not straddling and schema.split.method == "random":
        outcome = "The split keeps a row and its repeats in one set, so that memorising earns nothing."
    elif not straddling:
        outcome = "No validation row has a duplicate among the training rows."
    elif duplicates.are_natural(seen, rows):
        outcome = "The features allow so few distinct rows that this is natural: they are separate cases."
    else:
        outcome = (
            f"The training set holds a duplicate of {counted(straddling, 'validation row')}, "
            "which flatters a model that memorises."
        )
    message = (
        f"Outside the test set, {counted(repeated)} repeat{'s' * (repeated == 1)} another row's features."
    )
    yield Finding(kind="repeats", columns=[], message=f"{message} {outcome}")


def of_smiles(name: str, smiles: pl.Series, canonical: pl.Series, rows: Array) -> Iterator[Finding]:
    unreadable = rows[(canonical.is_null() & smiles.is_not_null()).to_numpy()[rows]]
    if len(unreadable):
        listed = "; ".join(f"row {row}: {smiles[row][:80]}" for row in unreadable[:MOST_LISTED].tolist())
        message = (
            f"Outside the test set, '{name}' has {counted(len(unreadable))} whose SMILES cannot be read and "
            f"count as missing ({listed}{'; …' * (len(unreadable) > MOST_LISTED)})."
        )
        yield Finding(kind="unreadable_smiles", columns=[name], message=message)


def of_split(table: roles.TypedColumns, schema: Schema, rows: Array) -> Iterator[Finding]:
    if schema.split.method not in ("random", "ordered"):
        return
    if proposal := roles.propose_split(
        table, [name for name in table.columns if name != schema.target], rows
    ):
        split, reason = proposal
        column = table.columns[str(split.column)]
        if not (split.method == "time" and schema.split.in_order and column[rows].is_sorted()):
            yield Finding(kind="suggested_split", columns=[str(split.column)], message=reason)


def of_unused(kind: str, columns: list[str], unused: Array, reason: str) -> Iterator[Finding]:
    if count := int(unused.sum()):
        yield Finding(kind=kind, columns=columns, message=f"Left out {counted(count)} {reason}.")
