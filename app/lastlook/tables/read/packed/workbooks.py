"""A sheet's cells with their types."""

import re
import zipfile
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Any

import polars as pl
import python_calamine as calamine

from lastlook.errors import LastlookError, TooLargeError
from lastlook.tables import limits


def write(format: str, source: Path, folder: Path, sheet: str | None, is_required: bool) -> dict[str, Any]:
    styles = b""
    if format == "xlsx":
        with zipfile.ZipFile(source) as archive:
            limits.check_unpacked(
                sum(each.file_size for each in archive.infolist()), limits.MAX_WORKBOOK_BYTES
            )
            styles = archive.read("xl/styles.xml") if "xl/styles.xml" in archive.namelist() else b""
    try:
        with source.open("rb") as workbook:  # Not by path, where the extension would decide.
            book = calamine.CalamineWorkbook.from_filelike(workbook)
    except calamine.PasswordError:
        raise LastlookError("The workbook has a password. Save a copy without one and upload that.") from None
    found = [about for about in book.sheets_metadata if about.typ == calamine.SheetTypeEnum.WorkSheet]
    names = [about.name for about in found]
    if is_required and sheet not in names:
        raise LastlookError(f"The workbook has no sheet '{sheet}'. Choose one of {names[:20]}.", "sheet")
    visible = [about.name for about in found if about.visible == calamine.SheetVisibleEnum.Visible]
    chosen = _choose(book, [sheet] if sheet in names else visible or names)
    top, left = chosen.start or (0, 0)
    columns = zip(*_unmerged(chosen, top, left), strict=True)
    pl.DataFrame({str(i): _typed(cells) for i, cells in enumerate(columns)}).write_ipc(folder / "0.arrow")
    has_percents = re.search(rb'numFmtId="(9|10)"|formatCode="[^"]*%', styles)
    percents = _percent_columns(source, chosen.name, top, left) if has_percents else []
    return {"sheet": chosen.name, "sheets": names, "top": top, "percents": percents}


def _choose(book: calamine.CalamineWorkbook, names: list[str]) -> calamine.CalamineSheet:
    sheet = None
    for name in names:
        other = book.get_sheet_by_name(name, load_merged_cells=True)
        if sheet is None or other.height * other.width > sheet.height * sheet.width:
            sheet = other
        if sheet.height >= 10 and sheet.width >= 2:  # Anything smaller may be a cover sheet.
            break
    if sheet is None or sheet.start is None:
        raise LastlookError("The sheet is empty. Choose another, or upload a workbook with a table.", "sheet")
    if sheet.height * sheet.width > limits.MAX_SHEET_CELLS:
        raise TooLargeError(
            f"Sheet '{sheet.name}' spans {sheet.height:,} rows and {sheet.width:,} columns, and the limit is "
            f"{limits.MAX_SHEET_CELLS:,} cells. Delete stray cells far from the table, or save it as CSV."
        )
    return sheet


def _unmerged(sheet: calamine.CalamineSheet, top: int, left: int) -> list[list[Any]]:
    """Each cell of a merged range has its value, unless that is a title or note with a row to itself."""
    rows: list[list[Any]] = sheet.to_python(empty_as_none=True)
    for (first_row, first), (last_row, last) in sheet.merged_cell_ranges or []:
        if top <= first_row < top + len(rows) and left <= first < left + sheet.width:
            spanned, first, end = rows[first_row - top : last_row - top + 1], first - left, last - left + 1
            if end - first == 1 or spanned[0].count(None) < sheet.width - 1:
                for row in spanned:
                    row[first:end] = [spanned[0][first]] * len(row[first:end])
    return rows


def _typed(cells: tuple[Any, ...]) -> pl.Series:
    """Its numbers or its dates, whichever are more, and the other cells as text."""
    numbers = [
        c.total_seconds() if type(c) is timedelta else c if type(c) in (float, int) else None for c in cells
    ]
    dates = [
        c if type(c) is datetime else datetime.combine(c, time()) if type(c) is date else None for c in cells
    ]
    values: list[Any] = numbers if numbers.count(None) <= dates.count(None) else dates
    text = [
        None if value is not None or cell is None else str(cell).upper() if type(cell) is bool else str(cell)
        for cell, value in zip(cells, values, strict=True)
    ]
    schema = {"value": pl.Float64() if values is numbers else pl.Datetime("us"), "text": pl.String()}
    return pl.DataFrame({"value": values, "text": text}, schema).to_struct()


def _percent_columns(source: Path, sheet: str, top: int, left: int) -> list[int]:
    """Those whose 0.45 shows as 45%. Calamine does not give a cell's format."""
    from openpyxl import load_workbook

    with source.open("rb") as file:
        rows = load_workbook(file, read_only=True, data_only=True)[sheet].iter_rows(top + 1, top + 100)
        numbers = (cell for row in rows for cell in row if isinstance(cell.value, int | float))
        # A sign in quotes is only written after the number.
        return sorted(
            {c.column - 1 - left for c in numbers if "%" in re.sub(r'".*?"|\\.', "", c.number_format)}
        )
