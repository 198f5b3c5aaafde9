"""Creating experiments, and reading what was fixed at their creation."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from sqlalchemy import select
from sqlalchemy.orm import Session

from lastlook import meter
from lastlook.actions import consent
from lastlook.actions.data import datasets, reuse, separate_tests
from lastlook.actions.data.earlier_splits import Inheritance, sets_to_record
from lastlook.actions.data.locks import lock_view
from lastlook.actions.lookups import (
    column_kinds,
    find_baseline,
    find_dataset,
    find_experiment,
    fold_count,
    shape_of,
)
from lastlook.actions.training import budgets, launching
from lastlook.errors import ConflictError, LastlookError
from lastlook.families.candidates import Candidate
from lastlook.families.registry import BASELINE_FAMILY
from lastlook.protocol.experiment import ExperimentSpec, Schema
from lastlook.protocol.folds import Fold, constant_score
from lastlook.protocol.formatting import listed, numbered
from lastlook.protocol.preprocessing import Preprocessing
from lastlook.protocol.splits import TEST, TRAIN, UNUSED, VALIDATION
from lastlook.schemas.requests import ExperimentRequest, VariantRequest
from lastlook.schemas.responses import ExperimentView, FoldView, SplitView
from lastlook.store.identities import identities_of
from lastlook.store.ledger import ledger_of
from lastlook.store.ledger_entries import save_entry
from lastlook.store.models import Dataset, Experiment
from lastlook.store.rows import NO_ROWS, FoldRows, Split, load_fold, load_split, save_folds, save_split
from lastlook.store.workspace import Workspace, plain_storage_errors
from lastlook.tables.design.designer import design_experiment
from lastlook.tables.design.features import feature_frame, targets
from lastlook.tables.design.roles import GLANCE_ROWS, TypedColumns, glance
from lastlook.tables.design.suggestions import Suggestions, proposed_split, suggest

SETS = {"train": TRAIN, "validation": VALIDATION, "test": TEST, "unused": UNUSED}
WIDTH_SAMPLE_ROWS = 200


def suggestions(workspace: Workspace, dataset: Dataset, target: str | None) -> Suggestions:
    with datasets.whole_table(workspace, dataset) as frame:
        suggested = suggest(frame, column_kinds(dataset), target)
    return suggested.model_copy(update={"folds": 1}) if dataset.sample else suggested


def create(workspace: Workspace, request: ExperimentRequest, *, number_name: bool = False) -> ExperimentView:
    """With `number_name`, a name that is taken gets a number instead of a refusal."""
    with plain_storage_errors():
        experiment, inherited = _draw_up(workspace, request)
    try:
        with workspace.write() as session:
            find_dataset(session, request.dataset_id)
            experiment.name = _name(session, request.name, number_name)
            separate_tests.join_lineages(session, experiment)
            session.add(experiment)
            session.flush()
            if not request.accept_reuse:
                consent.refuse_reuse(session, workspace.files, experiment, chose_split=inherited.departs)
            budgets.declare(session, experiment)
            baseline = Candidate(BASELINE_FAMILY.resolve({}, shape_of(experiment)), [0], "Baseline")
            launching.check_memory(experiment, baseline.settings, is_baseline=True)
            launching.launch(session, workspace, experiment, [baseline], role="baseline")
    except LastlookError:
        discard(workspace, experiment.folds_file, *own_files(experiment))
        raise
    return get(workspace, experiment.id)


def own_files(experiment: Experiment) -> list[str | None]:
    return [experiment.split_file, experiment.ledger_file, experiment.test_table_file]


def discard(workspace: Workspace, *names: str | None) -> None:
    for name in filter(None, names):
        workspace.files.remove(name)


def unused_name(workspace: Workspace, wanted: str) -> str:
    with workspace.read() as session:
        return _name(session, wanted, may_number=True)


def _name(session: Session, wanted: str, may_number: bool) -> str:
    name = numbered(wanted, set(session.scalars(select(Experiment.name).filter_by(deleted_at=None))))
    if name != wanted and not may_number:
        raise ConflictError(
            f"There is an experiment named “{wanted}” already, and a name is what confirms the unlock. "
            f"Choose another, such as “{name}”.",
            "name",
        )
    return name


def _draw_up(workspace: Workspace, request: ExperimentRequest) -> tuple[Experiment, Inheritance]:
    files, past = workspace.files, reuse.history(workspace, request.dataset_id)
    dataset, kinds = past.dataset, column_kinds(past.dataset)
    test = None if request.test_dataset_id is None else datasets.find(workspace, request.test_dataset_id)
    with datasets.whole_table(workspace, dataset) as frame:
        inherited = past.inherit(
            request,
            lambda: proposed_split(TypedColumns(frame, kinds), request.target)[0],
            request.accept_reuse,
        )
        spec = request.model_copy(update={"split": inherited.split, "folds": _folds_asked(request, dataset)})
        if test:
            inherited = replace(inherited, sets=None, departs=False)
            design, test_table_file = separate_tests.design_beside(files, dataset, frame, test, spec)
        else:
            design, test_table_file = design_experiment(frame, kinds, spec, inherited.sets), None
        meter.reach(0.85)
        folds = design.folds
        width, floor = _width(frame, design.schema, folds[0]), _floor(frame, design.schema, folds)
    recorded = sets_to_record(design.sets, inherited, fresh_test=request.fresh_test)
    experiment = Experiment(
        dataset_id=dataset.id,
        schema=design.schema,
        findings=design.findings,
        rows={name: int(np.count_nonzero(design.sets == code)) for name, code in SETS.items()},
        width=width,
        floor=floor,
        split_file=save_split(files, Split(design.sets, design.units, design.strata)),
        folds_file=save_folds(files, [FoldRows(fold.train, fold.validation, NO_ROWS) for fold in folds]),
        ledger_file=save_entry(files, identities_of(files, dataset, test), recorded),
        test_dataset_id=request.test_dataset_id,
        test_table_file=test_table_file,
        accept_reuse=request.accept_reuse,
    )
    return experiment, inherited


def _folds_asked(request: ExperimentRequest, dataset: Dataset) -> int | None:
    """A validation share asks for one validation set, and so do the samples' lessons."""
    has_share = request.split is not None and "validation_share" in request.split.model_fields_set
    return request.folds or (1 if request.repeats == 1 and (has_share or dataset.sample) else None)


