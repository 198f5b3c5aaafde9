"""How an epoch divides into work, and the shuffled rows and dropout masks for each part of it."""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lastlook.families.network import NetworkSettings, parameter_count, piece_rows
from lastlook.protocol.task import Array
from lastlook_worker.engine.outputs import row_losses, to_targets
from lastlook_worker.engine.rows import Rows

# These size one fit's blocks and chunks. Changing them changes the random streams and the rounding.
BLOCK_PIECES = 32
BLOCK_VALUES = 2**18
BLOCK_PARAMETERS = 2**22
CHUNK_VALUES = 2**17
CHUNK_WORK = 2**27
MASK_LEVELS = 2**16
# NumPy's own stride between independent streams of this generator: the golden ratio's share of its period.
JUMP = 0x9E3779B97F4A7C15F39CC0605CEDC835


class Schedule(NamedTuple):
    """An epoch's units of work: blocks of training batches, then chunks of rows to measure the losses on.

    A slice can end after any unit. The schedule follows from one fit's settings and rows alone, and only
    fits with equal schedules are stacked, so neither slicing nor stacking changes any arithmetic.
    """

    sizes: tuple[int, ...]
    classes: int
    batch_rows: int
    piece_rows: int
    batch_pieces: int
    epoch_pieces: int
    block_pieces: int
    chunk_rows: int
    train_chunks: int
    val_chunks: int

    @classmethod
    def of(cls, settings: NetworkSettings, rows: Rows) -> "Schedule":
        sizes, count = (rows.width, *settings.hidden, rows.outputs), len(rows.y_train)
        batch = min(settings.batch_size, count)
        piece = piece_rows(settings, count, rows.width, rows.outputs)
        batch_pieces = ceil(batch / piece)
        epoch_pieces = count // batch * batch_pieces + ceil(count % batch / piece)
        parameters = parameter_count(settings, rows.width, rows.outputs)
        limits = BLOCK_PIECES, BLOCK_VALUES // (piece * sum(sizes)), BLOCK_PARAMETERS // parameters
        block = max(1, min(epoch_pieces, *limits))
        chunk = 64 * max(1, min(CHUNK_VALUES // max(sizes[1:]), CHUNK_WORK // parameters) // 64)
        chunks = (ceil((len(y) - 1) / chunk) or len(y) for y in (rows.y_train, rows.y_val))
        return cls(sizes, rows.classes, batch, piece, batch_pieces, epoch_pieces, block, chunk, *chunks)

    @property
    def blocks(self) -> int:
        return ceil(self.epoch_pieces / self.block_pieces)

    @property
    def units(self) -> int:
        return self.blocks + self.train_chunks + self.val_chunks

    def pieces(self, block: int) -> range:
        return range(self.epoch_pieces)[block * self.block_pieces : (block + 1) * self.block_pieces]

    def chunk(self, index: int, rows: int) -> slice:
        """A lone last row joins the chunk before it, since a single row would be rounded differently."""
        stop = (index + 1) * self.chunk_rows
        return slice(stop - self.chunk_rows, rows if stop == rows - 1 else stop)


class Stream:
    """A fit's random numbers, addressed by epoch and purpose. There is no position to save or to disturb."""

    def __init__(self, seed: int) -> None:
        self.bits = np.random.PCG64DXSM(seed)
        self.origin = self.bits.state
        self.generator = np.random.Generator(self.bits)

    def at(self, epoch: int, purpose: int) -> np.random.Generator:
        self.bits.state = self.origin
        self.bits.advance(((epoch << 32) + purpose) * JUMP % 2**128)
        return self.generator

    def order(self, epoch: int, rows: int) -> Array:
        return self.at(epoch, 0).permutation(rows)

    def levels(self, epoch: int, block: int, count: int) -> Array:
        """Uniform integers below MASK_LEVELS, four from each draw."""
        self.at(epoch, 1 + block)
        return self.bits.random_raw(ceil(count / 4)).view(np.uint16)[:count]


class Batch(NamedTuple):
    """One batch, or one piece of a large one, for every fit."""

    x: Tensor  # (fits, rows, features)
    x_t: Tensor
    targets: Tensor
    shares: Tensor  # Each row's weight in the gradient: 0 for the padding that fills a short batch.
    outputs: Tensor
    masks: Sequence[Tensor | None]


class Feeder:
    """Fills the same buffers with block after block of batches."""

    def __init__(
        self,
        fits: Sequence[tuple[NetworkSettings, Rows, Stream]],
        schedule: Schedule,
        device: str,
    ) -> None:
        self.fits, self.schedule = fits, schedule
        self.row_counts = np.array([len(rows.y_train) for _, rows, _ in fits])[:, None, None]
        width, *hidden, outputs = schedule.sizes
        count, pieces, rows = len(fits), schedule.block_pieces, schedule.piece_rows
        dropping = any(settings.dropout for settings, _, _ in fits)
        self.x = np.empty((count, pieces, rows, width), dtype=np.float32)
        self.y = np.empty((count, pieces, rows), dtype=fits[0][1].train.y.dtype)
        self.targets = np.empty((count, pieces, outputs, rows), dtype=np.float32)
        self.shares = np.empty((count, pieces, 1, rows), dtype=np.float32)
        self.masks = np.ones((count, pieces, sum(hidden) if dropping else 0, rows), dtype=np.float32)
        self.outputs = torch.empty((pieces, count, outputs, rows), device=device)

        on_host = [torch.from_numpy(array) for array in (self.x, self.targets, self.shares, self.masks)]
        x, targets, shares, masks = on_device = [tensor.to(device) for tensor in on_host]
        self.transfers = [] if device == "cpu" else list(zip(on_device, on_host, strict=True))
        by_layer = (
            [mask.unbind(1) for mask in masks.split(hidden, dim=2)]
            if dropping
            else [(None,) * pieces] * len(hidden)
        )
        by_piece = zip(
            x.unbind(1),
            x.mT.unbind(1),
            targets.unbind(1),
            shares.unbind(1),
            self.outputs.unbind(),
            *by_layer,
            strict=True,
        )
        self.batches = [Batch._make((*parts[:5], parts[5:])) for parts in by_piece]

    def fill(self, epoch: int, block: int, orders: Sequence[Array]) -> list[Batch]:
        schedule = self.schedule
        pieces = schedule.pieces(block)
        used = len(pieces)
        batch, piece = np.divmod(np.array(pieces)[:, None], schedule.batch_pieces)
        within_batch = piece * schedule.piece_rows + np.arange(schedule.piece_rows)
        positions = batch * schedule.batch_rows + within_batch
        batch_rows = np.minimum(schedule.batch_rows, self.row_counts - batch * schedule.batch_rows)
        self.real = within_batch < batch_rows
        # The derivative of a squared error has a factor of 2.
        self.shares[:, :used, 0] = self.real * ((1 if schedule.classes else 2) / batch_rows)

        for index, (settings, rows, stream) in enumerate(self.fits):
            chosen = orders[index].take(positions, mode="clip")
            rows.train.x.take(chosen, axis=0, out=self.x[index, :used], mode="clip")
            rows.train.y.take(chosen, out=self.y[index, :used], mode="clip")
            if (weights := rows.row_weights(settings)) is not None:
                self.shares[index, :used, 0] *= weights[chosen]
            if settings.dropout:
                masks = self.masks[index, :used].reshape(-1)
                kept = stream.levels(epoch, block, masks.size) >= round(settings.dropout * MASK_LEVELS)
                np.multiply(kept.view(np.uint8), np.float32(1 / (1 - settings.dropout)), out=masks)
        self.targets[:, :used] = to_targets(self.y[:, :used], schedule.sizes[-1])
        for on_device, on_host in self.transfers:
            on_device.copy_(on_host)
        return self.batches[:used]

    def loss_sums(self) -> Array:
        """Each fit's summed loss over the block just trained on, as its steps saw it."""
        fits, used, _ = self.real.shape
        outputs = np.ascontiguousarray(self.outputs[:used].numpy(force=True).swapaxes(0, 1))
        losses = row_losses(outputs, self.y[:, :used], self.schedule.classes) * self.real
        return losses.reshape(fits, -1).sum(axis=1, dtype=np.float64)
