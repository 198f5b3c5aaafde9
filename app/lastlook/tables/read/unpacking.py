"""Workbooks and Parquet files, opened in a process of their own.

A few kilobytes of either can unpack to gigabytes, and their readers abort when memory runs out. Run as a
module, this file is that process: it writes the table to a plain file and reports as JSON. It imports
little, so that it starts fast.
"""

import csv
import json
import subprocess
import sys
import time
import zipfile
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from lastlook.errors import LastlookError, TooLargeError
from lastlook.tables import limits

_SEND_CSV = "Save the table as CSV and upload that."


def unpack(
    format: str, source: Path, target: Path, sheet: str | None, *, sheet_required: bool
) -> dict[str, Any]:
    """Writes `target`: a sheet as CSV, giving "sheet" and "sheets", or Parquet as Arrow, giving "names"."""
    request = json.dumps([format, str(source), str(target), sheet, sheet_required])
    report = target.with_suffix(".json")
    with report.open("wb") as output:
        command = [sys.executable, "-P", "-m", __name__, request]
        with subprocess.Popen(command, stdout=output, stderr=subprocess.DEVNULL) as process:
            try:
                _watch(process)
            finally:
                process.kill()
    if process.returncode:
        raise LastlookError(
            f"The file starts like {format}, but is damaged, is something else, or spans too many cells "
            f"to fit in memory. {_SEND_CSV}"
        )
    answer = json.loads(report.read_bytes())
    if "error" in answer:
        raise (TooLargeError if answer["too_large"] else LastlookError)(answer["error"], answer["field"])
    return answer


def _watch(process: subprocess.Popen[bytes]) -> None:
    import psutil

    deadline = time.monotonic() + limits.MAX_UNPACK_SECONDS
    with suppress(psutil.NoSuchProcess):
        watched = psutil.Process(process.pid)
        while process.poll() is None:
            if watched.memory_info().rss > limits.MAX_UNPACK_MEMORY or time.monotonic() > deadline:
                raise TooLargeError(
                    f"Unpacking the file takes more than {limits.MAX_UNPACK_MEMORY / 1024**3:g} GB of memory "
                    f"or {limits.MAX_UNPACK_SECONDS} s, which are the limits. {_SEND_CSV}"
                )
            time.sleep(0.005)
    process.wait()


def _write_sheet(source: Path, target: Path, wanted: str | None, required: bool) -> dict[str, Any]:
    import python_calamine as calamine

    if zipfile.is_zipfile(source):
        with zipfile.ZipFile(source) as archive:
            _check_unpacked(sum(entry.file_size for entry in archive.infolist()), limits.MAX_WORKBOOK_BYTES)
    try:
        with source.open("rb") as workbook:  # Not by path, where the extension would decide.
            book = calamine.CalamineWorkbook.from_filelike(workbook)
    except calamine.PasswordError:
        raise LastlookError("The workbook has a password. Save a copy without one and upload that.") from None
    found = [about for about in book.sheets_metadata if about.typ == calamine.SheetTypeEnum.WorkSheet]
    names = [about.name for about in found]
    if required and wanted not in names:
        raise LastlookError(f"The workbook has no sheet '{wanted}'. Choose one of {names[:20]}.", "sheet")
    visible = [about.name for about in found if about.visible == calamine.SheetVisibleEnum.Visible]

    sheet = None
    for name in [wanted] if wanted in names else visible or names:
        other = book.get_sheet_by_name(name, load_merged_cells=False)
        if sheet is None or other.height * other.width > sheet.height * sheet.width:
            sheet = other
        if sheet.height >= 10 and sheet.width >= 2:  # Anything smaller may be a cover sheet.
            break
    if sheet is None or sheet.start is None:
        raise LastlookError("The sheet is empty. Choose another, or upload a workbook with a table.", "sheet")
    if sheet.height * sheet.width > limits.MAX_SHEET_CELLS:
        raise TooLargeError(
            f"Sheet '{sheet.name}' spans {sheet.height:,} rows and {sheet.width:,} columns, and the limit is "
            f"{limits.MAX_SHEET_CELLS:,} cells. Delete stray cells far from the table. Or else: {_SEND_CSV}"
        )
    with target.open("w", encoding="utf-8", newline="") as file:
        file.write("\n" * sheet.start[0])
        csv.writer(file).writerows(map(_cell_text, row) for row in sheet.to_python())
    return {"sheet": sheet.name, "sheets": names}


def _cell_text(cell: object) -> str:
    if isinstance(cell, timedelta):
        cell = cell.total_seconds()
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        # Written as 1.234, a true number could be taken for one with a thousands mark.
        return text + "0" if text[-4:-3] == "." and 1 <= abs(cell) < 1000 else text
    if isinstance(cell, datetime):
        return cell.isoformat(" ")
    return str(cell).upper() if isinstance(cell, bool) else str(cell)


def _write_parquet(source: Path, target: Path) -> dict[str, Any]:
    import polars as pl

    table = pl.scan_parquet(source, glob=False)
    schema = table.collect_schema()
    limits.check_shape(table.select(pl.len()).collect().item(), len(schema))
    columns = []
    for position, (name, dtype) in enumerate(schema.items()):
        column = pl.nth(position)
        if dtype.is_nested() or dtype == pl.Binary:
            raise LastlookError(
                f"Column '{name}' holds lists, records or bytes. Give each value its own column."
            )
        if dtype in (pl.Date, pl.Datetime):
            column = column.cast(pl.Datetime("us", "UTC"), strict=False).dt.replace_time_zone(None)
            column = pl.when(column.is_between(datetime.min, datetime.max)).then(column)
        elif dtype == pl.Duration:
            column = column.dt.total_seconds(fractional=True)
        elif dtype == pl.Float32:  # By way of text, so that 0.1 does not become 0.10000000149.
            column = column.cast(pl.String).cast(pl.Float64)
        elif dtype.is_float() or (isinstance(dtype, pl.Decimal) and dtype.scale):
            column = column.cast(pl.Float64)
        elif not dtype.is_integer():
            column = column.cast(pl.String)
        columns.append(column.alias(str(position)))
    table = table.select(columns)
    lengths = table.select(pl.col(pl.String).str.len_bytes().cast(pl.Int64).sum()).collect(engine="streaming")
    _check_unpacked(sum(column.item() for column in lengths), limits.MAX_BYTES)
    table.sink_ipc(target, compression="uncompressed")
    return {"names": schema.names()}


def _check_unpacked(size: int, limit: int) -> None:
    if size > limit:
        raise TooLargeError(
            f"The file unpacks to {size / 1024**2:,.0f} MB, and the limit is {limit / 1024**2:,.0f} MB. "
            "Upload a smaller table, or a CSV."
        )


def _main() -> None:
    format, source, target, sheet, sheet_required = json.loads(sys.argv[1])
    try:
        if format == "parquet":
            answer = _write_parquet(Path(source), Path(target))
        else:
            answer = _write_sheet(Path(source), Path(target), sheet, sheet_required)
    except LastlookError as error:
        answer = {"error": str(error), "field": error.field, "too_large": isinstance(error, TooLargeError)}
    json.dump(answer, sys.stdout)


if __name__ == "__main__":
    _main()
