"""The words that every other rule is written in.

Targets are class indices (int64) or values in the target's own units (float64). Predictions are
probabilities shaped (rows, classes), also for two classes, or values shaped (rows,). With two classes,
index 1 is the positive one.
"""

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Weights: TypeAlias = dict[str, Array]
# From preprocessed rows to logits or standardised values, shaped (outputs, rows).
Forward: TypeAlias = Callable[[Array], Array]
Task: TypeAlias = Literal["classification", "regression"]
Kind: TypeAlias = Literal["number", "category", "date", "text", "smiles"]
SplitMethod: TypeAlias = Literal["random", "ordered", "group", "time", "scaffold", "column"]
Ungrouped: TypeAlias = Literal["above", "unused", "apart", "together"]
MoleculeFeatures: TypeAlias = Literal["descriptors", "morgan", "both"]
TargetScale: TypeAlias = Literal["plain", "log"]
Status: TypeAlias = Literal["queued", "running", "finished", "stopped", "failed", "interrupted"]
ACTIVE: tuple[Status, ...] = ("queued", "running")
