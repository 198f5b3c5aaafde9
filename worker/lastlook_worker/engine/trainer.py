"""What the engine asks of each model family."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import Generic

from lastlook.families.family import S
from lastlook_worker.engine.fits import ActiveFit


class Trainer(ABC, Generic[S]):
    def lockstep_key(self, fit: ActiveFit[S]) -> Hashable:
        """Fits with equal keys do the same work next, and are handed to `train` together."""
        return fit

    @abstractmethod
    def train(self, fits: list[ActiveFit[S]], deadline: float, device: str) -> None:
        """Do some work, and go on until the fits have ended or `time.perf_counter` passes the deadline."""
