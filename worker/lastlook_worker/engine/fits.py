"""What goes into a slice, what comes out, and the record of epochs in between."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, cast

import numpy as np

from lastlook.families.family import S
from lastlook.families.predictor import to_prediction
from lastlook.protocol.metrics import METRICS, MetricName, score
from lastlook.protocol.settings import Settings, StoppingSettings
from lastlook.protocol.stopping import Ending, Stopping
from lastlook.protocol.task import Array, Weights
from lastlook_worker.engine.outputs import mean_loss
from lastlook_worker.engine.rows import Rows
from lastlook_worker.engine.state import State


@dataclass
class FitTask:
    """With `fixed_epochs` it is a refit: exactly that many epochs, no early stopping, last weights kept."""

    settings: Settings
    seed: int
    rows: Rows
    fixed_epochs: int | None = None
    state: State | None = None


@dataclass(frozen=True, eq=False)
class Progress:
    """`curve` has a row for each new epoch: training, validation and batch loss, and the monitored value."""

    state: State
    curve: Array
    epochs_run: int
    best_epoch: int | None
    stale: int
    within_epoch: float
    ending: Ending | None
    device: str


class ActiveFit(Generic[S]):
    """One fit during one slice: its state so far and its new epochs."""

    def __init__(self, task: FitTask) -> None:
        self.settings = cast(S, task.settings)
        self.seed, self.rows, self.fixed_epochs = task.seed, task.rows, task.fixed_epochs
        state = task.state or State()
        self.stopping, self.kept = state.stopping, state.kept
        self.working, self.derived = state.working, state.derived
        self.curve: list[tuple[float, float, float, float]] = []
        self.within_epoch = 0.0
        self.device = "cpu"
        self.monitor: MetricName | None = None
        if self.fixed_epochs is None and isinstance(self.settings, StoppingSettings):
            self.monitor = self.settings.monitored_metric

    def end_epoch(
        self, train_loss: float, val_loss: float, batch_loss: float, val_outputs: Array | None = None
    ) -> None:
        """Add an epoch to the curve and apply the stopping rule. A monitored metric needs `val_outputs`."""
        value = val_loss
        assert isinstance(self.settings, StoppingSettings)
        if not math.isfinite(train_loss):
            self.stopping = self.stopping.diverged()
        elif self.fixed_epochs is not None:
            self.stopping = self.stopping.after_fixed(self.fixed_epochs)
        elif self.monitor and val_outputs is not None and math.isfinite(val_loss):
            value = score(self.monitor, self.rows.val.y, to_prediction(val_outputs, self.rows.classes))
            if math.isnan(value):
                # These rows never define the metric, as with ROC AUC on one class. That is no divergence.
                self.stopping = self.stopping.after(val_loss, self.settings)
            else:
                higher_is_better = METRICS[self.monitor].higher_is_better
                self.stopping = self.stopping.after(value, self.settings, higher_is_better)
        else:
            self.stopping = self.stopping.after(val_loss, self.settings)
        self.curve.append((train_loss, val_loss, batch_loss, value))

    def solve(self, weights: Weights, outputs: Callable[[Array], Array]) -> None:
        """End a fit that has no epochs. `outputs` gives the model's raw outputs for some features."""
        rows = self.rows
        train_loss, val_loss = (mean_loss(outputs(x), y, rows.classes) for x, y in (rows.train, rows.val))
        self.kept = weights | rows.target_scaling
        self.curve.append((train_loss, val_loss, train_loss, val_loss))
        self.stopping = Stopping(epochs_run=1, best_epoch=1, best=val_loss, ending="solved")

    def progress(self) -> Progress:
        stopping = self.stopping
        going = stopping.ending is None
        return Progress(
            State(stopping, self.kept, self.working, self.derived) if going else State(stopping, self.kept),
            np.array(self.curve, dtype=np.float64).reshape(-1, 4),
            stopping.epochs_run,
            stopping.best_epoch,
            stopping.stale,
            self.within_epoch if going else 0.0,
            stopping.ending,
            self.device,
        )
