"""Columns that all but give the target away. Only training rows are looked at."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl

from lastlook.protocol.task import Array
from lastlook.tables.design.roles import TypedColumns, glance

SAMPLE_ROWS = 3000
MIN_ROWS = 20
MOST_TOGETHER = 5
MOST_CANDIDATES = 100
MOST_CODES = 50
LEAST_EVIDENCE = 8  # With fewer changes of class to explain than this, a match could be luck.

# How much of the target may be left unexplained for the columns to count as a leak.
UNEXPLAINED_CLASSES = 0.03
UNEXPLAINED_ALONE = 0.01
UNEXPLAINED_TOGETHER = 0.002


def find_leaks(
    table: TypedColumns, features: list[str], target: str, classes: Array | None, rows: Array
) -> list[list[str]]:
    """Each single column, and each small set of numeric columns, that determines the target."""
    if len(rows) < MIN_ROWS:
        return []
    # Shuffled, so that a file sorted by its target does not put equal targets side by side.
    rows = np.random.default_rng(0).permutation(glance(rows, SAMPLE_ROWS))
    columns = {name: table.columns[name][rows] for name in features if table.kinds[name] != "smiles"}
    values = table.columns[target][rows]
    outcome = values.rank().to_numpy() if classes is None else classes[rows]

    alone = [name for name, series in columns.items() if _tells_alone(series, outcome, classes is not None)]
    leaks = [[name] for name in alone]
    numbers = {
        name: series.to_numpy()
        for name, series in columns.items()
        if table.kinds[name] == "number" and name not in alone
    }
    if classes is not None and len(np.unique(outcome)) == 2:
        search = partial(_threshold, is_high=outcome == outcome.max())
    elif table.kinds[target] == "number":
        search = partial(_sum_or_product, target=values.to_numpy())
    else:
        return leaks
    while together := search(numbers):
        leaks.append(together)
        numbers = {name: column for name, column in numbers.items() if name not in together}
    return leaks


def _tells_alone(series: pl.Series, outcome: Array, is_class: bool) -> bool:
    """Whether rows that are neighbours in this column have nearly the same target. Missing is a value."""
    places = _dense_ranks(series)
    order = np.argsort(places, kind="stable")
    steps = np.diff(outcome[order])
    tied = np.diff(places[order]) == 0
    classes = len(np.unique(outcome)) if is_class else 0

    # A few codes may stand for the target in any order.
    is_code = np.count_nonzero(~tied) < min(max(MOST_CODES, 2 * classes), len(outcome) / 4)
    if is_code:
        return _are_small(steps[tied], outcome, is_class)
    # Equal values of a measurement are often one subject's, so different ones have to agree as well.
    return series.dtype != pl.String and all(
        _are_small(some, outcome, is_class, unavoidable=classes - 1) for some in (steps, steps[~tied])
    )


def _dense_ranks(series: pl.Series) -> Array:
    """Missing values come first. Numbers go through numpy, whose cost for each column is far lower."""
    if series.dtype != pl.Float64:
        return series.rank("dense").fill_null(0).to_numpy()
    values = series.to_numpy()
    return np.where(np.isnan(values), -1, np.unique(values).searchsorted(values))


def _are_small(steps: Array, outcome: Array, is_class: bool, unavoidable: int = 0) -> bool:
    """Compares the target's steps between neighbours with those between any two rows."""
    if not is_class:
        return bool(np.mean(steps**2) < UNEXPLAINED_ALONE * 2 * outcome.var())
    shares = np.bincount(outcome) / len(outcome)
    by_chance = len(steps) * (1 - shares @ shares)
    changes = np.count_nonzero(steps) - unavoidable
    return bool(by_chance >= LEAST_EVIDENCE and changes <= UNEXPLAINED_CLASSES * by_chance)


def _sum_or_product(numbers: dict[str, Array], target: Array) -> list[str]:
    if found := _weighted_sum(numbers, target):
        return found
    with np.errstate(all="ignore"):  # Rows without a logarithm are skipped, like rows without a value.
        return _weighted_sum({name: np.log(column) for name, column in numbers.items()}, np.log(target))


