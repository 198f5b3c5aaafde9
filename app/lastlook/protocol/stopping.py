"""Early stopping: which epoch is kept, and when a fit ends."""

import math
from typing import Literal, NamedTuple, TypeAlias

from lastlook.protocol.settings import StoppingSettings

Ending: TypeAlias = Literal["patience", "max_epochs", "diverged", "solved"]


class Stopping(NamedTuple):
    """Where a fit stands. Epochs count from 1, and `best` is the monitored value at `best_epoch`."""

    epochs_run: int = 0
    best_epoch: int | None = None
    best: float = math.nan
    stale: int = 0
    ending: Ending | None = None

    @property
    def improved(self) -> bool:
        """Whether the latest epoch's weights are the ones to keep."""
        return self.best_epoch == self.epochs_run

    def after(self, value: float, settings: StoppingSettings, higher_is_better: bool = False) -> "Stopping":
        """The standing after one more epoch, whose monitored metric came to `value`."""
        if not math.isfinite(value):
            return self.diverged()
        epoch = self.epochs_run + 1
        ending: Ending | None = "max_epochs" if epoch >= settings.max_epochs else None
        sign = -1 if higher_is_better else 1
        if self.best_epoch is None or sign * value < sign * self.best - settings.min_delta:
            return Stopping(epoch, epoch, value, 0, ending)
        stale = self.stale + 1
        if settings.patience is not None and stale >= settings.patience:
            ending = "patience"
        return Stopping(epoch, self.best_epoch, self.best, stale, ending)

    def after_fixed(self, epochs: int) -> "Stopping":
        """The standing after one more epoch of a refit, which watches nothing and keeps its last epoch."""
        epoch = self.epochs_run + 1
        return Stopping(epoch, epoch, ending="max_epochs" if epoch >= epochs else None)

    def diverged(self) -> "Stopping":
        """The standing after an epoch whose loss is not finite. The kept epoch stays."""
        return self._replace(epochs_run=self.epochs_run + 1, ending="diverged")
