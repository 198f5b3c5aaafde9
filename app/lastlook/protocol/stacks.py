"""Which fits can train together, and what one fit costs.

`rows` counts a fit's training rows and `width` its features. `outputs` is the number of classes, or 1 for
regression; 1 will also do for two classes, which share one logit. The estimates add a network's ramps to
`width` themselves.
"""

from collections.abc import Hashable
from itertools import pairwise

from lastlook.protocol.preprocessing import most_ramps
from lastlook.protocol.settings import BoostingSettings, LinearSettings, NetworkSettings, Settings

MOST_STACKED = 32
STACK_CHECKPOINT_BYTES = 4 * 2**20
# Multiplications in a stack's forward pass. Past this, arithmetic outweighs the overhead it shares.
STACK_WORK = 4 * 2**20
# A batch larger than this is worked through in pieces, which bounds memory and the wait for Stop.
PIECE_ROWS = 1024
PIECE_WORK = 2**29
TREE_NODE_BYTES = 16


def stack_key(settings: Settings) -> Hashable:
    """Fits with equal keys can share a stack."""
    if isinstance(settings, NetworkSettings):
        steps = settings.optimizer, settings.batch_size, settings.averaging
        return "mlp", settings.bins, tuple(settings.hidden), settings.activation, *steps
    return (settings.model,)


def parameter_count(settings: NetworkSettings, width: int, outputs: int) -> int:
    return sum((inputs + 1) * units for inputs, units in pairwise([width, *settings.hidden, outputs]))


def piece_rows(settings: NetworkSettings, rows: int, width: int, outputs: int) -> int:
    """The rows that go through the network at once: a whole batch, or an equal piece of a large one."""
    batch = max(1, min(settings.batch_size, rows))
    most = min(PIECE_ROWS, max(32, PIECE_WORK // parameter_count(settings, width, outputs)))
    pieces = -(-batch // most)
    return -(-batch // pieces)


def _with_ramps(settings: NetworkSettings, width: int, rows: int = 1) -> int:
    """The most that `width` can become. Fewer rows leave room for more ramps."""
    return width + min(settings.bins * width, most_ramps(rows))


def checkpoint_bytes(settings: Settings, width: int, outputs: int) -> int:
    """About the most that one fit's saved state can take."""
    match settings:
        case NetworkSettings():
            # The weights, two optimiser moments, a part-summed gradient, the kept weights and any average.
            copies = 5 + bool(settings.averaging)
            return copies * 4 * parameter_count(settings, _with_ramps(settings, width), outputs)
        case LinearSettings():
            return 8 * (width + 1) * outputs
        case BoostingSettings():
            trees = settings.max_epochs * (outputs if outputs > 2 else 1)
            return trees * 2 * settings.max_leaves * TREE_NODE_BYTES


def memory_needed(settings: Settings, rows: int, width: int, outputs: int) -> int:
    """An estimate of the bytes that one fit needs at its peak, its table included."""
    # The old state, the working copy, the new state and its saved bytes all exist at once.
    shared = rows * (4 * width + 32) + 4 * checkpoint_bytes(settings, width, outputs)
    match settings:
        case NetworkSettings():
            inputs = _with_ramps(settings, width, rows)
            step = (
                24 * (inputs + sum(settings.hidden) + outputs) * piece_rows(settings, rows, inputs, outputs)
            )
            return shared + 4 * rows * (inputs - width) + step
        case LinearSettings():
            solver = 8 * min(rows, width) ** 2 + 200 * width * outputs
            return shared + rows * (8 * width + 32 * outputs) + solver
        case BoostingSettings():
            histograms = settings.max_leaves * width * 256 * 20
            return shared + rows * (9 * width + 40 * outputs) + histograms


def stack_size(settings: Settings, rows: int, width: int, outputs: int) -> int:
    """The most fits worth stacking. It is 1 where stacking gains nothing, so that they spread over cores."""
    if not isinstance(settings, NetworkSettings):
        return 1
    inputs = _with_ramps(settings, width, rows)
    work = piece_rows(settings, rows, inputs, outputs) * parameter_count(settings, inputs, outputs)
    by_checkpoint = STACK_CHECKPOINT_BYTES // checkpoint_bytes(settings, width, outputs)
    return max(1, min(MOST_STACKED, STACK_WORK // work, by_checkpoint))