def _weighted_sum(numbers: dict[str, Array], target: Array) -> list[str]:
    """The fewest columns on which a regression of the target is all but exact."""
    finite = np.isfinite(target)
    if finite.sum() < MIN_ROWS:
        return []
    # Without the extremes, or one huge value that two columns share would pass for a fit.
    low, high = np.quantile(target[finite], [0.02, 0.98], method="nearest")
    names, values = _complete(numbers, np.where((low <= target) & (target <= high), target, np.nan))
    needed: list[int] = []
    for kept, unexplained in _ever_fewer(values):
        if unexplained > UNEXPLAINED_TOGETHER:
            break
        needed = kept
    return [names[i] for i in needed] if len(needed) <= MOST_TOGETHER else []


def _threshold(numbers: dict[str, Array], is_high: Array) -> list[str]:
    """Two or three columns whose weighted sum parts the two classes all but perfectly."""
    names, values = _complete(numbers, is_high.astype(float))
    for kept in reversed([kept for kept, _ in _ever_fewer(values) if len(kept) in (2, 3)]):
        y = values[:, -1] > 0
        by_chance = 2 * len(y) * y.var()
        if by_chance >= 5 * LEAST_EVIDENCE and _mistakes(values[:, kept], y) <= UNEXPLAINED_ALONE * by_chance:
            return [names[i] for i in kept]
    return []


def _mistakes(x: Array, y: Array) -> int:
    """The rows that a logistic regression gets wrong, fitted by Newton's method with almost no penalty."""
    x = np.column_stack([x * np.sqrt(len(y)), np.ones(len(y))])
    weights, penalty = np.zeros(x.shape[1]), 1e-4 * np.eye(x.shape[1])
    for _ in range(15):
        p = (1 + np.tanh(x @ weights / 2)) / 2
        weights += np.linalg.solve(x.T * (p * (1 - p)) @ x + penalty, (y - p) @ x - penalty @ weights)
    return int(((x @ weights > 0) != y).sum())


def _ever_fewer(values: Array) -> Iterator[tuple[list[int], float]]:
    """Regresses the last column on the others, dropping the least needed each time.

    Yields the columns still in, and the share of the variance that they leave unexplained.
    """
    x, y = values[:, :-1], values[:, -1]
    if len(y) < MIN_ROWS or not y.any():
        return
    # Far more rows than columns, so that the fit is never exact by chance.
    kept = np.sort(np.argsort(-np.abs(y @ x))[: min(MOST_CANDIDATES, len(y) // 4)])
    gram, moments = x[:, kept].T @ x[:, kept], y @ x[:, kept]
    live = list(range(len(kept)))
    while live:
        inverse = np.linalg.inv(gram[np.ix_(live, live)] + 1e-9 * np.eye(len(live)))
        weights = inverse @ moments[live]
        yield kept[live].tolist(), 1 - weights @ moments[live]
        del live[int((weights**2 / inverse.diagonal()).argmin())]


def _complete(numbers: dict[str, Array], target: Array) -> tuple[list[str], Array]:
    """The fullest columns and then the target, on rows where all are finite: centred, and of length 1."""
    rows = np.isfinite(target)
    least = rows.sum() / 2
    finite = {name: np.isfinite(column) for name, column in numbers.items()}
    taken = set()
    for name in sorted(finite, key=lambda name: -finite[name].sum()):
        if (rows & finite[name]).sum() >= least:
            rows = rows & finite[name]
            taken.add(name)
    names = [name for name in numbers if name in taken]
    values = np.column_stack([*(numbers[name] for name in names), target])[rows]
    values /= np.abs(values).max(axis=0).clip(1e-300)  # Keeps the squares from overflowing.
    values -= values.mean(axis=0)
    return names, values / np.linalg.norm(values, axis=0).clip(1e-9)
