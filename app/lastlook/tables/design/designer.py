"""From a table and a request to an experiment.

The split comes first, and it alone may read every row. All else is decided afterwards from the development
rows, so that the schema, the findings and the errors tell nothing of a test row's values.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl

from lastlook import meter
from lastlook.errors import LastlookError
from lastlook.protocol.experiment import (
    DEFAULT_FOLDS,
    ExperimentSpec,
    Finding,
    Schema,
    SplitSpec,
)
from lastlook.protocol.folds import Fold, make_folds
from lastlook.protocol.formatting import counted, listed
from lastlook.protocol.metrics import METRICS, MetricName, metrics_of
from lastlook.protocol.splits import NEW, TEST, TRAIN, UNUSED, development
from lastlook.protocol.task import Array, Kind, Task
from lastlook.tables import chem
from lastlook.tables.design import duplicates, findings, roles, row_sets, target_scale
from lastlook.tables.design.features import class_indices
from lastlook.tables.limits import MAX_CLASSES


@dataclass(frozen=True)
class Design:
    schema: Schema
    findings: list[Finding]
    sets: Array
    units: Array
    """Rows that must stay together share a number. Under a split in order, it rises with time."""
    strata: Array | None
    """Each row's class index, or -1 where the schema does not know its class. None for regression."""
    folds: list[Fold]


def design_experiment(
    frame: pl.DataFrame,
    kinds: dict[str, Kind],
    spec: ExperimentSpec,
    earlier: Array | None = None,
    in_test_file: Array | None = None,
) -> Design:
    """`earlier` holds each row's set in an earlier experiment, which it keeps, or NEW.

    With `in_test_file`, no row here is a test row, and those that it marks are left unused.
    """
    draft = _Draft(roles.TypedColumns(frame, kinds), spec, in_test_file)
    meter.reach(0.1)
    sets, units = draft.split_rows(earlier)
    meter.reach(0.4)
    rows = development(sets)
    features, left_out = draft.features(rows)
    schema = draft.schema(features, sets)
    strata = class_indices(draft.target, schema.classes) if schema.classes else None
    schema, folds = _fold(schema, sets, units, strata, may_lessen=spec.folds is None and spec.repeats == 1)
    meter.reach(0.6)
    return Design(
        schema, [*draft.findings(schema, sets, units, strata), *left_out], sets, units, strata, folds
    )


def _fold(
    schema: Schema, sets: Array, units: Array, strata: Array | None, may_lessen: bool
) -> tuple[Schema, list[Fold]]:
    """Few groups or a rare class may not allow the default number of folds."""
    while True:
        try:
            return schema, make_folds(schema, sets, units, strata)
        except LastlookError:
            if schema.folds == 1 or not may_lessen:
                raise
            schema = schema.model_copy(update={"folds": schema.folds - 1})


def preview_sets(table: roles.TypedColumns, spec: ExperimentSpec, earlier: Array | None) -> Array:
    return _Draft(table, spec).split_rows(earlier)[0]


