"""A family that Lastlook does not have. Run as a module, this is a server or a worker that has it."""

import sys
from typing import Literal

import numpy as np

from lastlook.families.family import Family
from lastlook.families.registry import FAMILIES
from lastlook.protocol.fields import setting
from lastlook.protocol.settings import Settings
from lastlook_worker.engine.outputs import to_targets
from lastlook_worker.engine.registry import TRAINERS
from lastlook_worker.engine.trainer import Trainer


class NeighboursSettings(Settings):
    """The mean target of the nearest training rows."""

    model: Literal["knn"] = "knn"
    k: int = setting(15, "Neighbours", "How many rows have a say.", ge=1)


class Neighbours(Family[NeighboursSettings]):
    settings, label, complexity = NeighboursSettings, "Neighbours", 0
    seeded = False

    def checkpoint_bytes(self, settings, shape):
        return 4 * shape.rows * (shape.width + shape.outputs)

    def working_bytes(self, settings, shape):
        return 4 * shape.rows**2 * shape.width

    def method(self, task):
        return "nearest neighbours"

    def forward(self, settings, weights, width):
        def outputs(x):
            nearest = np.square(x[:, None] - weights["x"]).sum(axis=2).argsort()[:, : settings.k]
            positives = weights["y"][nearest].sum(axis=1)
            return np.log((positives + 1) / (settings.k - positives + 1))[None]

        return outputs


class NeighboursTrainer(Trainer[NeighboursSettings]):
    """For two classes."""

    def train(self, fits, deadline, device):
        [fit] = fits
        weights = {"x": fit.rows.train.x, "y": to_targets(fit.rows.train.y, 1)[0]}
        fit.solve(weights, Neighbours().forward(fit.settings, weights, fit.rows.width))


if __name__ == "__main__":
    FAMILIES["knn"], TRAINERS[NeighboursSettings] = Neighbours(), NeighboursTrainer()
    if sys.argv[1] == "serve":
        from lastlook.cli import main
    else:
        from lastlook_worker.__main__ import main
    main()
