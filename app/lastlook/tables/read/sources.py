"""A file of any format as named columns of cells, without its titles, notes and totals."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

import numpy as np
import polars as pl

from lastlook.errors import AmbiguousError, LastlookError
from lastlook.protocol.formatting import counted, joined, listed
from lastlook.protocol.task import Array
from lastlook.tables.limits import check_shape
from lastlook.tables.read import footers
from lastlook.tables.read.delimited import Delimited
from lastlook.tables.read.formats import ARCHIVES, format_of
from lastlook.tables.read.frames import columns_of, returnable
from lastlook.tables.read.grid import HEAD_ROWS, Grid, Record, of_sheet
from lastlook.tables.read.layout import Layout, find_layout, folded, misfit, repair_names
from lastlook.tables.read.numbers import are_decimals
from lastlook.tables.read.options import NO_HEADER, Format, Reading, ReadOptions
from lastlook.tables.read.unpacking import unpack

FEWEST_SUMMED_ROWS = 20


@dataclass
class Source:
    """`names` are as written, and `found` holds the options that were detected. Sets hold positions."""

    format: Format
    names: list[str]
    columns: list[pl.Series]
    lines: Array | None = None  # None where the format declares its columns.
    skipped: Array | None = None  # The rows of a file to predict on that hold no data.
    found: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    sheets: list[str] = field(default_factory=list)
    categories: set[int] = field(default_factory=set)
    percents: set[int] = field(default_factory=set)
    has_units: bool = False


def open_source(
    path: Path, options: ReadOptions, trained: Reading | None, *, is_inner: bool = False
) -> Source:
    """With `trained` the file is one to predict on, which keeps every row down to the last filled one."""
    format, usual = format_of(path), trained.options if trained else options
    if format == "csv":
        return _text(path, options, trained)
    if format in ARCHIVES and is_inner:
        raise LastlookError("The file holds another archive. Unpack it, and upload the table.")
    with TemporaryDirectory() as name:
        folder = Path(name)
        if format in ARCHIVES:
            wishes = {"member": options.member or usual.member, "is_required": bool(options.member)}
            found = unpack("archives", format, path, folder, **wishes)
            inner = open_source(folder / "table", options, trained, is_inner=True)
            return replace(inner, found=inner.found | found)
        if format in ("xlsx", "xls"):
            wishes = {"sheet": options.sheet or usual.sheet, "is_required": bool(options.sheet)}
            return _sheet(
                format, unpack("workbooks", format, path, folder, **wishes), folder, options, trained
            )
        about = unpack("declared", format, path, folder, encoding=options.encoding, as_written=bool(trained))
        columns = _unpacked(folder)
    if not columns or columns[0].is_empty():
        raise LastlookError("The file has no rows. Upload a table with its data.")
    check_shape(len(columns[0]), len(columns))
    notes = [f"Left out, as they hold lists, records or bytes: {listed(about['unusable'])}."]
    categories = {place for place, name in enumerate(about["names"]) if name in about["categories"]}
    return Source(
        cast(Format, format),
        about["names"],
        columns,
        notes=notes * bool(about["unusable"]),
        categories=categories,
    )


def of_frame(frame: Any) -> Source:
    """A pandas or polars frame to predict on."""
    names, columns = columns_of(frame)
    if not columns or columns[0].is_empty():
        raise LastlookError("The table has no rows. Give one with its data.")
    usable = [
        (name, values)
        for name, column in zip(names, columns, strict=True)
        if (values := returnable(column.alias(""))) is not None
    ]
    return Source("parquet", [name for name, _ in usable], [values for _, values in usable])


def _unpacked(folder: Path) -> list[pl.Series]:
    columns = []
    for part in sorted(folder.glob("*.arrow"), key=lambda part: int(part.stem)):
        with part.open("rb") as file:
            columns += pl.read_ipc(file).get_columns()
    return columns


def _text(path: Path, options: ReadOptions, trained: Reading | None) -> Source:
    text = Delimited(path, options)
    layout = _layout(text.head, options, trained)
    names, rows = repair_names(layout.names)[0], [row for row in text.head if row.line >= layout.first_line]
    # A file to predict on is given back as it was written.
    valued = [] if trained else layout.valued
    candidates = [i for i in valued if (options.kinds or {}).get(names[i], "number") == "number"]
    decimals = [i for i in candidates if are_decimals([row.cells[i] for row in rows if i < len(row.cells)])]
    source = _body("csv", text.grid(layout, decimals, every_row=bool(trained)), layout, options, trained)
    return replace(source, found=source.found | {"separator": text.separator})


def _sheet(
    format: Any, about: dict[str, Any], folder: Path, options: ReadOptions, trained: Reading | None
) -> Source:
    grid = of_sheet(pl.DataFrame(_unpacked(folder)), about["top"])
    layout = _layout(
        grid[~grid.empty_rows()][: (options.header or 0) + HEAD_ROWS].records(), options, trained
    )
    source = _body(
        format, grid[grid.lines >= (layout.top if trained else layout.first_line)], layout, options, trained
    )
    if len(about["sheets"]) > 1 and options.sheet is None:
        source.notes.insert(0, f"Read sheet '{about['sheet']}', one of {len(about['sheets'])}.")
    found = source.found | {"sheet": about["sheet"]}
    return replace(source, found=found, sheets=about["sheets"], percents=set(about["percents"]))


def _layout(head: list[Record], options: ReadOptions, trained: Reading | None) -> Layout:
    header = NO_HEADER if trained and trained.options.header == NO_HEADER else None
    known = frozenset(map(folded, options.kinds or [] if trained else []))
    return find_layout(head, header if options.header is None else options.header, known, trained)


def _body(
    format: Format, grid: Grid, layout: Layout, options: ReadOptions, trained: Reading | None
) -> Source:
    notes, is_filled = list(layout.notes), ~grid.empty_rows()
    data = grid[is_filled & (grid.lines >= layout.first_line)]
    if footer := footers.footer_lines(data, layout.valued, labels_are_rows=bool(trained)):
        data = data[: -len(footer)]
        notes.append(
            f"Skipped {counted(len(footer), 'line')} of totals or notes, from line {min(footer):,} on."
        )
    if not len(data.lines):
        raise LastlookError("The file has no rows. Upload a table with its data.")
    # A file to predict on can be so short that a row is the others' sum by chance.
    is_too_short = trained and len(data.lines) < FEWEST_SUMMED_ROWS
    if sums := [] if is_too_short else footers.sum_lines(data, layout.valued):
        data = data[~np.isin(data.lines, sums)]
        places = joined([f"{line:,}" for line in sums[:5]] + ["more"] * (len(sums) > 5))
        notes.append(f"Skipped {counted(len(sums))} of sums, on line{'s' * (len(sums) > 1)} {places}.")
    _check_widths(data, options.short_rows)
    skipped = None
    if trained:
        whole = grid[: np.flatnonzero(is_filled)[-1] + 1]
        data, skipped = whole, ~np.isin(whole.lines, data.lines)
    found = {"header": layout.header}
    return Source(
        format,
        layout.names,
        data.cells.get_columns(),
        data.lines,
        skipped,
        found,
        notes,
        has_units=layout.has_units,
    )


def _check_widths(grid: Grid, may_be_short: bool | None) -> None:
    width = grid.cells.width
    long, short = np.flatnonzero(grid.widths > width), np.flatnonzero(grid.widths < width)
    if len(long) or (len(short) and may_be_short is False):
        row = (long if len(long) else short)[0]
        raise misfit(grid.lines[row], grid.widths[row], width)
    if len(short) and not may_be_short:
        more = f" So do {counted(len(short) - 1, 'more line')}." * (len(short) > 1)
        raise AmbiguousError(
            f"Line {grid.lines[short[0]]:,} has {counted(grid.widths[short[0]], 'cell')}, and falls short of "
            f"the table's {width:,}.{more} Are the omitted last cells empty? "
            "If others are missing, correct the file.",
            "short_rows",
            [(True, "The last cells are empty")],
        )