class _Draft:
    """A request that has been checked against the table's column names and kinds."""

    def __init__(
        self, table: roles.TypedColumns, spec: ExperimentSpec, in_test_file: Array | None = None
    ) -> None:
        self.table, self.spec = table, spec
        self.has_test_file = in_test_file is not None
        self.is_free = np.ones(table.height, bool) if in_test_file is None else ~in_test_file
        self.target = table.column(spec.target, field="target")
        self.split = row_sets.resolve_split(table, spec.split or SplitSpec(), spec.target)
        self.candidates = _candidates(table, spec, self.split)
        _check_task(table.kinds[spec.target], spec)
        _check_repeats(spec, self.split)
        self.has_target = roles.has_value(self.target)
        self.placeable = row_sets.placeable(table, self.split)
        self.parents = cache(lambda name: chem.parents(table.columns[name]))

    def features(self, rows: Array) -> tuple[list[str], list[Finding]]:
        """The features, judged from these rows, and why the other columns are left out."""
        doubtful = [name for name in self.candidates if name not in self.spec.include]
        left_out = roles.left_out(self.table, doubtful, rows)
        return [name for name in self.candidates if name not in left_out], list(left_out.values())

    def as_seen(self, features: list[str]) -> list[pl.Series]:
        """The features with each molecule as its parent. Unreadable ones keep their own."""
        columns = self.table.columns
        return [
            self.parents(name).fill_null(columns[name])
            if self.table.kinds[name] == "smiles"
            else columns[name]
            for name in features
        ]

    def task(self, rows: Array) -> Task:
        return self.spec.task or roles.guess_task(self.spec.target, self.target[rows])

    def split_rows(self, earlier: Array | None) -> tuple[Array, Array]:
        earlier = np.full(self.table.height, NEW, np.int8) if earlier is None else earlier
        usable = np.flatnonzero(self.has_target & self.placeable & self.is_free)
        if len(usable) < 3:
            raise LastlookError(
                f"Only {counted(len(usable))} can be used to predict '{self.spec.target}', and "
                "three sets need 3. Choose a target and a split whose columns are filled in.",
                field="target",
            )
        declared = row_sets.declared_sets(self.table, self.split)
        # Rows already known to be test rows do not even shape the split of the others.
        visible = usable[np.where(earlier == NEW, declared, earlier)[usable] < TEST]
        strata = self._strata(visible)
        renew = self.spec.fresh_test and bool((earlier[usable] != NEW).any())

        def sets_for(units: Array) -> Array:
            sets = np.full(self.table.height, UNUSED, np.int8)
            classes = None if strata is None else strata[usable]
            rows = declared[usable], units[usable], classes
            if self.has_test_file:
                sets[usable] = row_sets.assign_development(self.split, *rows)
            else:
                sets[usable] = row_sets.assign(self.split, earlier[usable], *rows, renew)
            return sets

        if (units := row_sets.declared_units(self.table, self.split)) is not None:
            return sets_for(units), units
        compared = self.features(visible)[0]
        while True:
            sets = sets_for(units := self._twins(compared, visible))
            # The development rows have the last word on the features. A column they drop must hide no twins.
            features = set(self.features(development(sets))[0])
            if features.issuperset(compared):
                return sets, units
            compared = [name for name in compared if name in features]

    def _twins(self, features: list[str], visible: Array) -> Array:
        seen = self.as_seen(features)
        has_molecules = any(self.table.kinds[name] == "smiles" for name in features)
        if not seen or (not has_molecules and duplicates.are_natural(seen, visible)):
            return np.arange(self.table.height)
        return duplicates.twins(seen)

    def _strata(self, visible: Array) -> Array | None:
        values = self.target[visible]
        if self.task(visible) == "regression" or roles.too_many_classes(values):
            return None
        return class_indices(self.target, roles.class_labels(values)).clip(0)

    def schema(self, features: list[str], sets: Array) -> Schema:
        spec, rows = self.spec, development(sets)
        task = self.task(rows)
        training = self.target[np.flatnonzero(sets == TRAIN)]
        if training.n_unique() < 2:
            raise LastlookError(
                f"'{spec.target}' has the same value in every training row, so there is nothing to learn. "
                "Choose another target or another split.",
                field="target",
            )
        classes = self._classes(self.target[rows], training) if task == "classification" else []
        if not features:
            unused = (
                f"{listed(self.candidates)} left out by default" if self.candidates else "no other column"
            )
            raise LastlookError(
                f"There are no features to learn from, with {unused}. Put a column back.", field="include"
            )
        values = self.target[rows].to_numpy()
        scale = target_scale.decide(spec, task, values)
        folds = DEFAULT_FOLDS if spec.repeats > 1 else row_sets.usual_folds(self.table, self.split, len(rows))
        return Schema(
            target=spec.target,
            task=task,
            classes=classes,
            features={name: self.table.kinds[name] for name in features},
            molecules=spec.molecules,
            metric=_metric(spec.metric or ("rmsle" if scale == "log" else None), task),
            split=self.split,
            folds=spec.folds or folds,
            repeats=spec.repeats,
            target_scale=scale,
            non_negative=task == "regression" and bool(values.min() >= 0),
            texts=roles.free_texts(self.table, features, rows),
        )

    def _classes(self, values: pl.Series, training: pl.Series) -> list[str]:
        name, count = self.spec.target, values.n_unique()
        instead = "Choose regression" if values.dtype.is_numeric() else "Choose another target"
        if roles.is_measurement(values):
            how = (
                instead if values.dtype.is_numeric() else "Correct its kind to number, and choose regression"
            )
            raise LastlookError(
                f"'{name}' is a measurement with {count:,} different values. As classes, a near miss would "
                f"count as wholly wrong. {how}.",
                field="task",
            )
        if roles.too_many_classes(values):
            raise LastlookError(
                f"'{name}' has {count:,} different values in {len(values):,} training and validation rows. "
                f"Classes must repeat, and number {MAX_CLASSES:,} at most. {instead}, or merge classes.",
                field="task",
            )
        classes = roles.class_labels(values)
        if len(classes) == 2:
            wanted = self.spec.positive_class
            positive = roles.likely_positive(classes, training) if wanted is None else _label(wanted, classes)
            classes.sort(key=lambda label: label == positive)
        return classes

    def findings(self, schema: Schema, sets: Array, units: Array, strata: Array | None) -> list[Finding]:
        table, rows, train = self.table, development(sets), np.flatnonzero(sets == TRAIN)
        found = [
            *findings.of_leaks(table, schema, units, strata, train),
            *findings.of_split(table, schema, rows),
        ]
        if strata is not None:
            found += findings.of_classes(schema, strata[train])
        else:
            found += findings.of_skew(schema, self.target[train].to_numpy())
        found += findings.of_repeats(schema, self.as_seen(list(schema.features)), sets)
        for name, kind in table.kinds.items():
            if kind == "smiles" and (name in schema.features or name == self.split.column):
                found += findings.of_smiles(name, table.columns[name], self.parents(name), rows)

        column, usable = str(self.split.column), self.has_target & self.placeable
        for cause, columns, unused, reason in [
            ("missing_target", [schema.target], ~self.has_target, f"with no usable '{schema.target}'"),
            ("missing_split_value", [column], self.has_target & ~usable, f"with no '{column}' to split by"),
            (
                "retired",
                [],
                usable & self.is_free & (sets == UNUSED),
                "that another experiment tests on, or with a duplicate in another set",
            ),
        ]:
            found += findings.of_unused(cause, columns, unused, reason)
        return found


