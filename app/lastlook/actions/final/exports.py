"""Taking a model away, as a bundle or as ONNX. Every export is recorded."""

from itertools import groupby
from threading import Condition
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from cachetools import LRUCache, cached
from sqlalchemy.orm import Session

from lastlook.actions import consent
from lastlook.actions.data.datasets import TABLE_WORK
from lastlook.actions.final.predictions import Selection
from lastlook.actions.final.unlocking import find_scored_final, view
from lastlook.actions.lookups import find_experiment, find_final, find_run, find_scored_run
from lastlook.export import bundle_file
from lastlook.export.bundle import Bundle, Card, FitRecord, Part, Source, hash_rows
from lastlook.export.onnx_model import obstacle, to_onnx
from lastlook.export.stored_domain import domain_of
from lastlook.families.predictor import Predictor
from lastlook.protocol.splits import TEST, TRAIN, VALIDATION
from lastlook.store.files import Files, sha256_of
from lastlook.store.models import Experiment, Export, Fit, Run
from lastlook.store.predictors import Shares, load_predictor
from lastlook.store.progress import read_artifacts
from lastlook.store.rows import load_fold, load_split, read_development_rows
from lastlook.store.workspace import Workspace
from lastlook.tables.read.options import Reading

Format: TypeAlias = Literal["bundle", "onnx"]


class Exported(NamedTuple):
    content: bytes
    name: str


def export(workspace: Workspace, selection: Selection, format: Format, *, final: bool = False) -> Exported:
    """`final` says that the selection is the final model, whose bundle also holds its test result."""
    with workspace.read() as session:
        experiment = find_experiment(session, selection.experiment.id)
        consent.refuse_if_replaced(session, workspace.files, experiment)
        predictor = load_predictor(session, selection.shares)
        run = find_scored_run(session, selection.run_id)
        stem = f"{experiment.name}-{'final' if final else run.name}"
        if format == "bundle":
            bundle = _bundle(session, workspace.files, experiment, selection, predictor, run, final)
            exported = Exported(bundle_file.dump(bundle), f"{stem}.zip")
        else:
            exported = Exported(
                to_onnx(experiment.schema, predictor, selection.threshold, selection.margin), f"{stem}.onnx"
            )
    with workspace.write() as session:
        early = not _is_opened(session, experiment.id)
        session.add(
            Export(experiment_id=experiment.id, run_id=selection.run_id, format=format, before_unlock=early)
        )
    return exported


def onnx_obstacle(workspace: Workspace, run_id: int) -> str | None:
    with workspace.read() as session:
        run = find_run(session, run_id)
        return obstacle((part.family for part, _, _ in run.parts("first")), run.experiment.schema.texts)


def source(session: Session, files: Files, experiment: Experiment) -> Source:
    dataset, test = experiment.dataset, experiment.test_dataset
    return Source(
        test_name=test.name if test else None,
        test_rows=test.rows if test else 0,
        name=dataset.name,
        rows=dataset.rows,
        development_sha256=_development_hash(files, experiment),
        file_sha256=sha256_of(dataset.original_file) if _is_opened(session, experiment.id) else None,
    )


@cached(LRUCache(1024), key=lambda files, experiment: experiment.split_file, condition=Condition())
def _development_hash(files: Files, experiment: Experiment) -> str:
    columns = [*experiment.schema.features, experiment.schema.target]
    with TABLE_WORK:
        return hash_rows(read_development_rows(files, experiment, columns)[1])


def _is_opened(session: Session, experiment_id: int) -> bool:
    """A plan that is still being prepared may yet be withdrawn."""
    final = find_final(session, experiment_id)
    return final is not None and final.stage != "preparing"


def _bundle(
    session: Session,
    files: Files,
    experiment: Experiment,
    selection: Selection,
    predictor: Predictor,
    chosen: Run,
    final: bool,
) -> Bundle:
    fits = [session.get_one(Fit, id) for id in selection.shares]
    run, split = fits[0].run, load_split(files, experiment)
    sets = {"train": TRAIN, "validation": VALIDATION, "test": TEST}
    rows = {name: np.flatnonzero(split.sets == code).astype(np.int32) for name, code in sets.items()}
    for number in {fit.fold for fit in fits}:
        fold = load_fold(files, run.folds_file, number)
        rows |= {f"{number}.train": fold.train, f"{number}.validation": fold.validation}
    test = heaviness = None
    about_test: dict[str, Any] = {}
    if final and (scored := find_scored_final(session, experiment.id)).result:
        test, rows["test_units"] = (
            scored.result.results[0].metrics,
            split.units[rows["test"]].astype(np.int64),
        )
        heaviness = None if scored.plan.units is None else scored.plan.chosen.heaviness
        shown = view(session, experiment, scored)
        about_test = {
            "coverage": scored.result.results[0].coverage,
            "tested_on": shown.test_rows,
            "freshness": shown.freshness,
            "notes": [f"{shown.caveat}."] * bool(shown.caveat) + shown.notes,
        }
    parts = [_part(list(its_fits), selection.shares) for _, its_fits in groupby(fits, lambda fit: fit.run_id)]
    members = parts if chosen.member_ids else []
    card = Card(
        experiment=experiment.name,
        run=chosen.name,
        source=source(session, files, experiment),
        # The notes may speak of a test row.
        reading=Reading.model_validate(experiment.dataset.reading | {"notes": []}),
        design=experiment.schema,
        settings=chosen.settings,
        refit_epochs=None if members else run.fixed_epochs,
        threshold=selection.threshold,
        fits=[] if members else parts[0].fits,
        members=members,
        test=test,
        heaviness=heaviness,
        versions=run.versions,
        domain=domain_of(files, experiment, selection.refit),
        margin=selection.margin,
        validation_score=chosen.score,
        **about_test,
    )
    stored = read_artifacts(session, list(selection.shares), "checkpoint")
    entries = zip(selection.shares, card.entries, strict=True)
    checkpoints = {entry.file("checkpoints"): stored[id] for id, entry in entries if id in stored}
    return Bundle(card, rows, predictor.models, checkpoints)


def _part(fits: list[Fit], shares: Shares) -> Part:
    run = fits[0].run
    records = [
        FitRecord.model_validate(vars(fit) | {"kept_epoch": fit.best_epoch, "validation": fit.metrics})
        for fit in fits
    ]
    weight = round(sum(shares[fit.id] for fit in fits), 12)
    return Part(
        run=run.name, settings=run.settings, refit_epochs=run.fixed_epochs, fits=records, weight=weight
    )
