"""Blocks joined into columns. Numbers are converted on the way, so a large file is never held as text."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from lastlook.errors import LastlookError
from lastlook.protocol.task import Array, Kind
from lastlook.tables.limits import check_shape
from lastlook.tables.read.cell_patterns import (
    MISSING_AMONG_VALUES,
    PADDING,
    TOTAL,
    is_missing,
    like_number,
    tidy,
    without,
)
from lastlook.tables.read.delimited import LINE, Delimited
from lastlook.tables.read.layout import Layout
from lastlook.tables.read.numbers_and_dates import ONE_GROUP, parse_numbers
from lastlook.tables.read.options import DecimalMark


@dataclass
class Gathered:
    """Columns by position: finished numbers, or text that still needs a kind."""

    columns: list[pl.Series]
    lines: pl.Series | None = None
    marks: set[DecimalMark] = field(default_factory=set)  # Those that the finished columns proved.
    notes: list[str] = field(default_factory=list)


def gather(
    source: Delimited, layout: Layout, kinds: list[Kind | None], markers: list[str], *, every_row: bool
) -> Gathered:
    """`kinds` are those known, by position. With `every_row`, a row without data stays, empty."""
    keys = [str(position) for position in range(len(layout.names))]
    known = dict(zip(keys, kinds, strict=True))
    # There "Total" may be a label like any other.
    labelled = {key for key in keys if every_row and known[key] not in ("number", "date")}
    pieces: dict[str, list[pl.Series]] = {key: [] for key in [LINE, *keys]}
    numbers = _Numbers([key for key in keys if known[key] in (None, "number")], markers)
    notes: list[str] = []
    spoilt: list[str] = []  # Numbers at first, but not throughout.
    rows = 0
    for block in _without_totals(source.blocks(layout, numbers.plain), labelled, notes):
        converted, given_up = numbers.convert(block, is_first=not rows)
        if rows:
            spoilt += given_up
            pieces = {key: column for key, column in pieces.items() if key not in given_up}
        for key, column in pieces.items():
            column.append(converted[key] if key in converted else block[key])
        rows += block.height
        check_shape(rows, len(keys))
    if not rows:
        raise LastlookError("The file has no rows. Upload a table with its data.")

    if spoilt:
        again = pl.concat(block.select(spoilt) for block in source.blocks(layout)).head(rows)
        pieces |= {key: [again[key]] for key in spoilt}
    columns = [pl.concat(pieces.pop(key), rechunk=True) for key in keys]
    lines = pl.concat(pieces[LINE])
    if every_row and len(all_lines := pl.Series(source.row_lines(layout))) > rows:
        check_shape(len(all_lines), len(keys))
        places = all_lines.replace_strict(lines, pl.int_range(rows, eager=True), default=None)
        columns, lines = [column.gather(places) for column in columns], all_lines
    return Gathered(columns, lines, {mark for mark in numbers.marks.values() if mark}, notes)


def _without_totals(
    blocks: Iterator[pl.DataFrame], labelled: set[str], notes: list[str]
) -> Iterator[pl.DataFrame]:
    block = next(blocks, None)
    if block is None:
        return
    for following in blocks:
        yield block
        block = following
    line, *cells = block.row(-1)
    key, label = next(
        (str(i), cell) for i, cell in enumerate(cells) if str(cell or "").strip(PADDING) or cell == 0
    )
    says_total = key not in labelled and TOTAL.fullmatch(str(label).strip(PADDING))
    if block.height > 2 and says_total and (block[key] == label).sum() == 1:
        notes.append(f"Line {line:,} holds totals, and was skipped.")
        block = block.head(-1)
    yield block


class _Numbers:
    """Converts, block after block, the columns that are beyond doubt numbers."""

    def __init__(self, keys: list[str], markers: list[str]) -> None:
        self.markers = markers
        self.marks: dict[str, DecimalMark | None] = dict.fromkeys(keys)  # None while all numbers are whole.
        # With points and nothing else so far: polars can parse them as it splits.
        self.plain: set[str] = set()
        self.gappy: set[str] = set()  # Not plain: they have had a missing marker or padding.

    def convert(self, block: pl.DataFrame, *, is_first: bool) -> tuple[dict[str, pl.Series], set[str]]:
        """The block's numbers, and the columns that turned out to need a look at all their cells together."""
        cells = {key: column for key, column in block.to_dict().items() if key in self.marks}
        converted = {key: column for key, column in cells.items() if column.dtype == pl.Float64}
        for mark in (None, ".", ","):
            left = [cells[key] for key in cells if key not in converted and self.marks[key] in (None, mark)]
            converted |= self._cast(left, mark) if left else {}
        for key in cells.keys() - converted.keys():
            self.gappy.add(key)
            if (values := self._parse(key, cells[key])) is not None:
                converted[key] = values
        if is_first:  # Without a number among them, "none" and "unknown" may be labels.
            converted = {key: values for key, values in converted.items() if values.count()}
        self.marks = {key: mark for key, mark in self.marks.items() if key in converted}
        self.plain.clear()
        self.plain.update(key for key, mark in self.marks.items() if mark == "." and key not in self.gappy)
        return converted, cells.keys() - converted.keys()

    def _cast(self, columns: list[pl.Series], mark: DecimalMark | None) -> dict[str, pl.Series]:
        """The columns that hold only bare numbers with this mark. They are laid end to end, since for a
        few thousand cells a call to polars costs more than its work."""
        text, rows = pl.concat(columns, rechunk=True), len(columns[0])

        def anywhere(mask: pl.Series) -> Array:
            return np.asarray(mask.fill_null(False).to_numpy().reshape(len(columns), rows).any(axis=1))

        if mark is None:
            length = text.str.len_bytes()
            codes = (length > 15) | ((length > 1) & text.str.starts_with("0"))
            values = without(text.cast(pl.Int64, strict=False).cast(pl.Float64), codes)
        elif mark == ".":
            values = text.cast(pl.Float64, strict=False)
        else:
            pointed = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
            values = without(pointed, text.str.contains(".", literal=True))

        unread = values.is_null() & text.is_not_null()
        gappy = anywhere(unread)
        if gappy.any():
            cells = text.filter(unread)
            unread.scatter(unread.arg_true().filter(cells.is_in(self.markers) | is_missing(cells)), False)
        good = ~anywhere(unread)
        if mark and not all(proved := [self.marks[column.name] == mark for column in columns]):
            telling = text.str.contains(mark, literal=True) & ~text.str.contains(ONE_GROUP)
            good &= np.array(proved) | anywhere(telling & values.is_not_null())

        found = {}
        for position in np.flatnonzero(good).tolist():
            key = columns[position].name
            found[key], self.marks[key] = values.slice(position * rows, rows), mark
            if gappy[position]:
                self.gappy.add(key)
        return found

    def _parse(self, key: str, text: pl.Series) -> pl.Series | None:
        """A column with padding or thousands marks."""
        start = (cell.strip(PADDING) for cell in text.head(20) if cell)
        if not all(
            like_number(cell) or cell.lower() in ("", *MISSING_AMONG_VALUES, *self.markers) for cell in start
        ):
            return None
        parsed = parse_numbers(tidy(text, self.markers))
        mark = self.marks[key] or parsed.proves
        doubtful = mark not in parsed.readings if mark else parsed.first_doubt() is not None
        if doubtful or parsed.remark or len(parsed.strays()) or parsed.holds_codes():
            return None
        self.marks[key] = mark
        return parsed.readings[mark or "."]
