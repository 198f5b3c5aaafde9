"""What an analyst does to a table in a notebook or a spreadsheet. Each edit leaves its rows the same rows."""

import numpy as np
import polars as pl

# Follows each row through the edits, and is taken off before Lastlook sees the table.
ROW = "__row__"
FEWEST_ROWS, FEWEST_COLUMNS = 60, 4


def names(table, dtype=None):
    return [name for name, its in table.schema.items() if name != ROW and dtype in (None, its)]


def some(candidates, random):
    """One of them, about half of them, or all."""
    count = random.choice([1, max(1, len(candidates) // 2), len(candidates)])
    return [str(each) for each in random.permutation(candidates)[:count]]


def labels(table):
    return [name for name in names(table, pl.String) if table[name].n_unique() <= 50]


def fill(table, random):
    """Gaps, and the marker −200, get a typical value, zero, the value above, or their group's mean."""
    group = next(iter(labels(table)), None)
    way = random.choice(["median", "mean", "zero", "forward", "group"])
    filled = [pl.col(name).fill_null("unknown") for name in names(table, pl.String)]
    for name in names(table, pl.Float64):
        column = pl.col(name).replace(-200, None)
        mean = column.mean().over(group) if group else column.mean()
        values = {
            "median": column.median(),
            "mean": column.mean(),
            "forward": column.forward_fill(),
            "group": mean,
        }
        filled.append(column.fill_null(values.get(way, 0.0)))
    return table.with_columns(filled)


def round_off(table, random):
    columns = pl.col(some(names(table, pl.Float64), random))
    if random.random() < 0.5:
        return table.with_columns(columns.round_sig_figs(int(random.choice([2, 3, 6]))))
    return table.with_columns(columns.round(int(random.choice([1, 2, 4, 9]))))


def scale(table, random):
    way = random.choice(["units", "standard", "range", "log"])
    scaled = []
    for column in map(pl.col, some(names(table, pl.Float64), random)):
        above = column - column.min()
        ways = {
            "units": column * random.choice([0.001, 0.0394, 1.8, 2.2046, 1000]) + random.choice([0, 0, 32]),
            "standard": (column - column.mean()) / (column.std() + 1e-12),
            "range": above / (above.max() + 1e-12),
            "log": above.log1p(),
        }
        scaled.append(ways[way])
    return table.with_columns(scaled)


def recode(table, random):
    """Labels become numbers in alphabetical or random order, or other words."""
    way = random.choice(["alphabetical", "random", "words"])
    for name in some(labels(table), random):
        old = table[name].drop_nulls().unique().sort()
        codes = np.arange(len(old)) if way == "alphabetical" else random.permutation(len(old))
        new = [f"level {code}" for code in codes] if way == "words" else codes.astype(float)
        table = table.with_columns(pl.col(name).replace_strict(old, pl.Series(new), default=None))
    return table


def one_hot(table, random):
    chosen = some(labels(table), random)
    if not chosen:
        return table
    dummies = table.select(chosen).to_dummies(drop_first=bool(random.integers(2))).cast(pl.Float64)
    return table.drop(chosen).hstack(dummies)


def rename(table, random):
    return table.rename({name: f"v{random.integers(10**9)}" for name in some(names(table), random)})


def derive(table, random):
    numbers = names(table, pl.Float64)
    for _ in range(random.integers(1, 4) if numbers else 0):
        a, b = (pl.col(str(name)) for name in random.choice(numbers, 2))
        derived = [a * b, a - 2 * b, a / (b.abs() + 1), (a > a.median()).cast(pl.Float64)][random.integers(4)]
        table = table.with_columns(derived.alias(f"derived {random.integers(10**9)}"))
    return table


def drop(table, random):
    """Up to half of the columns."""
    columns = names(table)
    count = min(random.integers(1, len(columns) // 2 + 1), len(columns) - FEWEST_COLUMNS)
    return table.drop(random.permutation(columns)[: max(0, count)].tolist())


def filter_rows(table, random):
    """A random sample, the rows on one side of a value, the rows of some labels, or complete rows."""
    way, share = random.choice(["sample", "threshold", "labels", "complete"]), random.uniform(0.3, 0.95)
    if way == "threshold" and (numbers := names(table, pl.Float64)):
        column = pl.col(str(random.choice(numbers))) * random.choice([-1, 1])
        kept = table.filter(column <= column.quantile(share))
    elif way == "labels" and labels(table):
        column = table[str(random.choice(labels(table)))]
        kept = table.filter(column.ne_missing(column[int(random.integers(len(column)))]))
    elif way == "complete":
        kept = table.drop_nulls()
    else:
        kept = table.filter(random.random(table.height) < share)
    return kept if kept.height >= FEWEST_ROWS else table


def sort(table, random):
    if random.random() < 0.5:
        return table[random.permutation(table.height)]
    return table.sort(
        str(random.choice(names(table))), descending=bool(random.integers(2)), maintain_order=True
    )


EDITS = [fill, round_off, scale, recode, one_hot, rename, derive, drop, filter_rows, sort]


def edited(table, seed):
    """The table after one to four different edits, each row's number in the original, and the edits."""
    random = np.random.default_rng(seed)
    chain = [EDITS[each] for each in random.permutation(len(EDITS))[: random.integers(1, 5)]]
    table = table.with_row_index(ROW)
    for edit in chain:
        table = edit(table, random)
    return table.drop(ROW), table[ROW].to_numpy(), [edit.__name__ for edit in chain]


def halves(table, seed):
    """Two random halves with no row in common, so all copies of a row go to the same one."""
    groups = table.hash_rows(0).rank("dense").to_numpy()
    in_first = np.random.default_rng(seed).random(table.height + 1)[groups] < 0.5
    return table.filter(in_first), table.filter(~in_first)