def _candidates(table: roles.TypedColumns, spec: ExperimentSpec, split: SplitSpec) -> list[str]:
    """The columns that may become features."""
    for field, names in [("exclude", spec.exclude), ("include", spec.include)]:
        for name in names:
            table.column(name, field)
    barred = dict.fromkeys(spec.exclude, "it is also to be left out") | {spec.target: "it is the target"}
    if split.method in ("group", "column"):
        barred[str(split.column)] = "it splits the rows"
    for name in spec.include:
        if name in barred:
            raise LastlookError(f"'{name}' cannot be put back as a feature: {barred[name]}.", field="include")
    return [name for name in table.columns if name not in barred]


def _check_task(kind: Kind, spec: ExperimentSpec) -> None:
    if spec.task == "regression" and kind != "number":
        raise LastlookError(
            f"Regression needs numbers, and '{spec.target}' was read as {kind}. "
            "Choose classification, or correct the column's kind.",
            field="task",
        )


def _check_repeats(spec: ExperimentSpec, split: SplitSpec) -> None:
    if spec.repeats > 1 and (spec.folds == 1 or split.in_order):
        cause = "one validation set" if spec.folds == 1 else "folds that follow the order of the rows"
        raise LastlookError(
            f"With {cause}, all {spec.repeats} repeats would be the same. Set repeats to 1.", field="repeats"
        )


def _metric(wanted: MetricName | None, task: Task) -> MetricName:
    suitable = metrics_of(task)
    if wanted is not None and wanted not in suitable:
        cause = (
            f"does not measure {task}"
            if METRICS[wanted].task != task
            else "hangs on a threshold, so it cannot rank runs"
        )
        raise LastlookError(f"'{wanted}' {cause}. Choose from {listed(suitable)}.", "metric")
    return wanted or suitable[0]


def _label(wanted: str | bool | float, classes: list[str]) -> str:
    """The class that a user means by 1, 1.0, "1" or true."""
    text = str(wanted)
    spellings = [text.lower(), text.removesuffix(".0")]
    if isinstance(wanted, bool):
        spellings += ["1", "yes"] if wanted else ["0", "no"]
    meant = [text] if text in classes else [label for label in classes if label.lower() in spellings]
    if not meant:
        raise LastlookError(
            f"There is no class '{text}' to be the positive one. The classes are {listed(classes)}.",
            field="positive_class",
        )
    return meant[0]
