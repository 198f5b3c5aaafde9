"""Retrains a bundle's fits on their recorded rows, and compares every number with the record."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl

from lastlook.export.bundle import Bundle, Card, Entry, FitRecord, Part
from lastlook.families.family import Shape
from lastlook.families.predictor import Model, Predictor
from lastlook.families.registry import encoding_of, family_of
from lastlook.protocol.blending import choose_weights
from lastlook.protocol.experiment import Schema
from lastlook.protocol.formatting import counted
from lastlook.protocol.intervals import Estimate, estimates, resampling_units
from lastlook.protocol.metrics import METRICS, MetricName, scores
from lastlook.protocol.task import Array
from lastlook.store.files import file_hash
from lastlook.versions import package_versions
from lastlook_worker import engine
from lastlook_worker.preparation import Labelled, Prepared, prepare

# Far below any effect on a conclusion, and above the rounding in which two machines may differ.
TOLERANCE = 1e-6
SLICE_SECONDS = 0.5


@dataclass(frozen=True)
class Check:
    label: str
    recorded: str
    retrained: str
    matches: bool

    def __str__(self) -> str:
        outcome = "match" if self.matches else "DIFFERS"
        return f"  {self.label:<36}{self.recorded:>18}{self.retrained:>22}  {outcome}"


def reproduce(
    bundle: Bundle,
    frame: pl.DataFrame,
    file: Path,
    say: Callable[[str], None],
    test: pl.DataFrame | None = None,
) -> bool:
    """Whether all numbers match. `frame` is the whole table; only a final model's test rows are used.

    If those are in a file of their own, they are checked only if `test` has it.
    """
    engine.use_one_thread()
    card = bundle.card
    say(f"Retraining {card.run!r}: {counted(len(card.entries), 'fit')}.")
    for line in _circumstances(card, file):
        say(line)
    say(f"\n{'recorded':>56}{'retrained':>22}")
    checks: list[Check] = []
    for heading, found in _compare(bundle, frame, test):
        say("\n".join([heading, *map(str, found)]))
        checks += found
    differing = sum(not check.matches for check in checks)
    say(f"\nNo match: {differing} of {len(checks)} checks differ." if differing else "\nAll numbers match.")
    return not differing


def _circumstances(card: Card, file: Path) -> Iterator[str]:
    yield "The training and validation rows are the recorded ones."
    if card.source.file_sha256:
        same = file_hash(file) == card.source.file_sha256
        yield f"The file is {'' if same else 'not '}the original byte for byte."
    here = package_versions()
    for package, version in card.versions.items():
        if here.get(package) != version:
            yield f"Another version of {package}: {here.get(package, 'none')} here, {version} recorded."
    if any(map(_used_gpu, card.parts.values())):
        yield "The model was trained on a GPU, whose results need not repeat exactly."


def _used_gpu(part: Part) -> bool:
    return any(fit.device not in (None, "cpu") for fit in part.fits)


def _compare(
    bundle: Bundle, frame: pl.DataFrame, test_file: pl.DataFrame | None
) -> Iterator[tuple[str, list[Check]]]:
    card, design = bundle.card, bundle.card.design
    originals = {entry.file("weights"): model for entry, model in bundle.fits}
    development = Labelled.of(bundle.development, frame[bundle.development], design)
    retrained = {}
    for (folder, part), fold in product(card.parts.items(), bundle.folds):
        prepared = prepare(development, *bundle.fold(fold), design, encoding_of(part.settings))
        for fit, progress in _train(part, [fit for fit in part.fits if fit.fold == fold], prepared.rows):
            key = Entry(folder, part, fit).file("weights")
            weights = engine.kept_weights(progress.state) or {}
            retrained[key] = model = Model(part.settings, prepared.preprocessing, weights)
            heading = f"{part.run!r}: " * bool(folder) + f"Seed {fit.seed}"
            heading += f", fold {fold + 1}" * (len(bundle.folds) > 1)
            yield heading, list(_fit_checks(design, fit, progress, originals[key], model, prepared))
    if not all(model.weights for model in retrained.values()):
        return
    again = replace(bundle, models=[retrained[key] for key in originals])

    if card.members and not card.members[0].refit_epochs:
        yield "Blend", list(_blend_checks(again, development))
    tested, offset = (test_file, card.source.rows) if card.source.test_name else (frame, 0)
    if card.test is not None and tested is None:
        yield f"The test result was not checked. For that, also give {card.source.test_name!r}.", []
    elif card.test is not None and tested is not None:
        rows = tested[bundle.rows["test"] - offset]
        test = Labelled.of(bundle.rows["test"], card.domain.respelled(rows) if card.domain else rows, design)
        prediction = again.predictor.predict(test.features)
        units = resampling_units(design.split.method, bundle.rows["test_units"])
        found = estimates(design.task, test.y, prediction, units, card.threshold, card.heaviness)
        yield "Test rows", list(_test_checks(card.test, found, card.heaviness is not None))


def _blend_checks(bundle: Bundle, development: Labelled) -> Iterator[Check]:
    """Runs that got no weight had no say in the others', so the members alone give the same weights."""
    card, folds = bundle.card, [development.take(bundle.fold(fold)[1]) for fold in bundle.folds]

    def out_of_fold(part: Part) -> Iterator[Array]:
        for fold, rows in zip(bundle.folds, folds, strict=True):
            seeds = [model for entry, model in bundle.fits if entry.part is part and entry.fit.fold == fold]
            yield Predictor.mean_of(*seeds).predict(rows.features)

    predictions = np.stack([np.concatenate([*out_of_fold(part)]) for part in card.members])
    weights = choose_weights(card.design.metric, np.concatenate([rows.y for rows in folds]), predictions)
    for part, weight in zip(card.members, weights.tolist(), strict=True):
        yield _number(f"weight of {part.run[:22]!r}", part.weight, weight)


