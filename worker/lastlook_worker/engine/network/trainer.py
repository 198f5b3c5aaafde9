"""The epoch loop of a stack of networks, which can pause after any unit of work."""

import math
from collections.abc import Hashable, Iterator, Sequence
from itertools import pairwise
from time import perf_counter
from typing import TypeAlias

import numpy as np
import torch

from lastlook.families.dense import to_weights
from lastlook.families.network import Network, NetworkSettings, parameter_count
from lastlook.protocol.task import Array
from lastlook_worker.engine.fits import ActiveFit
from lastlook_worker.engine.network.batches import Feeder, Schedule, Stream
from lastlook_worker.engine.network.devices import choose_device, plain_memory_errors
from lastlook_worker.engine.network.stack import Stack
from lastlook_worker.engine.outputs import row_losses
from lastlook_worker.engine.rounding import stacks_round_alike
from lastlook_worker.engine.trainer import Trainer

TRAIN, VAL, BATCH = range(3)
NetworkFit: TypeAlias = ActiveFit[NetworkSettings]


class NetworkTrainer(Trainer[NetworkSettings]):
    def lockstep_key(self, fit: NetworkFit) -> Hashable:
        schedule = Schedule.of(fit.settings, fit.rows)
        # A matrix times a vector is rounded one way alone and another way in a stack.
        if 1 in (*schedule.sizes[:-1], schedule.piece_rows, len(fit.rows.y_val)) or not stacks_round_alike():
            return fit
        return Network().stack_key(fit.settings), schedule, fit.stopping.epochs_run, _next_unit(fit)

    @torch.inference_mode()
    @plain_memory_errors()
    def train(self, fits: list[NetworkFit], deadline: float, device: str) -> None:
        # A dead unit's moments decay towards zero, and arithmetic on denormal numbers is many times slower.
        torch.set_flush_denormal(True)
        try:
            while fits:
                lockstep = Lockstep(fits, device)
                while lockstep.work() and perf_counter() < deadline:
                    pass
                lockstep.save()
                if perf_counter() >= deadline:
                    break
                fits = [fit for fit in fits if fit.stopping.ending is None]
        finally:
            torch.set_flush_denormal(False)


