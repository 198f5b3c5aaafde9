"""What record linkage keeps of a table: for each cell its rank, and for each distinct value a hash.

Ranks survive logs, scaling and other units. Which rows share a rank survives recoded labels.
"""

import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
import polars as pl

from lastlook.protocol.task import Array, Kind
from lastlook.tables.identity.fingerprints import is_row_number
from lastlook.tables.identity.hashing import cell_hashes, mix

MOST_COLUMNS, FEWEST_COLUMNS = 48, 4
MOST_CELLS = 10_000_000
SAMPLE_ROWS = 2_000
# Cells of the grid across a column's middle half.
GRID_CELLS = 16
SIGNATURE_SIZE = 256
MOST_LABELS = 100
# The stored arrays that `likeness` reads.
SUMMARY = ("rows", "name", "signature")
# In hundredths. The l of Cl adds to its c.
LETTER_MASSES = {
    "c": 1201,
    "n": 1401,
    "o": 1600,
    "f": 1899,
    "p": 3097,
    "s": 3206,
    "l": 2344,
    "b": 7990,
    "i": 12690,
}


class Sort(IntEnum):
    """These numbers are stored."""

    NUMBER, ROW_NUMBER, DATE, LABEL, TEXT, SMILES = range(6)


@dataclass(frozen=True, eq=False)
class RankedColumn:
    """A level is a distinct value, numbered in ascending order. Missing is the level after the last.

    Numbers also lie on a grid whose `step` is a power of two. `marks` are the hashes of its occupied cells
    and `starts` their first levels, by which a rounded value finds its place. `values` is never stored.
    """

    name: int
    levels: Array
    hashes: Array
    sort: Sort
    step: float
    marks: Array
    starts: Array
    values: Array | None = None

    @classmethod
    def of(cls, series: pl.Series, is_smiles: bool = False) -> Self:
        name, series = _name_hash(series.name), series.alias("")
        is_date = series.dtype == pl.Datetime
        numbers = series.dt.epoch("s") if is_date else series
        if (numbers := numbers.cast(pl.Float64, strict=False)).null_count() > series.null_count():
            series = series.str.strip_chars().str.to_lowercase()
            places, distinct = series.rank("dense") - 1, series.drop_nulls().unique().sort()
            levels, none = places.fill_null(len(distinct)).to_numpy(), np.zeros(0, np.uint64)
            sort = Sort.SMILES if is_smiles else Sort.TEXT if len(distinct) > MOST_LABELS else Sort.LABEL
            return cls(name, _narrow(levels), _one_way(cell_hashes(distinct)), sort, 0.0, none, none)

        # A single NaN keeps NumPy from its vectorised sort.
        is_present = ~np.isnan(compared := _as_compared(numbers.to_numpy()))
        values, ranks = np.unique(compared[is_present], return_inverse=True)
        levels = np.full(len(compared), len(values))
        levels[is_present] = ranks
        sample = numbers.gather_every(len(numbers) // SAMPLE_ROWS + 1).drop_nulls()
        step = _grid_step(sample.to_numpy())
        with np.errstate(all="ignore"):
            cells = np.floor(values / step)
        starts = np.flatnonzero(np.r_[True, cells[1:] != cells[:-1]][: len(cells)])
        hashes, marks = number_hashes(values), number_hashes(cells[starts])
        counts_rows = len(values) > 2 and is_row_number(sample, 2 * len(series))
        sort = Sort.DATE if is_date else Sort.ROW_NUMBER if counts_rows else Sort.NUMBER
        return cls(name, _narrow(levels), hashes, sort, step, marks, _narrow(starts), values)

    @property
    def is_index(self) -> bool:
        """Any other table can have the same row numbers, dates or molecules."""
        return self.sort in (Sort.ROW_NUMBER, Sort.DATE, Sort.SMILES)

    @property
    def is_text(self) -> bool:
        """The order of names and notes says nothing."""
        return self.sort in (Sort.TEXT, Sort.SMILES)

    @cached_property
    def counts(self) -> Array:
        """Of each level's rows, without the missing ones."""
        return np.bincount(self.levels, minlength=len(self.hashes) + 1)[:-1]

    @cached_property
    def edges(self) -> Array:
        """Level i takes up the quantiles from `edges[i]` to `edges[i + 1]`."""
        return np.r_[0, self.counts.cumsum()] / max(1, self.counts.sum())

    @cached_property
    def middles(self) -> Array:
        return (self.edges[:-1] + self.edges[1:]) / 2

    @cached_property
    def bits(self) -> float:
        """How much a cell tells of which row it is in, on average."""
        counts = self.counts.astype(np.float64)
        return float(counts @ np.log2(counts.sum() / counts)) / len(self.levels)

    @cached_property
    def ties(self) -> float:
        """The chance that two rows have the same value. Sampling the rows does not change it."""
        counts = self.counts.astype(np.float64)
        return float(counts @ (counts - 1)) / max(1.0, counts.sum() ** 2)


@dataclass(frozen=True, eq=False)
class Sketch:
    """A table's most telling columns, in its own order."""

    rows: int
    columns: list[RankedColumn]

    @classmethod
    def of(cls, frame: pl.DataFrame, kinds: Mapping[str, Kind], names: Collection[int] = ()) -> Self:
        """Where it cannot have every column, those with these hashed `names` come first."""
        molecules = [name for name in frame.columns if kinds.get(name) == "smiles"]
        columns = [*_with_one_hot_joined(frame), *(_rough_mass(frame.get_column(name)) for name in molecules)]
        most = min(MOST_COLUMNS, max(FEWEST_COLUMNS, MOST_CELLS // frame.height))
        if len(columns) > most:
            # Coarsely, so that columns of one sort are taken in their order, from any version of the table.
            variety = [
                c.gather_every(len(c) // SAMPLE_ROWS + 1).n_unique().bit_length() // 2
                + SAMPLE_ROWS * (_name_hash(c.name) in names)
                for c in columns
            ]
            columns = [columns[i] for i in sorted(np.argsort(np.negative(variety), kind="stable")[:most])]
        ranked = (RankedColumn.of(column, column.name in molecules) for column in columns)
        return cls(frame.height, [each for each in ranked if len(each.hashes)])

    @property
    def signature(self) -> Array:
        """The least of its hashes. Another table's share of them estimates the values that the two share."""
        least = pl.concat(
            [
                pl.Series(dtype=pl.UInt64),
                *(pl.Series(c.hashes).bottom_k(SIGNATURE_SIZE) for c in self.columns),
            ]
        )
        return np.unique(least.to_numpy())[:SIGNATURE_SIZE]

    def likeness(self, summaries: Sequence[Mapping[str, Array]]) -> list[float]:
        """A cheap guess at how likely each summarised table is to hold rows of this one."""
        signatures = pl.Series(np.concatenate([self.signature, *(each["signature"] for each in summaries)]))
        found = (
            column.filter(column.is_in(signatures.implode()))
            for column in map(pl.Series, (c.hashes for c in self.columns))
        )
        known = np.concatenate([self.signature, *(each.to_numpy() for each in found)])
        names = [column.name for column in self.columns]
        return [
            np.isin(each["signature"], known).sum() / SIGNATURE_SIZE
            + np.isin(each["name"], names).sum() / max(1, len(each["name"]))
            + (each["rows"][0] == self.rows) / 2
            + (len(each["name"]) == len(names)) / 4
            for each in summaries
        ]

    def as_arrays(self) -> dict[str, Array]:
        arrays = {
            "rows": np.array([self.rows]),
            "signature": self.signature,
            "name": np.array([each.name for each in self.columns], np.uint32),
            "sort": np.array([each.sort for each in self.columns], np.uint8),
            "step": np.array([each.step for each in self.columns]),
        }
        for number, column in enumerate(self.columns):
            arrays |= {f"{number}.{part}": getattr(column, part) for part in _STORED_BY_COLUMN}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        described = zip(*(arrays[part].tolist() for part in ("name", "sort", "step")), strict=True)
        columns = [
            RankedColumn(
                name, sort=Sort(sort), step=step, **{p: arrays[f"{i}.{p}"] for p in _STORED_BY_COLUMN}
            )
            for i, (name, sort, step) in enumerate(described)
        ]
        return cls(int(arrays["rows"][0]), columns)


class Sketches:
    """Of one table, which may be too wide for one sketch to have the columns of every other."""

    def __init__(self, frame: pl.DataFrame, kinds: Mapping[str, Kind]) -> None:
        self._frame, self._kinds = frame, kinds

    @cached_property
    def own(self) -> Sketch:
        return Sketch.of(self._frame, self._kinds)

    def to_match(self, other: Sketch) -> Sketch:
        shared = {column.name for column in other.columns} & set(map(_name_hash, self._frame.columns))
        if shared <= {column.name for column in self.own.columns}:
            return self.own
        return Sketch.of(self._frame, self._kinds, shared)


def _name_hash(name: str) -> int:
    return zlib.crc32(name.strip().lower().encode())


_STORED_BY_COLUMN = ("levels", "hashes", "marks", "starts")


def _as_compared(values: Array) -> Array:
    """At the precision of float32, the least that a file is likely to have, but for large ids and times."""
    with np.errstate(all="ignore"):
        return np.where(np.abs(values) < 2**24, values.astype(np.float32), values)


def number_hashes(values: Array) -> Array:
    return _one_way((values + 0.0).view(np.uint64))


def _grid_step(values: Array) -> float:
    values = values[np.isfinite(values)]
    if not len(values):
        return 1.0
    least, low, high, most = np.quantile(values, [0, 0.25, 0.75, 1], method="nearest") / 2
    return float(2.0 ** np.frexp(((high - low) or (most - least) / 4 or 1) / GRID_CELLS)[1])


def _one_way(bits: Array) -> Array:
    """`mix` alone can be undone."""
    return mix(bits + np.uint64(1)) ^ bits


def _narrow(numbers: Array) -> Array:
    return numbers.astype(np.min_scalar_type(numbers.max(initial=0)))


def _rough_mass(smiles: pl.Series) -> pl.Series:
    """From its letters alone, which is quick and the same however a molecule is written."""
    letters = smiles.alias("").str.to_lowercase()
    masses = (letters.str.count_matches(each, literal=True) * mass for each, mass in LETTER_MASSES.items())
    return (
        pl.DataFrame({str(i): each for i, each in enumerate(masses)})
        .sum_horizontal()
        .alias(f"{smiles.name} mass")
    )


def _with_one_hot_joined(frame: pl.DataFrame) -> Iterator[pl.Series]:
    """Neighbouring columns of flags, with at most one set in a row, become the category that they spell."""
    columns = frame.get_columns()
    flags = [_as_flags(column) for column in columns]
    starts, taken = [], None
    for place, flag in enumerate(flags):
        if taken is None or flag is None or (taken & flag).any():
            starts.append(place)
            taken = flag
        else:
            taken = taken | flag
    for start, stop in pairwise([*starts, len(columns)]):
        if stop - start == 1:
            yield columns[start]
        else:
            category = sum(
                flag * number for number, flag in enumerate(flags[start:stop], 1) if flag is not None
            )
            yield pl.Series(columns[start].name.rpartition("_")[0], np.asarray(category))


def _as_flags(column: pl.Series) -> Array | None:
    spellings = {"0": 0, "1": 1, "false": 0, "true": 1, "False": 0, "True": 1, "FALSE": 0, "TRUE": 1}
    column = column.alias("")
    if column.dtype == pl.String and column[0] in spellings:
        column = column.replace_strict(spellings, default=None)
    if not column.dtype.is_numeric() or column.head(100).n_unique() > 2:
        return None
    values = column.to_numpy()
    # Scaling a table scales its flags too.
    off, on = (0, 1) if values.min() == values.max() else (values.min(), values.max())
    return values == on if ((values == off) | (values == on)).all() else None
