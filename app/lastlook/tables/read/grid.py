"""The cells of a text file or a sheet, before any has a kind."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from lastlook.protocol.task import Array
from lastlook.tables.read.cell_patterns import PADDING
from lastlook.tables.value_text import labels

HEAD_ROWS = 200


class Record(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")


@dataclass(frozen=True)
class Grid:
    """Columns named by position. A sheet's may be a struct of its typed `value` cells and its `text` cells.

    `widths` holds the number of cells that each row was written with.
    """

    cells: pl.DataFrame
    lines: Array
    widths: Array

    def __getitem__(self, rows: Array | slice) -> "Grid":
        if not isinstance(rows, slice) and rows.all():
            return self
        cells = self.cells[rows] if isinstance(rows, slice) else self.cells.filter(rows)
        return Grid(cells, self.lines[rows], self.widths[rows])

    def records(self) -> list[Record]:
        """The rows that hold anything, spelled out."""
        rows = zip(*(spelled(column).to_list() for column in self.cells), strict=True)
        found = (
            Record(line, [(cell or "").strip(PADDING) for cell in row[:width]])
            for line, width, row in zip(self.lines.tolist(), self.widths.tolist(), rows, strict=True)
        )
        return [record for record in found if record.filled]

    def empty_rows(self) -> Array:
        empty = self.widths <= self.cells.width
        for column in self.cells:
            if not empty.any():
                break
            cells = column.filter(empty)
            is_number = cells.dtype == pl.Float64
            empty[empty] = (
                cells.is_null() if is_number else spelled(cells).str.strip_chars(PADDING).fill_null("") == ""
            )
        return empty


def spelled(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.Struct:
        return labels(cells.struct["value"]).fill_null(cells.struct["text"])
    return cells if cells.dtype == pl.String else labels(cells)


def of_sheet(cells: pl.DataFrame, top: int) -> Grid:
    return Grid(cells, top + 1 + np.arange(cells.height), np.full(cells.height, cells.width))