def _train(
    part: Part, records: list[FitRecord], rows: engine.Rows
) -> Iterator[tuple[FitRecord, engine.Progress]]:
    """A fit that a user stopped is trained to the epoch at which they did."""
    size = family_of(part.settings).stack_size(
        part.settings, Shape(len(rows.y_train), rows.width, rows.classes)
    )
    waiting = [
        (record, engine.FitTask(part.settings, record.seed, rows, part.refit_epochs)) for record in records
    ]
    seconds, device = SLICE_SECONDS, "auto" if _used_gpu(part) else "cpu"
    while waiting:
        stack, waiting = waiting[:size], waiting[size:]
        steps = engine.advance([fit for _, fit in stack], seconds, device)
        going, seconds = [], min(2 * seconds, SLICE_SECONDS)
        for (record, fit), step in zip(stack, steps, strict=True):
            beyond = step.epochs_run - record.epochs_run if record.ending == "stopped" else -1
            if beyond > 0:
                # States never change, so a slice that went too far is just done again, shorter.
                seconds /= 4
            elif step.ending or beyond == 0:
                yield record, step
                continue
            else:
                fit.state = step.state
            going.append((record, fit))
        waiting = going + waiting


def _fit_checks(
    design: Schema,
    fit: FitRecord,
    progress: engine.Progress,
    original: Model,
    model: Model,
    prepared: Prepared,
) -> Iterator[Check]:
    if family_of(model.settings).iterative:
        yield _number("epochs run", fit.epochs_run, progress.epochs_run)
        yield _number("kept epoch", fit.kept_epoch, progress.best_epoch)
    if fit.validation and model.weights:
        prediction = engine.predict(model.settings, model.weights, prepared.rows.x_val)
        found = scores(design.task, prepared.rows.y_val, prediction)
        for name, value in fit.validation.items():
            yield _number(f"validation {METRICS[name].label}", value, found.get(name))
    same = _alike(original.preprocessing.model_dump(), model.preprocessing.model_dump())
    width, new_width = (counted(each.preprocessing.width, "column") for each in (original, model))
    yield Check("preprocessing", width, new_width, same)
    yield _weights(original.weights, model.weights)


def _test_checks(
    recorded: Mapping[MetricName, Estimate], found: Mapping[MetricName, Estimate], with_ends: bool
) -> Iterator[Check]:
    for name, estimate in recorded.items():
        for part, words in (("value", ""), ("low", ", low end"), ("high", ", high end"))[
            : 3 if with_ends else 1
        ]:
            label = f"test {METRICS[name].label}{words}"
            yield _number(label, getattr(estimate, part), getattr(found.get(name), part, None))


def _alike(first: object, second: object) -> bool:
    if isinstance(first, dict) and isinstance(second, dict):
        return _alike(list(first.items()), list(second.items()))
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(_alike, first, second))
    if isinstance(first, float) and isinstance(second, float):
        return bool(np.isclose(first, second, TOLERANCE, TOLERANCE**2))
    return first == second


def _number(label: str, recorded: float | None, retrained: float | None) -> Check:
    old, new = ("none" if value is None else f"{value:.9g}" for value in (recorded, retrained))
    return Check(label, old, new, _alike(recorded, retrained))


def _weights(recorded: Mapping[str, Array], retrained: Mapping[str, Array]) -> Check:
    size = f"{sum(array.size for array in recorded.values()):,} numbers"
    if {name: a.shape for name, a in recorded.items()} != {name: a.shape for name, a in retrained.items()}:
        return Check("weights", size, "other shapes", False)
    gap = max(
        np.abs(array - retrained[name].astype(float)).max(initial=0) / (np.abs(array).max(initial=0) or 1)
        for name, array in recorded.items()
    )
    return Check("weights", size, f"{gap:.1e} apart" if gap else "identical", gap <= TOLERANCE)
