"""CSV and its kin. Blocks of text are put into one dialect and measured here, and polars cuts their cells."""

import re
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from lastlook import meter
from lastlook.errors import LastlookError, TooLargeError
from lastlook.protocol.task import Array
from lastlook.tables.limits import MAX_COLUMNS, MAX_LINE, MAX_ROWS, check_shape, most_rows
from lastlook.tables.read.decoding import opened
from lastlook.tables.read.grid import HEAD_ROWS, Grid, Record
from lastlook.tables.read.layout import Layout
from lastlook.tables.read.options import ReadOptions
from lastlook.tables.read.separators import SEPARATORS, likeliest, quote_mark

BLOCK_CHARACTERS = 4 * 1024**2  # For every 500 columns, since each column of each block has a fixed cost.
HEAD_CHARACTERS = 100_000


class _Block(NamedTuple):
    """Whole records, each with its first line, its bytes and its cells. `rest` is cut off inside a quote."""

    codes: Array
    lines: Array
    lengths: Array
    widths: Array
    rest: str
    next_line: int

    def only(self, kept: Array) -> "_Block":
        if kept.all():
            return self
        codes = self.codes[np.repeat(kept, self.lengths)]
        return self._replace(
            codes=codes, lines=self.lines[kept], lengths=self.lengths[kept], widths=self.widths[kept]
        )


