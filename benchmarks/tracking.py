"""What `experiment.track` adds to the plain PyTorch loop on breast cancer, in turns on the same epochs."""

import tempfile
from copy import deepcopy
from functools import partial
from statistics import median
from time import perf_counter

import numpy as np
import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits as loss
from torch.utils.data import DataLoader, TensorDataset

from benchmarks.product import cancer_experiment, print_table, seconds
from lastlook.client import Client, Experiment
from lastlook.client.tracking import TrackedFit
from lastlook.families.outside import LoopSettings
from lastlook.protocol.stopping import Stopping
from testbed.server import Server

SEEDS = 40
RULE = {"patience": 12, "max_epochs": 150}


class Plain:
    """The loop's own validation loss and stopping rule, where a tracked fit has Lastlook's."""

    def __init__(self, fit: TrackedFit, y_val: torch.Tensor) -> None:
        self.seed, self.x_train, self.y_train, self.x_val = fit.seed, fit.x_train, fit.y_train, fit.x_val
        self.y_val, self.stopping, self.settings = y_val, Stopping(), LoopSettings(**RULE)

    @property
    def stop(self) -> bool:
        return self.stopping.ending is not None

    def report(self, train_loss: float, prediction: torch.Tensor) -> bool:
        val_loss = nn.functional.binary_cross_entropy(prediction, self.y_val).item()
        self.stopping = self.stopping.after(val_loss, self.settings)
        return self.stopping.improved

    def keep(self, predict: object) -> None:
        pass


@torch.no_grad()
def predict(model: nn.Module, x: object) -> torch.Tensor:
    return model.eval()(torch.as_tensor(x)).sigmoid()


def loop(fit: TrackedFit | Plain) -> None:
    torch.manual_seed(fit.seed)
    x, y = torch.tensor(fit.x_train), torch.tensor(fit.y_train).float()[:, None]
    model = nn.Sequential(nn.Linear(x.shape[1], 16), nn.ReLU(), nn.Dropout(0.1), nn.Linear(16, 1))
    optimiser = torch.optim.AdamW(model.parameters(), lr=0.003, weight_decay=0.01)
    loader = DataLoader(TensorDataset(x, y), 32, shuffle=True)
    while not fit.stop:
        model.train()
        for inputs, targets in loader:
            optimiser.zero_grad()
            loss(model(inputs), targets).backward()
            optimiser.step()
        with torch.no_grad():
            train_loss = loss(model.eval()(x), y).item()
        if fit.report(train_loss, predict(model, fit.x_val)):
            best = deepcopy(model.state_dict())
    model.load_state_dict(best)
    fit.keep(partial(predict, model))


def measure(experiment: Experiment, y_val: torch.Tensor, seed: int) -> tuple[float, float, float, float]:
    """The seconds of the plain loop and the tracked one, and of the waits before and after that."""
    moments = [perf_counter()]
    run = experiment.track(seeds=[seed], **RULE)
    for fit in run.train():
        moments.append(perf_counter())
        loop(fit)
        moments.append(perf_counter())
    before, tracked, after = np.diff([*moments, perf_counter()])
    plain = Plain(fit, y_val)
    alone = seconds(lambda: loop(plain))
    assert plain.stopping.epochs_run == run.fits[0].epochs_run
    return alone, tracked, before, after


def main() -> None:
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as home, Server(home) as server, Client(server.url) as client:
        experiment = client.experiment(cancer_experiment(server.api, "Tracking")["id"])
        labels = experiment.development().filter(fold=1)[experiment.target]
        y_val = torch.tensor((labels == experiment.positive_class).to_numpy()).float()[:, None]
        _, *times = (measure(experiment, y_val, seed) for seed in range(SEEDS + 1))
    added = median(tracked / plain - 1 for plain, tracked, *_ in times)
    plain, tracked, before, after = (f"{1000 * median(each):.0f} ms" for each in zip(*times, strict=True))
    heading = ["Plain loop", "Tracked", "Added", "Before: rows and declaration", "After: last epochs stored"]
    print_table(heading, [[plain, tracked, f"{added:.1%}", before, after]])


if __name__ == "__main__":
    main()
