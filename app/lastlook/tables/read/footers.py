"""Rows that are no data: notes below the table, and rows that sum up the others."""

import re

import numpy as np
import polars as pl

from lastlook.protocol.task import Array
from lastlook.tables.read.cell_patterns import SUMMARY, is_value, tidy
from lastlook.tables.read.grid import Grid, Record, spelled
from lastlook.tables.read.numbers import parse_numbers, plain_decimals

TAIL_ROWS = 40
SUMMED_COLUMNS = 6
LONGEST_GROUP = 2000
_REMARK = re.compile(r"[#*†©].*|\(.*\)|[^\W\d][\w ]*:( .*)?")


def footer_lines(grid: Grid, valued: list[int], *, labels_are_rows: bool) -> list[int]:
    """The lines of the notes and labelled summaries that end a grid without empty rows.

    With `labels_are_rows`, words that stand in a column of labels do not give a row away.
    """
    tail, width, found = grid[-TAIL_ROWS:].records(), grid.cells.width, []
    for index in range(len(tail) - 1, 1, -1):
        line, cells = record = tail[index]
        place, first = next((place, cell) for place, cell in enumerate(cells) if cell)
        is_cut = grid.widths[np.searchsorted(grid.lines, line)] != width
        if not is_cut and labels_are_rows and place not in valued:
            break
        is_new = (
            not is_value(first)
            and (spelled(grid.cells.to_series(place)).str.strip_chars() == first).sum() == 1
        )
        is_apart = line > tail[index - 1].line + 1 or tail[index - 1].filled == 1
        if not is_new or not (SUMMARY.fullmatch(first) or _is_note(record, first, is_cut, is_apart, valued)):
            break
        found.append(record)
    while found and _may_be_a_row(found[-1], valued):
        found.pop()
    return [record.line for record in found]


def _is_note(record: Record, first: str, is_cut: bool, is_apart: bool, valued: list[int]) -> bool:
    if is_cut:
        has_values = any(is_value(cell) for place, cell in enumerate(record.cells) if place in valued)
        return (
            record.filled == 1
            or bool(_REMARK.fullmatch(first))
            or (is_apart and (not has_values or first.count(" ") > 2))
        )
    is_lone = record.filled == 1 and bool(valued) and len(record.cells) > 1
    is_pair = record.filled == 2 < len(record.cells) and first.endswith(":")
    return is_pair or (is_lone and (is_apart or " " in first or bool(_REMARK.fullmatch(first))))


def _may_be_a_row(record: Record, valued: list[int]) -> bool:
    """Max is also a name, and SD a state."""
    labels = [cell for place, cell in enumerate(record.cells) if cell and place not in valued]
    first = next(filter(None, record.cells))
    if not SUMMARY.fullmatch(first) or re.match("(?i)grand|total|sub|sum|mean|average|avg", first):
        return False
    return len(labels) > 1 or (first in labels and first in ("Max", "Min", "SD"))


def sum_lines(grid: Grid, valued: list[int]) -> list[int]:
    """The lines of subtotals, and of totals at either end, known by their arithmetic."""
    if not valued or len(grid.lines) < 6:
        return []
    # A total may stand under a few columns only.
    last = dict(enumerate(grid[-1:].records()[0].cells))
    filled = [place for place in valued if last.get(place)]
    places = {place for each in (valued, filled) for place in each[:: len(each) // SUMMED_COLUMNS + 1]}
    numbers = np.stack([_numbers(grid.cells.to_series(place)) for place in places])
    with np.errstate(all="ignore"):
        above, ends = numbers[:, :-2], numbers[:, -2:].T
        if any(_is_total(total, above) and _is_mean(mean, above) for total, mean in (ends, ends[::-1])):
            return grid.lines[-2:].tolist()
        rows = _subtotals(numbers)
        for end in (len(grid.lines) - 1, 0):
            others = (
                numbers[:, 1:-1]
                if rows == [len(grid.lines) - 1]
                else np.delete(numbers, [*rows, end], axis=1)
            )
            rows += [end] * (end not in rows and _is_total(numbers[:, end], others))
    return sorted(grid.lines[rows].tolist())


def _numbers(cells: pl.Series) -> Array:
    if cells.dtype == pl.Float64:
        return cells.to_numpy()
    if cells.dtype == pl.Struct and cells.struct["value"].dtype == pl.Float64:
        return cells.struct["value"].to_numpy()
    if cells.dtype == pl.String and (plain := plain_decimals(cells)):
        return plain.values.to_numpy()
    text = tidy(spelled(cells))
    is_date = text.drop_nulls().head(5).str.contains("[0-9][-/:][0-9]|[A-Za-z]{3}.*[0-9]{4}$").all()
    return np.full(len(text), np.nan) if is_date else parse_numbers(text).values.to_numpy()


def _is_total(row: Array, others: Array) -> bool:
    """Half its numbers must be sums or means, and some sum must be too telling to be chance."""
    sums, counts = np.nansum(others, axis=1), (~np.isnan(others)).sum(axis=1)
    summed = np.isclose(row, sums, rtol=1e-3) & (row != 0)
    if not summed.any():
        return False
    agreeing = summed | np.isclose(row, sums / counts, rtol=1e-2) | ((row == 0) & (sums == 0))
    varied = np.array([len(np.unique(each[np.abs(each) > 0])) >= 3 for each in others])
    # In a doubling series, too, each value is nearly the sum of those before.
    towering = np.abs(row) > np.fmax.reduce(np.abs(others), axis=1) * np.where(np.isclose(row, sums), 1, 2.5)
    is_telling = (summed & varied & towering).any() or (summed & varied).sum() >= 3
    return bool(is_telling and agreeing.sum() * 2 >= (~np.isnan(row)).sum())


def _is_mean(row: Array, others: Array) -> bool:
    means = np.nansum(others, axis=1) / (~np.isnan(others)).sum(axis=1)
    return bool(np.isclose(row, means, rtol=1e-2).sum() * 2 > (~np.isnan(row)).sum())


def _subtotals(numbers: Array) -> list[int]:
    """Rows that each sum the group above them, if such groups make up the whole table."""
    found: list[int] = []
    start = telling = 0
    while (window := numbers[:, start : start + LONGEST_GROUP]).shape[1] > 1:
        rows, sums = window[:, 1:], np.nancumsum(window[:, :-1], axis=1)
        summed = np.isclose(rows, sums, rtol=1e-4) & (rows != 0)
        if not len(ends := np.flatnonzero(summed.sum(axis=0) * 2 > (np.abs(rows) > 0).sum(axis=0))):
            break
        largest = np.fmax.reduce(np.abs(window[:, : ends[0] + 1]), axis=1)
        telling += bool((summed[:, ends[0]] & (np.abs(rows[:, ends[0]]) > 1.01 * largest)).any())
        found.append(start + ends[0] + 1)
        start = found[-1] + 1
        if len(found) > 20 + 2 * telling:  # Flags and small counts sum each other by chance.
            break
    is_whole = start >= numbers.shape[1] - 1 >= 9
    return found if is_whole and telling >= max(2, 0.6 * len(found)) else []
