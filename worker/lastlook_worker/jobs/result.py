"""From a plan's predictions for some rows to all that its result says."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from lastlook.export.prediction_table import in_user_terms, row_labels
from lastlook.protocol.comparison import is_undecidable, verdict
from lastlook.protocol.conformal import coverage
from lastlook.protocol.evaluation.calibration import fit_calibration
from lastlook.protocol.evaluation.description import SetTable, describe_sets
from lastlook.protocol.evaluation.diagnostics import diagnose
from lastlook.protocol.evaluation.subgroups import absent_classes, reportable, score_subgroups
from lastlook.protocol.experiment import Schema
from lastlook.protocol.formatting import joined, listed
from lastlook.protocol.intervals import Estimate, difference, estimates, heaviness, resampling_units
from lastlook.protocol.measures import constant_prediction
from lastlook.protocol.metrics import METRICS, MetricName
from lastlook.protocol.plan import ModelResult, Plan, Result
from lastlook.protocol.splits import TRAIN
from lastlook.protocol.task import Array
from lastlook.store.models import Experiment
from lastlook.store.rows import Split
from lastlook.tables.design.features import targets
from lastlook.versions import package_versions

ROLES = ("chosen model", "baseline")


class Judge:
    """It knows the development rows, from which the constant guess and the subgroups' levels come."""

    def __init__(
        self, experiment: Experiment, plan: Plan, families: list[str], split: Split, development: pl.DataFrame
    ) -> None:
        self.schema, self.plan, self.families = experiment.schema, plan, families
        self.units, self.offset, self.development = split.units, experiment.test_offset, development
        self.is_training = split.sets[split.development] == TRAIN
        y = targets(development, self.schema)
        self.y_learned = y if plan.refit or self.schema.folds > 1 else y[self.is_training]

    def constant(self, rows: int) -> Array:
        return constant_prediction(self.y_learned, len(self.schema.classes), rows, self.schema.target_scale)

    def result(self, numbers: Array, frame: pl.DataFrame, y: Array, predictions: list[Array]) -> Result:
        schema, plan, threshold = self.schema, self.plan, self.plan.threshold
        units = resampling_units(schema.split.method, self.units[numbers])
        known = [each.heaviness for each in plan.entrants]
        constant = self.constant(len(y))
        constant_tail = heaviness(schema.task, self.y_learned, self.constant(len(self.y_learned)))

        def scores(prediction: Array, tail: dict[MetricName, float]) -> dict[MetricName, Estimate]:
            return reportable(schema, y, estimates(schema.task, y, prediction, units, threshold, tail))

        def less(name: MetricName, other: Array, tail: dict[MetricName, float]) -> Estimate | None:
            return difference(
                name, y, predictions[:1], [other], units, (threshold, threshold), known=(known[0], tail)
            )

        results = [
            ModelResult(
                run_id=entrant.run_id,
                model=family,
                metrics=scores(prediction, entrant.heaviness),
                diagnostics=diagnose(schema.task, y, prediction, len(schema.classes), threshold),
                calibration=fit_calibration(y, prediction, units),
                coverage=None
                if entrant.margin is None
                else coverage(schema, y, prediction, entrant.margin, units),
            )
            for entrant, family, prediction in zip(plan.entrants, self.families, predictions, strict=True)
        ]
        for residuals in filter(None, (each.diagnostics.residuals for each in results)):
            residuals.labels = row_labels(numbers[residuals.positions] - self.offset)
        own = results[0].metrics
        differences = {
            name: found for name in own if plan.baseline and (found := less(name, predictions[1], known[1]))
        }
        decisive = differences.get(schema.metric)
        return Result(
            results=results,
            differences=differences,
            verdict=None if is_undecidable(schema.metric, decisive) else verdict(schema.metric, decisive),
            floor=scores(constant, constant_tail),
            over_floor=less(schema.metric, constant, constant_tail) if schema.metric in own else None,
            subgroups=[
                subgroup
                for name in plan.subgroups
                for subgroup in score_subgroups(
                    schema,
                    frame.get_column(name),
                    self.development.get_column(name),
                    y,
                    predictions,
                    units,
                    threshold,
                    known,
                )
            ],
            sets=self._sets(frame),
            notes=list(self._notes(y, own)),
            versions=package_versions(),
        )

    def _sets(self, test: pl.DataFrame) -> SetTable:
        development, schema = self.development, self.schema
        sets = {"Development": development}
        if schema.folds == 1:
            sets = {
                "Training": development.filter(self.is_training),
                "Validation": development.filter(~self.is_training),
            }
        # Listing the commonest sentences or molecules would describe nothing.
        columns = [
            name for name in self.plan.columns(schema) if schema.features.get(name) not in ("text", "smiles")
        ]
        if schema.classes:
            sets = {name: _with_classes(each, schema) for name, each in sets.items()}
            test = _with_classes(test, schema)
        return describe_sets(sets | {"Test": test}, columns)

    def _notes(self, y: Array, found: dict[MetricName, Estimate]) -> Iterator[str]:
        schema = self.schema
        for role, entrant in zip(ROLES, self.plan.entrants, strict=False):
            if entrant.outside:
                yield (
                    f"The {role} was trained outside Lastlook, which scored its answer "
                    "but cannot see what it learned from."
                )
        if schema.classes and (unseen := np.count_nonzero(y < 0)):
            yield f"{unseen:,} test rows have a class that no development row has. They count as wrong."
        if absent := absent_classes(schema, y):
            yield (
                f"No test row has the class {listed(absent)}, so there is no balanced accuracy, "
                "and no figure here says how well that class is found."
            )
        if open_ended := [
            METRICS[name].label for name, each in found.items() if (each.low is None) != (each.high is None)
        ]:
            yield (
                f"A few very large errors decide the {joined(open_ended)}. Rarer ones than these rows "
                "can show could be larger still, so the interval has no end on the bad side."
            )
        if schema.metric not in found:
            yield "The selection metric is undefined on these test rows, so there is no verdict."


def _with_classes(frame: pl.DataFrame, schema: Schema) -> pl.DataFrame:
    """The target comes first, and is given as its classes' own labels."""
    return pl.DataFrame(
        [in_user_terms(schema, targets(frame, schema)).alias(schema.target), *frame.get_columns()[1:]]
    )
