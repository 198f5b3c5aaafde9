"""All that a fit needs to go on, and its checkpoint."""

from dataclasses import dataclass, field
from typing import get_args

import numpy as np
from safetensors.numpy import load, save

from lastlook.protocol.stopping import Ending, Stopping
from lastlook.protocol.task import Array, Weights

ENDINGS = (None, *get_args(Ending))


@dataclass(frozen=True, eq=False)
class State:
    """Neither a state nor its arrays ever change: each slice makes a new one."""

    stopping: Stopping = field(default_factory=Stopping)
    kept: Weights = field(default_factory=dict)
    # What the family needs to carry on. It is empty before the first slice and after the last.
    working: dict[str, Array] = field(default_factory=dict)
    # Arrays as long as the table. They are left out of checkpoints, and worked out again when missing.
    derived: dict[str, Array] = field(default_factory=dict)


def kept_weights(state: State) -> Weights | None:
    """The kept epoch's model, or None if no epoch has had a finite loss."""
    return dict(state.kept) or None


def dump_state(state: State) -> bytes:
    epochs_run, best_epoch, best, stale, ending = state.stopping
    arrays = {"stopping": np.array([epochs_run, best_epoch or 0, best, stale, ENDINGS.index(ending)], float)}
    for prefix, group in (("kept.", state.kept), ("working.", state.working)):
        arrays |= {prefix + name: np.ascontiguousarray(array) for name, array in group.items()}
    return save(arrays)


def load_state(checkpoint: bytes) -> State:
    arrays = load(checkpoint)
    epochs_run, best_epoch, best, stale, ending = arrays["stopping"].tolist()
    kept, working = (
        {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
        for prefix in ("kept.", "working.")
    )
    stopping = Stopping(int(epochs_run), int(best_epoch) or None, best, int(stale), ENDINGS[int(ending)])
    return State(stopping, kept, working)


def changes(before: State | None, after: State) -> State:
    """What it takes to get from one to the other. Of a kept array that only grew, "+name" is the end."""
    kept: Weights = {}
    for name, array in after.kept.items():
        old = before.kept.get(name) if before else None
        has_grown = old is not None and old.dtype == array.dtype and np.array_equal(array[: len(old)], old)
        kept |= {f"+{name}": array[len(old) :]} if old is not None and has_grown else {name: array}
    return State(after.stopping, kept, after.working)


def changed(before: State | None, changes: State) -> State:
    kept = {
        name.removeprefix("+"): np.concatenate([before.kept[name[1:]], array])
        if before and name[0] == "+"
        else array
        for name, array in changes.kept.items()
    }
    return State(changes.stopping, kept, changes.working)
