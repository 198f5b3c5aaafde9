"""A second dataset as test rows, for a new experiment or as a later cohort."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from sqlalchemy.orm import Session

from lastlook.actions.data import datasets, linking
from lastlook.actions.lookups import column_kinds, find_dataset
from lastlook.errors import LastlookError
from lastlook.protocol.experiment import ExperimentSpec, Finding, Schema
from lastlook.protocol.formatting import listed
from lastlook.protocol.splits import development
from lastlook.protocol.task import Array
from lastlook.store.files import Files
from lastlook.store.identities import identities_of
from lastlook.store.models import Dataset, Experiment
from lastlook.store.rows import Split
from lastlook.tables.design import findings, held_out
from lastlook.tables.design.designer import Design, design_experiment
from lastlook.tables.read.layout import folded
from lastlook.tables.read.options import Reading
from lastlook.tables.read.reader import read_again


@dataclass(frozen=True)
class Attached:
    """`split` covers the dataset's rows and then the file's."""

    table_file: str
    split: Split
    findings: list[Finding]


def design_beside(
    files: Files, dataset: Dataset, frame: pl.DataFrame, test: Dataset, spec: ExperimentSpec
) -> tuple[Design, str]:
    """The test file is locked whole, so of a row that both files have, the test copy is kept."""
    if spec.fresh_test:
        raise LastlookError("The test file is the test set, so no fresh one can be drawn.", "fresh_test")
    kinds, copied = column_kinds(dataset), np.zeros(dataset.rows, bool)
    copied[identities_of(files, dataset).rows_among(identities_of(files, test).ids)] = True

    def design_without(rows: Array) -> Design:
        if rows.all():
            raise LastlookError(
                f"{test.name} holds every row of {dataset.name}. Choose another.", "test_dataset_id"
            )
        return design_experiment(frame, kinds, spec, in_test_file=rows)

    design = design_without(copied)
    table = _conformed(files, dataset, test, design.schema)
    if (further := held_out.copied_rows(design.schema, frame, table) & ~copied).any():
        design = design_without(copied := copied | further)
        table = _conformed(files, dataset, test, design.schema)
    attached = _attach(
        files, dataset, frame, table, design.schema, Split(design.sets, design.units, design.strata)
    )
    reason = f"with the features of a row of {test.name}, so that no model learns from a test row"
    found = [*findings.of_unused("overlap", [], copied, reason), *attached.findings, *design.findings]
    return replace(design, findings=found, **vars(attached.split)), attached.table_file


def attach(
    files: Files, experiment: Experiment, frame: pl.DataFrame, test: Dataset, split: Split
) -> Attached:
    """To an experiment that exists, whose dataset's rows `split` covers."""
    table = _conformed(files, experiment.dataset, test, experiment.schema)
    return _attach(files, experiment.dataset, frame, table, experiment.schema, split)


def _attach(
    files: Files, dataset: Dataset, frame: pl.DataFrame, table: pl.DataFrame, schema: Schema, split: Split
) -> Attached:
    kinds = column_kinds(dataset)
    sets, units, strata = held_out.place(schema, table, kinds)
    whole = Split(
        np.concatenate([split.sets, sets]),
        np.concatenate([split.units, split.units.max() + 1 + units]),
        None if strata is None or split.strata is None else np.concatenate([split.strata, strata]),
    )
    held_out.refuse_other_labels(schema, whole.sets, whole.strata)
    overlaps = held_out.overlaps(schema, frame[development(split.sets)], table, kinds)
    return Attached(datasets.put_table(files, table), whole, [*overlaps, *held_out.of_unused(schema, sets)])


def _conformed(files: Files, dataset: Dataset, test: Dataset, schema: Schema) -> pl.DataFrame:
    """The columns that both files have, under the dataset's names, kinds, units and missing markers."""
    ours, theirs, needed = column_kinds(dataset), column_kinds(test), held_out.needed_columns(schema)
    by_folded = {folded(name): name for name in theirs if name not in ours}
    names = {
        name: found for name in ours if (found := name if name in theirs else by_folded.get(folded(name)))
    }
    if absent := [name for name in needed if name not in names]:
        raise LastlookError(
            f"{test.name} lacks {listed(absent, most=30)}. Columns are matched by name: add or rename them.",
            "test_dataset_id",
        )
    trained, reading = Reading.model_validate(dataset.reading), Reading.model_validate(test.reading)
    own, units = (
        trained.options,
        {names[name]: trained.units[name] for name in needed if name in trained.units},
    )
    kinds = {names[name]: ours[name] for name in needed if theirs[names[name]] != ours[name]}
    given, given_in = reading.options.missing or [], reading.options.missing_in or {}
    markers = [marker for marker in own.missing or [] if marker not in given]
    by_column = {names[name]: each for name, each in (own.missing_in or {}).items() if name in needed}
    if (
        kinds
        or markers
        or not (by_column.items() <= given_in.items() and units.items() <= reading.units.items())
    ):
        changes = {"kinds": theirs | kinds, "missing": given + markers, "missing_in": given_in | by_column}
        table = read_again(files.path(test.original_file), reading, units, **changes).frame
        if table.height != test.rows or not {names[name] for name in needed} <= set(table.columns):
            raise LastlookError(
                f"Read with the missing markers of {dataset.name}, {test.name} has empty rows or columns. "
                "Correct its reading first.",
                "test_dataset_id",
            )
    else:
        table = pl.read_parquet(files.path(test.table_file), glob=False)
    shared = {name: found for name, found in names.items() if name in needed or theirs[found] == ours[name]}
    return pl.DataFrame(
        {name: table.get_column(found) for name, found in shared.items() if found in table.schema}
    )


def join_lineages(session: Session, experiment: Experiment) -> None:
    """The ledger is read one lineage at a time, and this entry has rows of two."""
    if experiment.test_dataset_id is not None:
        both = [find_dataset(session, id) for id in (experiment.dataset_id, experiment.test_dataset_id)]
        linking.join_lineages(session, both[0], {each.lineage for each in both})
