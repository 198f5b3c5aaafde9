"""A user's own training loop, under Lastlook's curves and stopping rule."""

import math
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import polars as pl
from pydantic import PrivateAttr

from lastlook.client.held import Held, as_array
from lastlook.client.reporter import Reporter
from lastlook.client.runs import Run
from lastlook.errors import LastlookError
from lastlook.protocol.outside import checked, curve_loss, differing_rows
from lastlook.protocol.preprocessing.target import fit_scaling, in_target_units, standardised
from lastlook.protocol.settings import StoppingSettings
from lastlook.protocol.stopping import Stopping
from lastlook.protocol.task import Array
from lastlook.schemas.responses import FitView


class TrackedFit:
    """One seed on one fold. Targets are class indices, or standardised values, which predictions are too.

    The rule is applied here so that the loop need not wait. The server applies it again, to the predictions.
    """

    def __init__(
        self, fit: FitView, settings: StoppingSettings, held: Held, reporter: Reporter | None
    ) -> None:
        self._fit, self._settings, self._held, self._reporter = fit, settings, held, reporter
        development, self._schema = held.development, held.development.schema
        train, self._ids = development.folds[fit.fold]
        self.seed, self.fold = fit.seed, fit.fold
        self._inputs = development.inputs(train)
        self.x_train, self.x_val = (self._inputs(development.rows(ids)) for ids in (train, self._ids))
        self.y_train, self._y_val, self._scaling = (
            development.targets(train),
            development.targets(self._ids),
            {},
        )
        if not self._schema.classes:
            self._scaling = fit_scaling(self.y_train, self._schema.target_scale, self._schema.non_negative)
            self.y_train = standardised(self.y_train, self._scaling).astype(np.float32)
        self._stopping, self._kept, self._started = Stopping(), np.empty(0), time.perf_counter()

    @property
    def stop(self) -> bool:
        """Whether patience or the epochs have run out, the loss has diverged, or Stop was pressed."""
        epochs = self._stopping.epochs_run
        # Trained again, a fit ends where it did.
        is_asked = self._reporter.stop and epochs > 0 if self._reporter else epochs >= self._fit.epochs_run
        return self._stopping.ending is not None or is_asked

    def report(self, train_loss: Any, prediction: Any) -> bool:
        """After each epoch, with the predictions for `x_val`. True says to save the weights now."""
        if self._stopping.ending:
            raise LastlookError("This fit has ended. Leave its loop when `fit.stop` is true.")
        given = as_array(prediction)
        sent = self._in_units(given) if math.isfinite(given.sum()) else None
        usable = None if sent is None else checked(self._schema, sent, self._ids)
        self._stopping = self._stopping.after(curve_loss(self._y_val, usable, self._scaling), self._settings)
        if self._stopping.improved and usable is not None:
            self._kept = usable
        loss = float(train_loss)
        self._tell([{"train_loss": loss if math.isfinite(loss) else None, "prediction": sent}])
        return self._stopping.improved

    def keep(self, predict: Callable[[Any], Any]) -> None:
        """Hand over the model with its saved weights restored, as a function from features to predictions."""

        def from_rows(rows: pl.DataFrame) -> Array:
            return self._in_units(as_array(predict(self._inputs(rows))))

        repeated = checked(self._schema, self._in_units(as_array(predict(self.x_val))), self._ids)
        if not self._kept.size or differing_rows(self._kept, repeated).any():
            raise LastlookError(
                f"This is not the model of the kept epoch, {self._stopping.best_epoch}. "
                "Restore a copy of the weights from when `report` last gave True, and switch dropout off."
            )
        self._held.models[self.seed, self.fold] = from_rows

    def _in_units(self, prediction: Array) -> Array:
        return np.nan_to_num(in_target_units(prediction, self._scaling)) if self._scaling else prediction

    def _tell(self, epochs: list[dict[str, Any]], **ending: str) -> None:
        if self._reporter:
            first, seconds = self._stopping.epochs_run + 1 - len(epochs), time.perf_counter() - self._started
            self._reporter.add(
                fit_id=self._fit.id, first_epoch=first, epochs=epochs, seconds=seconds, **ending
            )


class TrackedRun(Run):
    """A run that this process trains."""

    _held: Held = PrivateAttr()
    _is_new: bool = PrivateAttr()
    _has_begun: bool = PrivateAttr(False)

    def train(self) -> Iterator[TrackedFit]:
        """Each seed on each fold, for the loop to train. After Stop, the others are skipped."""
        assert isinstance(self.settings, StoppingSettings)
        if self._has_begun:
            raise LastlookError(f"“{self.name}” has been trained. Call `track` for a new run.")
        self._has_begun = True
        reporter = Reporter(self._api, self.id) if self._is_new else None
        try:
            for fit in self.fits:
                if reporter and reporter.stop:
                    reporter.add(fit_id=fit.id, first_epoch=1, epochs=[], ending="stopped")
                    continue
                yield (tracked := TrackedFit(fit, self.settings, self._held, reporter))
                tracked._tell([], ending="stopped" if reporter and reporter.stop else "done")
        except BaseException:
            if reporter:
                reporter.abandon()
            raise
        if reporter:
            reporter.finish()
        self.refresh()
