"""The usual PyTorch loop, as the yardstick for Lastlook's engine."""

import copy
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from lastlook.families.network import NetworkSettings
from lastlook.protocol.stopping import Stopping
from lastlook_worker.engine import Rows

ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh, "gelu": nn.GELU, "silu": nn.SiLU}


class PlainFit(NamedTuple):
    model: nn.Sequential
    curve: list[tuple[float, float]]
    stopping: Stopping


def plain_network(settings: NetworkSettings, rows: Rows) -> nn.Sequential:
    sizes = [rows.width, *settings.hidden]
    layers: list[nn.Module] = []
    for inputs, units in pairwise(sizes):
        layers += [nn.Linear(inputs, units), ACTIVATIONS[settings.activation](), nn.Dropout(settings.dropout)]
    return nn.Sequential(*layers, nn.Linear(sizes[-1], rows.outputs))


def plain_loss(outputs: torch.Tensor, y: torch.Tensor, classes: int, reduction: str = "mean") -> torch.Tensor:
    if classes > 2:
        return nn.functional.cross_entropy(outputs, y, reduction=reduction)
    loss = nn.functional.binary_cross_entropy_with_logits if classes else nn.functional.mse_loss
    return loss(outputs[:, 0], y.to(outputs.dtype), reduction=reduction)


def plain_fit(settings: NetworkSettings, seed: int, rows: Rows) -> PlainFit:
    """Train with `DataLoader` and AdamW, measure both losses after each epoch, and restore the kept epoch."""
    torch.manual_seed(seed)
    model = plain_network(settings, rows)
    optimiser = torch.optim.AdamW(
        model.parameters(), lr=settings.learning_rate, weight_decay=settings.weight_decay
    )
    train, val = ([torch.from_numpy(array) for array in part] for part in (rows.train, rows.val))
    shuffler = torch.Generator().manual_seed(seed)
    loader = DataLoader(TensorDataset(*train), settings.batch_size, shuffle=True, generator=shuffler)
    curve, stopping, kept = [], Stopping(), model.state_dict()
    while stopping.ending is None:
        model.train()
        for x, y in loader:
            optimiser.zero_grad()
            plain_loss(model(x), y, rows.classes).backward()
            optimiser.step()
        model.eval()
        with torch.no_grad():
            train_loss, val_loss = (plain_loss(model(x), y, rows.classes).item() for x, y in (train, val))
        curve.append((train_loss, val_loss))
        stopping = stopping.after(val_loss, settings)
        if stopping.improved:
            kept = copy.deepcopy(model.state_dict())
    model.load_state_dict(kept)
    return PlainFit(model, curve, stopping)