class Delimited:
    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path, self.encoding, first_line = path, options.encoding, options.header or 1
        start, is_whole = self._start(first_line)
        self.quote = quote_mark(start)
        marks = [options.separator] if options.separator else SEPARATORS
        blocks = {mark: _measure(start, mark, self.quote, 1) for mark in marks}
        heads = {mark: self._records(block, mark, first_line) for mark, block in blocks.items()}
        self.separator = options.separator or likeliest(heads, first_line)
        self.head, block = heads[self.separator], blocks[self.separator]
        if block.rest and (is_whole or len(self.head) < 2):
            raise _unclosed(block, self.quote)

    def _start(self, first_line: int) -> tuple[str, bool]:
        """Enough lines to show the table's form, and whether they are all."""
        lines, filled, characters = list[str](), 0, 0
        with opened(self.path, self.encoding) as stream:
            while filled < 30 or characters < HEAD_CHARACTERS:
                if not (line := stream.readline(MAX_LINE + 1)) or len(lines) > HEAD_CHARACTERS:
                    break
                lines.append(line)
                filled, characters = (
                    filled + (len(lines) >= first_line and line != "\n"),
                    characters + len(line),
                )
        return "".join(lines).removeprefix("\ufeff"), not line

    def _records(self, block: _Block, separator: str, first_line: int) -> list[Record]:
        is_filled = block.widths > 0
        block = block.only(is_filled & (np.cumsum(is_filled & (block.lines >= first_line)) <= HEAD_ROWS))
        width = min(int(block.widths.max(initial=1)), 2 * MAX_COLUMNS)
        return Grid(self._cut(block, separator, width), block.lines, block.widths).records()

    def grid(self, layout: Layout, decimals: Collection[int], *, every_row: bool) -> Grid:
        """Columns in `decimals` come as numbers if all their cells are plain ones, and the others as text."""
        width, first_line = len(layout.names), layout.top if every_row else layout.first_line

        def blocks() -> Iterator[_Block]:
            rows = 0
            for block in self._blocks(BLOCK_CHARACTERS * (1 + width // 500)):
                block = block.only((block.lines >= first_line) & (every_row | (block.widths > 0)))
                check_shape(rows := rows + len(block.lines), width)
                yield block

        block, parts = next(rest := blocks(), None), []
        size, done = self.path.stat().st_size, 0
        if block and size * len(block.lines) > most_rows(width) * len(block.codes):
            all(blocks())  # Seemingly too long. Counting rows is far quicker than finding out by reading.
        with ThreadPoolExecutor(1) as reader:
            while block:
                following = reader.submit(next, rest, None)
                try:
                    parts.append(
                        (self._cut(block, self.separator, width, decimals), block.lines, block.widths)
                    )
                except pl.exceptions.ComputeError:
                    if not decimals:
                        raise
                    # A late word, or padding: those columns need their spelling.
                    text = self._cut(block, self.separator, width).get_columns()
                    plain = [
                        i for i in decimals if text[i].cast(float, strict=False).count() == text[i].count()
                    ]
                    return self.grid(layout, plain * (len(plain) < len(decimals)), every_row=every_row)
                meter.reach((done := done + len(block.codes)) / size)
                block = following.result()
        frames, lines, widths = zip(*parts, strict=True)
        return Grid(pl.concat(frames), np.concatenate(lines), np.concatenate(widths))

    def _blocks(self, size: int) -> Iterator[_Block]:
        rest, line = "", 1
        with opened(self.path, self.encoding) as stream:
            while text := stream.read(size) + stream.readline(MAX_LINE + 1):
                block = _measure(rest + text.removeprefix("\ufeff"), self.separator, self.quote, line)
                rest, line = block.rest, block.next_line
                if len(rest) > MAX_LINE:
                    break
                if line > 2 * MAX_ROWS:
                    raise TooLargeError(
                        f"The file has more than {2 * MAX_ROWS:,} lines, the limit. Remove empty ones."
                    )
                yield block
        if rest:
            raise _unclosed(block, self.quote)

    def _cut(self, block: _Block, separator: str, width: int, numbers: Collection[int] = ()) -> pl.DataFrame:
        schema = {str(i): pl.Float64 if i in numbers else pl.String for i in range(width)}
        # Under a header of our own, polars takes no first row for the table's width or a sign of compression.
        data = b"".join([separator.join(schema).encode(), b"\n", block.codes.data])
        return pl.read_csv(
            data, separator=separator, quote_char=self.quote, schema=schema, truncate_ragged_lines=True
        )


def _measure(text: str, separator: str, quote: str, line: int) -> _Block:
    codes, quotes = _standard(text if text.endswith("\n") else text + "\n", separator, quote)
    breaks, separators_before = np.flatnonzero(codes == ord("\n")), _counter(codes == ord(separator))
    closing = np.flatnonzero(np.searchsorted(quotes, breaks) % 2 == 0)
    ends = np.append(0, breaks[closing] + 1)
    if (lengths := np.diff(ends)).max(initial=0) > MAX_LINE:
        raise TooLargeError(
            f"A row has more than {MAX_LINE:,} bytes, which is the limit. Save the table as Parquet instead."
        )
    before = separators_before(quotes[: len(quotes) // 2 * 2])
    in_cells = np.append(0, np.cumsum(before[1::2] - before[::2]))[np.searchsorted(quotes, ends) // 2]
    cuts = np.diff(separators_before(ends) - in_cells)
    lines = line + np.append(0, closing + 1)
    widths = np.where(lengths == cuts + 1, 0, cuts + 1)  # Separators alone are an empty row.
    return _Block(
        codes[: ends[-1]], lines[:-1], lengths, widths, codes[ends[-1] :].tobytes().decode(), int(lines[-1])
    )


def _counter(marked: Array) -> Callable[[Array], Array]:
    """Counts the marks before given places, 64 at a time. Listing them would take as long as the parse."""
    packed = np.packbits(marked, bitorder="little")
    words = np.append(packed, np.zeros(16 - len(packed) % 8, np.uint8)).view("<u8")
    totals = np.cumsum(np.bitwise_count(words), dtype=np.int64)
    return lambda at: totals[at >> 6] - np.bitwise_count(words[at >> 6] >> (at & 63).astype(np.uint64))


def _standard(text: str, separator: str, quote: str) -> tuple[Array, Array]:
    """The bytes, with one separator between cells and quotes only around whole ones; and where those are."""

    def encoded(text: str) -> tuple[Array, Array]:
        codes = np.frombuffer(text.encode(), np.uint8)
        return codes, np.flatnonzero(codes == ord(quote) if quote in text else [])

    if separator == " ":
        spaced = pl.Series([_requoted(text.replace("\t", " "), " ", quote)])
        return encoded(spaced.str.replace_all(f"(?m)({quote}[^{quote}]*{quote}?)|^ +| +$|( ) +", "$1$2")[0])
    codes, quotes = encoded(text)
    outside = np.concatenate([codes[quotes[::2] - 1], codes[quotes[1::2] + 1]]).tobytes()
    is_regular = not outside.translate(None, f"{separator}{quote}\n".encode())
    return (codes, quotes) if is_regular else encoded(_requoted(text, separator, quote))


def _requoted(text: str, separator: str, quote: str) -> str:
    """Takes the padding off quoted cells, and encloses those with a mark of their own, such as 5" nails."""
    other, pad = f"[^{separator}\n]", " *+" * (separator != " ")
    enclosed = rf"{pad}({quote}(?:[^{quote}]++|{quote * 2})*+(?:{quote}|\Z)){pad}(?!{other})"
    pattern = f"(?<!{other})(?:{enclosed}|[^{separator}{quote}\n]*+{quote}{other}*+)"
    if quote not in text:
        return text
    return re.sub(pattern, lambda cell: cell[1] or quote + cell[0].replace(quote, quote * 2) + quote, text)


def _unclosed(block: _Block, quote: str) -> LastlookError:
    return LastlookError(
        f"Line {block.next_line:,} opens a quotation mark ({quote}) that is not closed. "
        "The rows after it would be lost: correct that line."
    )
