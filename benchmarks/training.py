"""Time per fit and epoch on one thread: Lastlook's engine, a plain PyTorch loop and scikit-learn.

Contenders take turns, and each figure is the median of its turns in CPU time. Lastlook runs as a worker runs
it, in short slices with a checkpoint of every fit after each. scikit-learn has no dropout and measures
neither end-of-epoch loss.
"""

import warnings
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from statistics import median
from time import process_time
from typing import NamedTuple

import numpy as np
import torch
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_limits

from lastlook.families.network import NetworkSettings
from lastlook_worker.engine import FitTask, Rows, advance, dump_state
from testbed.plain_loop import plain_fit

SLICE_SECONDS = 0.08
TURNS = 5


class Case(NamedTuple):
    rows: int
    features: int
    classes: int
    hidden: list[int]
    batch: int
    epochs: int
    # For each number of fits, how many times faster than plain and than scikit-learn the engine should be.
    targets: dict[int, tuple[float, float]]

    def table(self) -> Rows:
        """Generated rows, with a third as many again for validation."""
        x, y = make_classification(
            self.rows * 4 // 3, self.features, n_informative=8, n_classes=self.classes, random_state=0
        )
        x = (x / x.std(axis=0)).astype(np.float32)
        return Rows(x[: self.rows], y[: self.rows], x[self.rows :], y[self.rows :], self.classes)

    def settings(self, **changes: float) -> NetworkSettings:
        fixed = {"hidden": self.hidden, "batch_size": self.batch, "max_epochs": self.epochs, "patience": None}
        return NetworkSettings.model_validate(fixed | changes)

    def operations(self, rows: Rows) -> int:
        """Floating-point operations in the matrix products that one epoch needs."""
        first, *later = (a * b for a, b in pairwise([self.features, *self.hidden, rows.outputs]))
        measured = len(rows.y_train) + len(rows.y_val)
        return 2 * (self.rows * (2 * first + 3 * sum(later)) + measured * (first + sum(later)))


CASES = [
    Case(341, 30, 2, [16], 32, 100, {1: (7, 2), 12: (35, 10)}),
    Case(2_938, 11, 7, [64, 32], 64, 20, {1: (7, 2), 12: (14, 4)}),
    Case(60_000, 50, 2, [256, 128], 256, 2, {1: (2.5, 1.2)}),
]


def lastlook(case: Case, rows: Rows, count: int) -> None:
    """Seeds in threes, each three with its own learning rate, decay and dropout, as in a search."""
    fits = []
    for index in range(count):
        scale = 1 + index // 3
        settings = case.settings(learning_rate=0.003 / scale, weight_decay=0.01 * scale, dropout=0.1 * scale)
        fits.append(FitTask(settings, index % 3, rows))
    while fits:
        progress = advance(fits, SLICE_SECONDS, "cpu")
        for fit, each in zip(fits, progress, strict=True):
            fit.state = each.state
            dump_state(each.state)
        fits = [fit for fit, each in zip(fits, progress, strict=True) if each.ending is None]


def scikit_learn(case: Case, rows: Rows) -> None:
    MLPClassifier(
        case.hidden,
        batch_size=case.batch,
        learning_rate_init=0.003,
        max_iter=case.epochs,
        n_iter_no_change=case.epochs,
        random_state=0,
    ).fit(rows.x_train, rows.y_train)


def cpu_seconds(work: Callable[[], object]) -> float:
    start = process_time()
    work()
    return process_time() - start


def matrix_product_rate() -> float:
    """The core's floating-point operations a second on large square float32 matrices."""
    size = 1024
    a, b, out = torch.randn(3, size, size)
    return 2 * size**3 / median(cpu_seconds(lambda: torch.mm(a, b, out=out)) for _ in range(15))


def measure(case: Case) -> None:
    rows = case.table()
    contenders = [partial(plain_fit, case.settings(), 0, rows), partial(scikit_learn, case, rows)]
    contenders += [partial(lastlook, case, rows, count) for count in case.targets]
    turns = [[cpu_seconds(contender) / case.epochs for contender in contenders] for _ in range(TURNS)]
    plain, sklearn, *stacks = np.median(turns, axis=0)
    peak = matrix_product_rate()
    for (count, (over_plain, over_sklearn)), stack in zip(case.targets.items(), stacks, strict=True):
        ours = stack / count
        print(
            f"| {case.rows:,} × {case.features}, {case.classes}, {case.hidden}, {case.batch} | {count} "
            f"| {ours * 1e3:.2f} | {plain * 1e3:.1f} | {sklearn * 1e3:.1f} "
            f"| {plain / ours:.1f}× ({over_plain}×) | {sklearn / ours:.1f}× ({over_sklearn}×) "
            f"| {case.operations(rows) / ours / peak:.0%} of {peak / 1e9:.0f} GFLOP/s |",
            flush=True,
        )


def main() -> None:
    print(
        "| Training rows × features, classes, layers, batch | Fits | Lastlook, ms | Plain, ms "
        "| scikit-learn, ms | Faster than plain (target) | Faster than scikit-learn (target) "
        "| Matrix-product rate |"
    )
    print("|---" * 8 + "|")
    torch.set_num_threads(1)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for case in CASES:
            measure(case)


if __name__ == "__main__":
    main()
