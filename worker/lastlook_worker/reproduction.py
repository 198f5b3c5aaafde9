"""Retrains a bundle's fits on their recorded rows, and compares every number with the record."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from lastlook.export.bundle import Bundle, Card, FitRecord
from lastlook.families.family import Shape
from lastlook.families.predictor import Model
from lastlook.families.registry import encoding_of, family_of
from lastlook.protocol.formatting import counted
from lastlook.protocol.intervals import Estimate, estimates, resampling_units
from lastlook.protocol.metrics import METRICS, MetricName, scores
from lastlook.protocol.task import Array
from lastlook.store.files import file_hash
from lastlook.versions import package_versions
from lastlook_worker import engine
from lastlook_worker.prediction import predict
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


def reproduce(bundle: Bundle, frame: pl.DataFrame, file: Path, say: Callable[[str], None]) -> bool:
    """Whether all numbers match. `frame` is the whole table; only a final model's test rows are used."""
    engine.use_one_thread()
    card = bundle.card
    say(f"Retraining {card.run!r}: {counted(len(card.fits), 'fit')}.")
    for line in _circumstances(card, file):
        say(line)
    say(f"\n{'recorded':>56}{'retrained':>22}")
    checks: list[Check] = []
    for heading, found in _compare(bundle, frame):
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
    if _used_gpu(card):
        yield "The model was trained on a GPU, whose results need not repeat exactly."


def _used_gpu(card: Card) -> bool:
    return any(fit.device not in (None, "cpu") for fit in card.fits)


def _compare(bundle: Bundle, frame: pl.DataFrame) -> Iterator[tuple[str, list[Check]]]:
    card, design = bundle.card, bundle.card.design
    originals = {fit.key: model for fit, model in bundle.fits}
    development = Labelled.of(bundle.development, frame[bundle.development], design)
    retrained = {}
    for fold in bundle.folds:
        prepared = prepare(development, *bundle.fold(fold), design, encoding_of(card.settings))
        for fit, progress in _train(card, [fit for fit in card.fits if fit.fold == fold], prepared.rows):
            model = Model(card.settings, prepared.preprocessing, engine.kept_weights(progress.state) or {})
            retrained[fit.key] = model
            heading = f"Seed {fit.seed}" + (f", fold {fold + 1}" if len(bundle.folds) > 1 else "")
            yield heading, list(_fit_checks(card, fit, progress, originals[fit.key], model, prepared))

    if card.test is not None and all(model.weights for model in retrained.values()):
        test = Labelled.of(bundle.rows["test"], frame[bundle.rows["test"]], design)
        prediction = predict(
            replace(bundle.predictor, models=[retrained[fit.key] for fit in card.fits]), test.features
        )
        units = resampling_units(design.split.method, bundle.rows["test_units"])
        found = estimates(design.task, test.y, prediction, units, card.threshold)
        yield "Test rows", list(_test_checks(card.test, found))


def _train(
    card: Card, records: list[FitRecord], rows: engine.Rows
) -> Iterator[tuple[FitRecord, engine.Progress]]:
    """A fit that a user stopped is trained to the epoch at which they did."""
    size = family_of(card.settings).stack_size(
        card.settings, Shape(len(rows.y_train), rows.width, rows.classes)
    )
    waiting = [
        (record, engine.FitTask(card.settings, record.seed, rows, card.refit_epochs)) for record in records
    ]
    seconds, device = SLICE_SECONDS, "auto" if _used_gpu(card) else "cpu"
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
    card: Card, fit: FitRecord, progress: engine.Progress, original: Model, model: Model, prepared: Prepared
) -> Iterator[Check]:
    if family_of(card.settings).iterative:
        yield _number("epochs run", fit.epochs_run, progress.epochs_run)
        yield _number("kept epoch", fit.kept_epoch, progress.best_epoch)
    if fit.validation and model.weights:
        prediction = engine.predict(card.settings, model.weights, prepared.rows.x_val)
        found = scores(card.design.task, prepared.rows.y_val, prediction)
        for name, value in fit.validation.items():
            yield _number(f"validation {METRICS[name].label}", value, found.get(name))
    same = _alike(original.preprocessing.model_dump(), model.preprocessing.model_dump())
    width, new_width = (counted(each.preprocessing.width, "column") for each in (original, model))
    yield Check("preprocessing", width, new_width, same)
    yield _weights(original.weights, model.weights)


def _test_checks(
    recorded: Mapping[MetricName, Estimate], found: Mapping[MetricName, Estimate]
) -> Iterator[Check]:
    for name, estimate in recorded.items():
        for part, words in (("value", ""), ("low", ", low end"), ("high", ", high end")):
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
