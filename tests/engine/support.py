from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lastlook_worker.engine import Progress, Rows, advance, dump_state, kept_weights, load_state


class Result(NamedTuple):
    curve: np.ndarray
    weights: dict | None
    last: Progress
    slices: int


def make_rows(classes, train=70, val=30, width=5, seed=0):
    """A noisy, curved signal, with unequal classes or a target far from zero."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(train + val, width)).astype(np.float32)
    signal = x[:, 0] + x[:, -1] ** 2 + rng.normal(0, 0.5, len(x))
    y = np.digitize(signal, np.linspace(0, 2, classes - 1)) if classes else 1000 + 50 * signal
    return Rows(x[:train], y[:train], x[train:], y[train:], classes)


def finish(fits, seconds=60.0, carry=lambda state: state):
    """Train to the end. `carry` is what happens to a state between slices."""
    curves = [[] for _ in fits]
    while True:
        progress = advance(fits, seconds, "cpu")
        fits = [replace(fit, state=carry(each.state)) for fit, each in zip(fits, progress, strict=True)]
        for curve, each in zip(curves, progress, strict=True):
            curve.append(each.curve)
        if all(each.ending for each in progress):
            return [
                Result(np.concatenate(curve), kept_weights(fit.state), each, len(curve))
                for curve, fit, each in zip(curves, fits, progress, strict=True)
            ]


def through_checkpoint(state):
    return load_state(dump_state(state))


def assert_identical(one, other):
    np.testing.assert_array_equal(one.curve, other.curve, strict=True)
    assert dump_state(one.last.state) == dump_state(other.last.state)