def _width(frame: pl.DataFrame, schema: Schema, fold: Fold) -> int:
    """Near enough for sizing stacks and defaults."""
    sample = glance(fold.train, GLANCE_ROWS if schema.texts else WIDTH_SAMPLE_ROWS)
    return max(1, Preprocessing.fit(feature_frame(frame[sample], schema), texts=schema.texts).width)


def _floor(frame: pl.DataFrame, schema: Schema, folds: list[Fold]) -> float | None:
    y = targets(frame, schema)
    return constant_score(schema, [(y[fold.train], y[fold.validation]) for fold in folds])


def get(workspace: Workspace, experiment_id: int) -> ExperimentView:
    with workspace.read() as session:
        experiment = find_experiment(session, experiment_id)
        schema = experiment.schema
        return ExperimentView(
            **schema.model_dump(exclude={"features"}),
            id=experiment.id,
            name=experiment.name,
            dataset_id=experiment.dataset_id,
            dataset_name=experiment.dataset.name,
            test_dataset_id=experiment.test_dataset_id,
            test_dataset_name=experiment.test_dataset.name if experiment.test_dataset else None,
            created_at=experiment.created_at,
            positive_class=schema.classes[1] if len(schema.classes) == 2 else None,
            features=list(schema.features),
            kinds=schema.features,
            rows=experiment.rows,
            findings=experiment.findings,
            floor=experiment.floor,
            baseline_id=find_baseline(session, experiment.id).id,
            test=lock_view(session, ledger_of(session, workspace.files, experiment), experiment.id),
        )


def as_request(workspace: Workspace, experiment_id: int, without: Collection[str] = ()) -> dict[str, Any]:
    """The request for the same experiment, less some features. It leaves no default to be decided."""
    experiment = get(workspace, experiment_id)
    columns = [column.name for column in datasets.get(workspace, experiment.dataset_id).columns]
    features = [name for name in experiment.features if name not in without]
    used = {experiment.target, *features}
    return experiment.model_dump(include={"name", *ExperimentSpec.model_fields}) | {
        "include": features,
        "exclude": [name for name in columns if name not in used],
    }


def split(workspace: Workspace, experiment_id: int) -> SplitView:
    with workspace.read() as session:
        experiment = find_experiment(session, experiment_id)
        offsets = {"train": 0, "validation": 0, "test": experiment.test_offset}
    sets = load_split(workspace.files, experiment).sets
    numbers = range(fold_count(experiment) if experiment.schema.folds > 1 else 0)
    folds = [load_fold(workspace.files, experiment.folds_file, number) for number in numbers]
    return SplitView(
        **{name: (np.flatnonzero(sets == SETS[name]) - offset).tolist() for name, offset in offsets.items()},
        folds=[FoldView(train=fold.train.tolist(), validation=fold.validation.tolist()) for fold in folds],
    )


def create_variant(workspace: Workspace, experiment_id: int, request: VariantRequest) -> ExperimentView:
    """The same experiment less some features. Its rows keep their sets."""
    with workspace.read() as session:
        original = find_experiment(session, experiment_id)
    if unknown := [name for name in request.exclude if name not in original.schema.features]:
        raise LastlookError(f"{listed(unknown)} is not a feature of “{original.name}”.", "exclude")
    fields = as_request(workspace, experiment_id, without=request.exclude) | {
        "name": f"{original.name[:100]} without {', '.join(request.exclude)[:80]}",
        "dataset_id": original.dataset_id,
        "test_dataset_id": original.test_dataset_id,
        "accept_reuse": original.accept_reuse,
    }
    return create(workspace, ExperimentRequest(**fields), number_name=True)
