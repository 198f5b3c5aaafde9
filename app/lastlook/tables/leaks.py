"""Columns that all but give the target away. Only training rows are looked at."""

import numpy as np
import polars as pl

from lastlook.protocol.task import Array
from lastlook.tables.roles import Table, glance

SAMPLE_ROWS = 3000
MIN_ROWS = 20
MOST_TOGETHER = 5
MOST_CANDIDATES = 100

# How much of the target may be left unexplained for the columns to count as a leak.
UNEXPLAINED_CLASSES = 0.03
UNEXPLAINED_ALONE = 0.01
UNEXPLAINED_TOGETHER = 0.002


def find_leaks(
    table: Table, features: list[str], target: str, classes: Array | None, rows: Array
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
    if table.kinds[target] == "number":
        numbers = {
            name: series.to_numpy()
            for name, series in columns.items()
            if table.kinds[name] == "number" and name not in alone
        }
        while together := _sum_or_product(numbers, values.to_numpy()):
            leaks.append(together)
            numbers = {name: column for name, column in numbers.items() if name not in together}
    return leaks


def _tells_alone(series: pl.Series, outcome: Array, is_class: bool) -> bool:
    """Whether rows that are neighbours in this column have nearly the same target. Missing is a value."""
    places = series.rank("dense").fill_null(0).to_numpy()
    order = np.argsort(places, kind="stable")
    steps = np.diff(outcome[order])
    tied = np.diff(places[order]) == 0
    if tied.mean() >= 0.5:
        steps = steps[tied]
    elif series.dtype == pl.String:
        return False  # Different labels are not neighbours.

    if not is_class:
        return bool(np.mean(steps**2) < UNEXPLAINED_ALONE * 2 * outcome.var())
    shares = np.bincount(outcome) / len(outcome)
    by_chance = len(steps) * (1 - shares @ shares)
    # Along a number, each class has to begin somewhere.
    unavoidable = 0 if tied.mean() >= 0.5 else np.count_nonzero(shares) - 1
    return bool(by_chance >= 8 and np.count_nonzero(steps) - unavoidable <= UNEXPLAINED_CLASSES * by_chance)


def _sum_or_product(numbers: dict[str, Array], target: Array) -> list[str]:
    if found := _weighted_sum(numbers, target):
        return found
    with np.errstate(all="ignore"):  # Rows without a logarithm are skipped, like rows without a value.
        return _weighted_sum({name: np.log(column) for name, column in numbers.items()}, np.log(target))


def _weighted_sum(numbers: dict[str, Array], target: Array) -> list[str]:
    """Regresses the target on all columns, then drops the least needed while the fit stays all but exact."""
    names, values = _complete(numbers, target)
    if not names or len(values) < MIN_ROWS:
        return []
    values = values / np.abs(values).max(axis=0).clip(1e-300)
    values -= values.mean(axis=0)
    # Rows are weighted down by their size, or one huge row that two columns share would pass for a fit.
    values /= np.abs(values[:, -1:] / max(np.quantile(np.abs(values[:, -1]), 0.9), 1e-100)).clip(1)
    values -= values.mean(axis=0)
    values /= np.linalg.norm(values, axis=0).clip(1e-300)
    x, y = values[:, :-1], values[:, -1]
    if not y.any():
        return []

    # Far more rows than columns, so that the fit is never exact by chance.
    kept = np.sort(np.argsort(-np.abs(y @ x))[: min(MOST_CANDIDATES, len(y) // 4)])
    gram, moments = x[:, kept].T @ x[:, kept], y @ x[:, kept]
    live, needed = list(range(len(kept))), []
    while live:
        inverse = np.linalg.inv(gram[np.ix_(live, live)] + 1e-9 * np.eye(len(live)))
        weights = inverse @ moments[live]
        if 1 - weights @ moments[live] > UNEXPLAINED_TOGETHER:
            break
        needed = [names[i] for i in kept[live]]
        del live[int((weights**2 / inverse.diagonal()).argmin())]
    return needed if len(needed) <= MOST_TOGETHER else []


def _complete(numbers: dict[str, Array], target: Array) -> tuple[list[str], Array]:
    """The fullest columns and then the target, on at least half of the rows, all finite."""
    rows = np.isfinite(target)
    finite = {name: np.isfinite(column) for name, column in numbers.items()}
    taken = set()
    for name in sorted(finite, key=lambda name: -finite[name].sum()):
        if (rows & finite[name]).mean() >= 0.5:
            rows = rows & finite[name]
            taken.add(name)
    names = [name for name in numbers if name in taken]
    return names, np.column_stack([*(numbers[name] for name in names), target])[rows]
