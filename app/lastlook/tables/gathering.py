"""Blocks of text joined into whole columns. Numbers are converted on the way, so a large file is never held as text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import polars as pl

from lastlook.errors import LastlookError
from lastlook.tables.delimited import LINE, Delimited
from lastlook.tables.layout import Layout
from lastlook.tables.limits import check_shape
from lastlook.tables.options import DecimalMark
from lastlook.tables.spelling import PADDING, is_missing, like_number, tidy
from lastlook.tables.values import parse_numbers

_TOTAL = re.compile("((grand )?totals?|sum):?", re.IGNORECASE)


@dataclass
class Gathered:
    """Columns by position: finished numbers, or text that still needs a kind."""

    columns: list[pl.Series]
    lines: pl.Series | None = None
    marks: set[DecimalMark] = field(default_factory=set)  # Those that the finished columns proved.
    notes: list[str] = field(default_factory=list)


def gather(source: Delimited, layout: Layout, may_be_numbers: list[bool], markers: list[str]) -> Gathered:
    keys = [str(position) for position in range(len(layout.names))]
    pieces: dict[str, list[pl.Series]] = {key: [] for key in [LINE, *keys]}
    marks: dict[str, DecimalMark | None] = {
        k: None for k, may in zip(keys, may_be_numbers, strict=True) if may
    }
    notes: list[str] = []
    spoilt: list[str] = []  # Numbers at first, but not throughout.
    rows = 0
    for block in _without_totals(source.blocks(layout), notes):
        numbers = _numbers(block, marks, markers)
        for key in marks.keys() - numbers.keys():
            del marks[key]
            if rows:
                spoilt.append(key)
                del pieces[key]
        for key, column in pieces.items():
            column.append(numbers[key] if key in numbers else block[key])
        rows += block.height
        check_shape(rows, len(keys))
    if not rows:
        raise LastlookError("The file has no rows. Upload a table with its data.")

    if spoilt:
        again = pl.concat(block.select(spoilt) for block in source.blocks(layout)).head(rows)
        pieces |= {key: [again[key]] for key in spoilt}
    columns = [pl.concat(pieces.pop(key), rechunk=True) for key in keys]
    return Gathered(columns, pl.concat(pieces[LINE]), {mark for mark in marks.values() if mark}, notes)


def _without_totals(blocks: Iterator[pl.DataFrame], notes: list[str]) -> Iterator[pl.DataFrame]:
    filled = (block for block in blocks if block.height)
    block = next(filled, None)
    if block is None:
        return
    for following in filled:
        yield block
        block = following
    line, *cells = block.row(-1)
    key, label = next((str(i), cell) for i, cell in enumerate(cells) if cell and cell.strip(PADDING))
    if block.height > 2 and _TOTAL.fullmatch(label.strip(PADDING)) and (block[key] == label).sum() == 1:
        notes.append(f"Line {line:,} holds totals, and was skipped.")
        block = block.head(-1)
    yield block


def _numbers(
    block: pl.DataFrame, marks: dict[str, DecimalMark | None], markers: list[str]
) -> dict[str, pl.Series]:
    """The columns among `marks` that are beyond doubt numbers in this block. Records the marks they prove."""
    found = {}
    for values in _cast(block, marks):
        key, text = values.name, block[values.name]
        if values.null_count() > text.null_count():
            unread = text.filter(values.is_null()).drop_nulls()
            if not (unread.head(1).is_in(markers) | is_missing(unread.head(1))).all():
                if not (like_number(first := unread[0].strip(PADDING)) or not first or first != unread[0]):
                    continue
            elif (unread.is_in(markers) | is_missing(unread)).all():
                found[key] = values
                continue
            parsed = parse_numbers(tidy(text, markers))
            mark = marks[key] or parsed.proves
            doubtful = mark not in parsed.readings if mark else parsed.first_doubt() is not None
            if doubtful or parsed.remark or len(parsed.strays()) or parsed.holds_codes():
                continue
            marks[key], values = mark, parsed.readings[mark or "."]
        found[key] = values
    return found


def _cast(block: pl.DataFrame, marks: dict[str, DecimalMark | None]) -> pl.DataFrame:
    """All columns at once, leaving null whatever needs a closer look."""
    whole, point, comma = (pl.col([key for key in marks if marks[key] == mark]) for mark in (None, ".", ","))
    return block.select(
        pl.when(~whole.str.contains(r"^0[0-9]|[0-9]{16}|\.")).then(whole.cast(pl.Float64, strict=False)),
        point.cast(pl.Float64, strict=False),
        pl.when(~comma.str.contains(".", literal=True)).then(
            comma.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        ),
    )