class Lockstep:
    """Fits at the same point of the same schedule."""

    def __init__(self, fits: Sequence[NetworkFit], device: str) -> None:
        # Fits of one fold lie side by side, to be measured together.
        self.fits = fits = sorted(fits, key=lambda fit: id(fit.rows))
        settings, rows = [fit.settings for fit in fits], [fit.rows for fit in fits]
        self.folds = {fold: slice(rows.index(fold), rows.index(fold) + rows.count(fold)) for fold in rows}
        self.schedule = schedule = Schedule.of(settings[0], rows[0])
        self.epoch, self.unit = fits[0].stopping.epochs_run + 1, _next_unit(fits[0])
        self.streams = [Stream(fit.seed) for fit in fits]
        working = [
            fit.working or {"memory": initial_memory(settings[0], schedule, stream), "loss_sums": np.zeros(3)}
            for fit, stream in zip(fits, self.streams, strict=True)
        ]
        self.loss_sums = np.array([each["loss_sums"] for each in working])
        self.row_counts = np.array([(len(each.y_train), len(each.y_val), len(each.y_train)) for each in rows])
        self.val_outputs = [[each["val_outputs"]] if "val_outputs" in each else [] for each in working]
        self.orders: Sequence[Array | None] = [fit.derived.get("order") for fit in fits]
        self.best: dict[NetworkFit, Array] = {}

        parameters = parameter_count(settings[0], rows[0].width, rows[0].outputs)
        device = choose_device(device, len(fits) * schedule.piece_rows * parameters)
        self.stack = Stack(settings[0], schedule, [each["memory"] for each in working], device)
        self.stack.set_rates(
            [each.learning_rate for each in settings], [each.weight_decay for each in settings]
        )
        self.feeder = Feeder(list(zip(settings, rows, self.streams, strict=True)), schedule, device)

    def work(self) -> bool:
        """Do the next unit of work. False once a fit has ended, so that it can leave the stack."""
        schedule, chunk = self.schedule, self.unit - self.schedule.blocks
        if chunk < 0:
            self._train_block(self.unit)
        elif chunk < schedule.train_chunks:
            self._measure(TRAIN, chunk)
        else:
            self._measure(VAL, chunk - schedule.train_chunks)
        self.unit += 1
        return self.unit < schedule.units or self._end_epoch()

    def _train_block(self, block: int) -> None:
        schedule, stack = self.schedule, self.stack
        self.orders = orders = [
            stream.order(self.epoch, len(fit.rows.y_train)) if order is None else order
            for order, stream, fit in zip(self.orders, self.streams, self.fits, strict=True)
        ]
        earlier_steps = (self.epoch - 1) * math.ceil(schedule.epoch_pieces / schedule.batch_pieces)
        batches = self.feeder.fill(self.epoch, block, orders)
        for piece, batch in zip(schedule.pieces(block), batches, strict=True):
            stack.backpropagate(batch)
            step = earlier_steps + piece // schedule.batch_pieces + 1
            if schedule.batch_pieces == 1:
                stack.step(stack.gradient, step)
            else:
                summed = stack.memory[3].add_(stack.gradient)
                if (piece + 1) % schedule.batch_pieces == 0 or piece + 1 == schedule.epoch_pieces:
                    stack.step(summed, step)
                    summed.zero_()
        self.loss_sums[:, BATCH] += self.feeder.loss_sums()

    def _measure(self, series: int, chunk: int) -> None:
        for rows, part in self.folds.items():
            x, y = rows.train if series == TRAIN else rows.val
            span = self.schedule.chunk(chunk, len(y))
            outputs = self.stack.outputs(part, x[span])
            self.loss_sums[part, series] += row_losses(outputs, y[span], rows.classes).sum(1, np.float64)
            if series == VAL:
                for index in range(part.start, part.stop):
                    if self.fits[index].monitor:
                        self.val_outputs[index].append(outputs[index - part.start])

    def _end_epoch(self) -> bool:
        parameters = self.stack.by_fit(self.stack.model)
        losses = self.loss_sums / self.row_counts
        # An infinite bias can hide behind an activation and leave the loss finite.
        losses[~np.isfinite(parameters).all(axis=1)] = np.nan
        for index, fit in enumerate(self.fits):
            train, val, batch = losses[index].tolist()
            chunks = self.val_outputs[index]
            fit.end_epoch(train, val, batch, np.hstack(chunks) if chunks else None)
            chunks.clear()
            if fit.stopping.improved:
                self.best[fit] = parameters[index].copy()
        self.epoch, self.unit, self.orders = self.epoch + 1, 0, [None] * len(self.fits)
        self.loss_sums[:] = 0
        return not any(fit.stopping.ending for fit in self.fits)

    def save(self) -> None:
        memories = self.stack.by_fit(self.stack.memory)
        for index, fit in enumerate(self.fits):
            fit.working = {
                "memory": np.ascontiguousarray(memories[:, index]),
                "unit": np.array([self.unit]),
                "loss_sums": self.loss_sums[index],
            }
            if chunks := self.val_outputs[index]:
                fit.working["val_outputs"] = np.hstack(chunks)
            order = self.orders[index]
            fit.derived = {} if order is None else {"order": order}
            fit.within_epoch, fit.device = self.unit / self.schedule.units, self.stack.device
            if fit in self.best:
                layers = split_layers(self.best[fit], self.schedule.sizes)
                fit.kept = to_weights(layers) | fit.rows.target_scaling


def initial_memory(settings: NetworkSettings, schedule: Schedule, stream: Stream) -> Array:
    """Parameters drawn as `nn.Linear` draws them, above the optimiser's zeros."""
    generator = stream.at(0, 0)
    parameters = np.concatenate(
        [
            (2 * generator.random(units * (inputs + 1), dtype=np.float32) - 1) / math.sqrt(inputs)
            for inputs, units in pairwise(schedule.sizes)
        ]
    )
    rows = 3 + (schedule.batch_pieces > 1) + bool(settings.averaging)
    memory = np.zeros((rows, len(parameters)), dtype=np.float32)
    memory[0] = parameters
    return memory


def split_layers(parameters: Array, sizes: Sequence[int]) -> Iterator[tuple[Array, Array]]:
    for inputs, units in pairwise(sizes):
        weight, parameters = parameters[: units * inputs], parameters[units * inputs :]
        bias, parameters = parameters[:units], parameters[units:]
        yield weight.reshape(units, inputs), bias


def _next_unit(fit: NetworkFit) -> int:
    return int(fit.working["unit"][0]) if fit.working else 0
