"""CSV and its kin, as blocks of text columns."""

import csv
import io
import math
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from statistics import mean
from typing import TextIO

import numpy as np
import polars as pl

from lastlook.errors import LastlookError, TooLargeError
from lastlook.protocol.task import Array
from lastlook.tables.limits import MAX_COLUMNS, MAX_LINE, MAX_ROWS, check_shape, most_rows
from lastlook.tables.read.cell_patterns import PADDING
from lastlook.tables.read.layout import CsvRecord, Layout, RaggedError, is_value, usual_width
from lastlook.tables.read.options import Separator

BLOCK_CHARACTERS = 2 * 1024**2  # Larger blocks fall out of the processor's cache.
LINE = "line"  # A block's columns are named by position; this one holds each row's line number.

_SAVE_AS = "Save the table as CSV in UTF-8, as an Excel workbook or as Parquet."
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
# In a tie the earlier wins, being rarer inside cells.
_SEPARATORS: list[Separator] = ["\t", ";", "|", ",", " "]


class Delimited:
    """A text file. If it was made from a sheet, lines are counted as the sheet's rows."""

    def __init__(
        self, path: Path, separator: Separator | None, header: int | None, *, sheet: bool = False
    ) -> None:
        self.path, self.sheet = path, sheet
        self._last_line = 0
        self._inside_cells: list[int] = []
        self.encoding = "utf_8" if sheet else _encoding(path)
        self.separator = separator or self._find_separator(header or 1)
        self.head = self._head(self.separator, header or 1)
        if not self.head:
            raise LastlookError("The file holds no table. Upload one with a header and rows.")

    @contextmanager
    def _open(self, separator: str) -> Iterator["_Cursor"]:
        try:
            with self.path.open(encoding=self.encoding) as stream:
                yield _Cursor(stream, separator, self.sheet)
        except UnicodeError:
            raise LastlookError(f"The file mixes text encodings, or is cut short. {_SAVE_AS}") from None

    def _head(self, separator: str, first_line: int) -> list[CsvRecord]:
        """Enough records from `first_line` on to show the table's form, and those above."""
        records: list[CsvRecord] = []
        shown = characters = 0
        with self._open(separator) as cursor:
            for record in cursor.records(cursor.lines()):
                cells = [cell.strip(PADDING) for cell in record.cells[: 2 * MAX_COLUMNS]]
                if record.line < first_line:
                    cells = ["".join(cells)[:1]]  # Only counted.
                elif any(cells):
                    shown += 1
                    characters += len(cells) + sum(map(len, cells))
                if any(cells):
                    records.append(CsvRecord(record.line, cells))
                if shown >= 200 or (shown >= 30 and characters > 200_000) or record.line > 100_000:
                    break
        return records

    def _find_separator(self, first_line: int) -> Separator:
        """The mark that cuts the most lines into the same number of cells."""
        heads: dict[Separator, list[CsvRecord]] = {}
        failures = []
        for mark in _SEPARATORS:
            try:
                heads[mark] = [record for record in self._head(mark, first_line) if record.line >= first_line]
            except _QuoteError as failure:
                failures.append(failure)
        scores = {mark: _agreement(heads.get(mark, []), mark) for mark in _SEPARATORS}
        best = max(scores, key=lambda mark: scores[mark])
        if failures and (not scores[best] or best == " "):
            raise failures[0]
        if not scores[best]:  # One column: any mark that does not occur will do.
            return min(heads, key=lambda mark: sum(len(record.cells) > 1 for record in heads[mark]))
        if scores[" "] == scores[best] and scores[","] and best in ", ":
            by_spaces, by_commas = _share_of_values(heads[" "]), _share_of_values(heads[","])
            if by_spaces > max(by_commas, 0.5 if best == "," else 0):  # The commas are inside numbers.
                return " "
        if best == " ":  # Text is full of spaces, so they yield to any mark that also cuts the first line.
            close = (mark for mark in scores if scores[mark] >= 0.8 * (scores[best] - 1) > 0)
            return next((mark for mark in close if len(heads[mark][0].cells) > 1), best)
        return best

    def blocks(self, layout: Layout, floats: Container[str] = ()) -> Iterator[pl.DataFrame]:
        """The rows, some megabytes at a time. Cells keep their padding; empty rows are left out.

        Columns that are in `floats` when a block is read come as numbers, if all their cells are plain ones.
        """
        keys = [str(position) for position in range(len(layout.names))]
        size = BLOCK_CHARACTERS * (1 + len(keys) // 1000)  # Each column of each block has a fixed cost.
        with self._open(self.separator) as cursor:
            self._inside_cells = cursor.inside_cells
            above = cursor.records(cursor.lines())
            while cursor.line < layout.first_line:
                next(above)
            while text := cursor.stream.read(size) + next(cursor.lines(), ""):
                is_first = cursor.line == layout.first_line
                block = cursor.split_quickly(text, keys, floats)
                if block is None:
                    block = cursor.split_carefully(text, keys)
                elif is_first and self.path.stat().st_size / len(text) * block.height > most_rows(len(keys)):
                    # Seemingly too long: counting lines is far quicker than finding out by reading.
                    check_shape(self._count_lines() - layout.first_line, len(keys))
                if cursor.line > 2 * MAX_ROWS:
                    raise TooLargeError(
                        f"The file has more than {2 * MAX_ROWS:,} lines, the limit. Remove empty ones."
                    )
                if (block := _without_empty_rows(block)).height:
                    self._last_line = block[LINE][-1]
                    yield block

    def row_lines(self, layout: Layout) -> Array:
        """The line of every row down to the last filled one that `blocks` gave, empty rows included."""
        return np.setdiff1d(
            np.arange(layout.top, self._last_line + 1), self._inside_cells, assume_unique=True
        )

    def _count_lines(self) -> int:
        with self._open(self.separator) as cursor:
            return sum(_count(text.encode(), "\n") for text in iter(lambda: cursor.stream.read(1024**2), ""))


class _QuoteError(LastlookError):
    def __init__(self, line: int) -> None:
        super().__init__(
            f'Line {line:,} opens a quotation mark (") that is not closed, or has a cell of more than '
            f"{csv.field_size_limit():,} characters. The rows after it would be lost: correct that line."
        )


class _Cursor:
    """An open file that knows which line comes next."""

    def __init__(self, stream: TextIO, separator: str, sheet: bool) -> None:
        self.stream, self.separator, self.sheet = stream, separator, sheet
        self.line = 1
        self.inside_cells: list[int] = []  # The lines so far that continue a quoted cell.

    def lines(self) -> Iterator[str]:
        while line := self.stream.readline(MAX_LINE):
            if len(line) == MAX_LINE:
                raise TooLargeError(
                    f"A line has more than {MAX_LINE:,} characters, which is the limit. {_SAVE_AS}"
                )
            yield line

    def records(self, lines: Iterable[str]) -> Iterator[CsvRecord]:
        taken: list[str] = []

        def feed() -> Iterator[str]:
            for line in lines:
                taken.append(line)
                yield line

        try:
            for cells in csv.reader(feed(), delimiter=self.separator, skipinitialspace=True):
                if len(taken) > 1:  # A lenient reader lets one stray quotation mark swallow rows.
                    next(csv.reader(taken, delimiter=self.separator, skipinitialspace=True, strict=True))
                if self.separator == " " and taken[-1].rstrip("\n").endswith(" ") and not cells[-1]:
                    cells.pop()
                record = CsvRecord(self.line, cells)
                self.line += 1 if self.sheet else len(taken)
                self.inside_cells += range(record.line + 1, self.line)
                taken.clear()
                yield record
        except csv.Error:
            raise _QuoteError(self.line) from None

    def split_quickly(self, text: str, keys: list[str], floats: Container[str]) -> pl.DataFrame | None:
        """By polars, where that cuts as `split_carefully` would: one whole row on each line."""
        separator, data, quoted = self.separator, text.encode(), '"' in text
        if quoted and not _quotes_are_regular(data, separator):
            return None
        if separator == " " and ("  " in text or "\n " in text or " \n" in text or text.strip(" ") != text):
            return None
        lines = _count(data, "\n") + (not text.endswith("\n"))
        if lines * len(keys) > len(data) + 1:  # Too few separators; polars would fill in millions of cells.
            return None
        schema = {key: pl.Float64 if key in floats else pl.String for key in keys}
        try:
            block = pl.read_csv(data, has_header=False, separator=separator, schema=schema)
        except pl.exceptions.PolarsError:
            return self.split_quickly(text, keys, ()) if pl.Float64 in schema.values() else None
        if block.height != lines:
            return None
        if block[keys[-1]].has_nulls():  # Polars fills a short row with nulls.
            inside = pl.col(pl.String).str.count_matches(separator, literal=True).sum()
            in_cells = sum(counts.item() for counts in block.select(inside)) if quoted else 0
            if _count(data, separator) - in_cells != lines * (len(keys) - 1):
                return None
        self.line += lines
        return block.with_row_index(LINE, self.line - lines)

    def split_carefully(self, text: str, keys: list[str]) -> pl.DataFrame:
        """By Python's reader, which names a faulty line, and reads past the block to end a quoted cell."""
        source, schema = io.StringIO(text), dict.fromkeys(keys, pl.String)
        rows, lines = [], []
        for record in self.records(chain(source, self.lines())):
            if len(record.cells) == len(schema):
                rows.append(record.cells)
                lines.append(record.line)
            elif "".join(record.cells).strip(PADDING):
                raise RaggedError(record, len(schema))
            if source.tell() == len(text):
                break
        columns = zip(schema, zip(*rows, strict=True), strict=True) if rows else ()
        block = pl.DataFrame(dict(columns), schema=schema).select(pl.all().replace("", None))
        return block.insert_column(0, pl.Series(LINE, lines, pl.UInt32))


def _count(data: bytes, character: str) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(character)))


