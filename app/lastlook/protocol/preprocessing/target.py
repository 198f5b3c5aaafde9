"""A regression target as models learn it. What it takes to go back is stored among their weights."""

import numpy as np

from lastlook.protocol.task import Array, TargetScale, Weights


def fit_scaling(y: Array, target_scale: TargetScale, non_negative: bool) -> Weights:
    scaling = {"target_least": np.zeros(1)} if non_negative else {}
    if target_scale == "log":
        scaling["target_logged"], y = np.ones(1), np.log1p(y)
    # Dividing by a power of two is exact, and keeps the squares of any finite target in range.
    unit = 2.0 ** (np.frexp(np.abs(y).max())[1] - 1.0)
    y = y / unit
    scale = y.std() * unit if np.ptp(y) else unit
    return scaling | {"target_mean": np.array([y.mean() * unit]), "target_scale": np.array([scale])}


def standardised(y: Array, scaling: Weights) -> Array:
    learned = np.log1p(y) if "target_logged" in scaling else y
    return (learned - scaling["target_mean"]) / scaling["target_scale"]


def in_target_units(values: Array, scaling: Weights) -> Array:
    values = values * scaling["target_scale"].item() + scaling["target_mean"].item()
    if "target_logged" in scaling:
        values = np.expm1(values)
    return np.maximum(values, scaling["target_least"].item()) if "target_least" in scaling else values
