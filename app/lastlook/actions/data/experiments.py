"""Creating experiments, and reading what was fixed at their creation."""

import math
from collections.abc import Collection
from statistics import fmean
from typing import Any

import numpy as np
import polars as pl
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from lastlook.actions.data import datasets, earlier_splits
from lastlook.actions.lookups import (
    IS_STANDING,
    IS_VISIBLE,
    find_baseline,
    find_dataset,
    find_experiment,
    find_final,
    fold_count,
    lock_state,
    shape_of,
)
from lastlook.actions.training import budgets, launching
from lastlook.errors import ConflictError
from lastlook.families.candidates import Candidate
from lastlook.families.registry import BASELINE_FAMILY
from lastlook.protocol.experiment import ExperimentSpec, Schema
from lastlook.protocol.folds import Fold
from lastlook.protocol.measures import constant_prediction
from lastlook.protocol.metrics import score
from lastlook.protocol.preprocessing import Preprocessing
from lastlook.protocol.splits import TEST, TRAIN, UNUSED, VALIDATION
from lastlook.schemas.requests import ExperimentRequest
from lastlook.schemas.responses import ExperimentSummary, ExperimentView, FoldView, LockView, SplitView
from lastlook.store import ledger
from lastlook.store.models import Dataset, Experiment, Final, Run
from lastlook.store.rows import NO_ROWS, FoldRows, Split, load_fold, load_split, save_folds, save_split
from lastlook.store.workspace import Workspace, plain_storage_errors
from lastlook.tables.design.designer import design_experiment
from lastlook.tables.design.features import feature_frame, targets
from lastlook.tables.design.suggestions import Suggestions, suggest

SETS = {"train": TRAIN, "validation": VALIDATION, "test": TEST, "unused": UNUSED}
WIDTH_SAMPLE_ROWS = 200


def suggestions(workspace: Workspace, dataset: Dataset, target: str | None) -> Suggestions:
    with datasets.whole_table(workspace, dataset) as frame:
        return suggest(frame, datasets.column_kinds(dataset), target)


def create(workspace: Workspace, request: ExperimentRequest) -> ExperimentView:
    with plain_storage_errors():
        experiment = _draw_up(workspace, request)
    try:
        with workspace.write() as session:
            find_dataset(session, request.dataset_id)
            session.add(experiment)
            session.flush()
            if not request.accept_reuse:
                _refuse_reuse(session, workspace, experiment)
            budgets.declare(session, experiment)
            baseline = Candidate(BASELINE_FAMILY.resolve({}, shape_of(experiment)), [0], "Baseline")
            launching.launch(session, workspace, experiment, [baseline], role="baseline")
    except ConflictError:
        for name in (experiment.split_file, experiment.folds_file, experiment.ledger_file):
            workspace.files.remove(name)
        raise
    return get(workspace, experiment.id)


def _draw_up(workspace: Workspace, request: ExperimentRequest) -> Experiment:
    files = workspace.files
    with workspace.read() as session:
        dataset = find_dataset(session, request.dataset_id)
        split, earlier = earlier_splits.inherit(session, files, dataset, request)
    with datasets.whole_table(workspace, dataset) as frame:
        spec = request.model_copy(update={"split": split})
        design = design_experiment(frame, datasets.column_kinds(dataset), spec, earlier)
        folds = design.folds
        width, floor = _width(frame, design.schema, folds[0]), _floor(frame, design.schema, folds)
    recorded = ledger.sets_to_record(design.sets, earlier, fresh_test=request.fresh_test)
    return Experiment(
        name=request.name,
        dataset_id=dataset.id,
        schema=design.schema,
        findings=design.findings,
        rows={name: int(np.count_nonzero(design.sets == code)) for name, code in SETS.items()},
        width=width,
        floor=floor,
        split_file=save_split(files, Split(design.sets, design.units, design.strata)),
        folds_file=save_folds(files, [FoldRows(fold.train, fold.validation, NO_ROWS) for fold in folds]),
        ledger_file=ledger.save_entry(files, earlier_splits.row_fingerprints(files, dataset), recorded),
    )


def _refuse_reuse(session: Session, workspace: Workspace, experiment: Experiment) -> None:
    freshness = ledger.freshness(session, workspace.files, experiment.ledger_file, experiment.id)
    if freshness.developed:
        raise ConflictError(
            f"{freshness.describe()} The result would be marked as not fresh. "
            "Keep the split that these rows first had, or accept the reuse.",
            "accept_reuse",
        )


def _width(frame: pl.DataFrame, schema: Schema, fold: Fold) -> int:
    """Near enough for sizing stacks and defaults."""
    sample = fold.train[:: max(1, len(fold.train) // WIDTH_SAMPLE_ROWS)]
    return max(1, Preprocessing.fit(feature_frame(frame[sample], schema)).width)


def _floor(frame: pl.DataFrame, schema: Schema, folds: list[Fold]) -> float | None:
    y, classes = targets(frame, schema), len(schema.classes)
    floor = fmean(
        score(
            schema.metric,
            y[fold.validation],
            constant_prediction(y[fold.train], classes, len(fold.validation)),
        )
        for fold in folds
    )
    return floor if math.isfinite(floor) else None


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
            created_at=experiment.created_at,
            positive_class=schema.classes[1] if len(schema.classes) == 2 else None,
            features=list(schema.features),
            kinds=schema.features,
            rows=experiment.rows,
            findings=experiment.findings,
            floor=experiment.floor,
            baseline_id=find_baseline(session, experiment.id).id,
            test=_lock(session, workspace, experiment),
        )


def _lock(session: Session, workspace: Workspace, experiment: Experiment) -> LockView:
    """What others do with the rows after the unlock cannot touch the result, so freshness ends there."""
    final = find_final(session, experiment.id)
    if final:
        freshness = final.freshness
    else:
        freshness = ledger.freshness(session, workspace.files, experiment.ledger_file, experiment.id)
    return LockView(
        **freshness.model_dump(),
        state=lock_state(final.stage if final else None),
        fresh=freshness.fresh,
        message=freshness.describe(),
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


def list_all(workspace: Workspace) -> list[ExperimentSummary]:
    runs = select(func.count()).where(Run.experiment_id == Experiment.id, IS_VISIBLE).scalar_subquery()
    stage = select(Final.stage).where(Final.experiment_id == Experiment.id, IS_STANDING).scalar_subquery()
    query = select(Experiment, Dataset.name, runs, stage).join(Experiment.dataset)
    with workspace.read() as session:
        rows = session.execute(
            query.where(Experiment.deleted_at.is_(None)).order_by(Experiment.id.desc())
        ).all()
    return [
        ExperimentSummary(
            id=experiment.id,
            name=experiment.name,
            dataset_id=experiment.dataset_id,
            dataset_name=dataset_name,
            target=experiment.schema.target,
            task=experiment.schema.task,
            created_at=experiment.created_at,
            runs=run_count,
            state=lock_state(its_stage),
        )
        for experiment, dataset_name, run_count, its_stage in rows
    ]


def split(workspace: Workspace, experiment_id: int) -> SplitView:
    with workspace.read() as session:
        experiment = find_experiment(session, experiment_id)
    sets = load_split(workspace.files, experiment).sets
    numbers = range(fold_count(experiment) if experiment.schema.folds > 1 else 0)
    folds = [load_fold(workspace.files, experiment.folds_file, number) for number in numbers]
    return SplitView(
        **{name: np.flatnonzero(sets == SETS[name]).tolist() for name in ("train", "validation", "test")},
        folds=[FoldView(train=fold.train.tolist(), validation=fold.validation.tolist()) for fold in folds],
    )