def _quotes_are_regular(data: bytes, separator: str) -> bool:
    """Whether quotation marks only enclose whole cells or are doubled in them. On others, readers differ."""
    codes = np.frombuffer(b"\n" + data + b"\n", np.uint8)
    quotes = np.flatnonzero(codes == ord('"'))
    outside = np.concatenate([codes[quotes[::2] - 1], codes[quotes[1::2] + 1]])
    return len(quotes) % 2 == 0 and not outside.tobytes().translate(None, f'{separator}"\n'.encode())


def _without_empty_rows(block: pl.DataFrame) -> pl.DataFrame:
    empty = np.ones(block.height, bool)
    for position in range(1, block.width):
        empty[empty] = _is_blank(block.to_series(position).filter(pl.Series(empty))).to_numpy()
        if not empty.any():
            return block
    return block.filter(~empty)


def _is_blank(cells: pl.Series) -> pl.Series:
    return cells.str.strip_chars(PADDING).fill_null("") == "" if cells.dtype == pl.String else cells.is_null()


def _agreement(records: list[CsvRecord], mark: str) -> int:
    """How many records this mark cuts into the usual number of cells; 0 if the file is rather one column."""
    if not records or (width := usual_width(records)) == 1:
        return 0
    rows = [record for record in records if len(record.cells) == width]
    top = records[0]
    if mark in ", " and len(top.cells) < width:
        under_one_name = len(top.cells) == 1 and rows[0].line == top.line + 1
        if under_one_name and is_value(mark.join(rows[0].cells)):  # Such as 1,5 or 1 Jan 2024.
            return 0
    if mark == " " and len(rows) < len(records):
        below = [record for record in records if record.line >= rows[0].line]
        if len(rows) < 0.7 * len(below) or not any(map(is_value, rows[-1].cells)):
            return 0
    return len(rows)


def _share_of_values(records: list[CsvRecord]) -> float:
    return mean(is_value(cell) for record in records[-5:] for cell in record.cells)


def _encoding(path: Path) -> str:
    import charset_normalizer

    with path.open("rb") as file:
        sample = start = file.read(1024**2)
        # ASCII is the same in UTF-8 and Windows-1252, so only a later part can tell them apart.
        while sample.isascii() and (more := file.read(1024**2)):
            sample = more
        for _ in range(1000):  # Do not end inside a character.
            sample += b"" if sample[-2:].isascii() else file.read(2)
    # The first that fits: judged by looks, UTF-8 with a true minus sign loses to Windows-1252.
    matches = charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS, threshold=math.inf)
    encoding = next(
        (name for name in _ENCODINGS for match in matches if name in match.could_be_from_charset), ""
    )
    text = start[:4096].decode(encoding, "ignore") if encoding else ""
    if not encoding or sum(c < " " and c not in "\t\r\n" for c in text) > 2 + len(text) / 20:
        raise LastlookError(
            f"The file is not text in UTF-8, UTF-16 or Windows-1252, nor a known format. {_SAVE_AS}"
        )
    return "utf_8_sig" if encoding == "utf_8" else encoding
