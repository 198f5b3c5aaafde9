"""Files in, typed columns out."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from lastlook.errors import LastlookError, TooLargeError
from lastlook.protocol.formatting import counted, listed
from lastlook.protocol.task import Kind
from lastlook.tables.limits import MAX_BYTES
from lastlook.tables.read.column_builder import Gathered, gather
from lastlook.tables.read.delimited import Delimited
from lastlook.tables.read.kinds import Typing
from lastlook.tables.read.layout import find_layout, folded, repair_names
from lastlook.tables.read.numbers_and_dates import EXACT_INTEGERS
from lastlook.tables.read.options import NO_HEADER, Column, Format, Reading, ReadOptions
from lastlook.tables.read.summary import summarise
from lastlook.tables.read.unpacking import unpack

_DETECT = ReadOptions()
_SIGNATURES: dict[bytes, Format] = {b"PAR1\x15": "parquet", b"PK\x03\x04": "xlsx", b"\xd0\xcf\x11\xe0": "xls"}
_NOT_TABLES = {
    (b"\x1f\x8b", b"BZh9", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf"): "compressed",
    (b"%PDF-",): "a PDF",
    (b"<?xml", b"<!doc", b"<!DOC", b"<html", b"<table"): "a web page or XML",
    (b'{"', b"{\n", b"{\r", b"[{", b"[\n", b"[\r", b"[["): "JSON",
}


@dataclass
class Table:
    frame: pl.DataFrame
    columns: list[Column]
    reading: Reading


def read_table(path: Path, options: ReadOptions = _DETECT) -> Table:
    """Reads a file of any supported format. Raises AmbiguousError where only the user can know."""
    return _Reader(path, options, None).table()


def read_like(path: Path, kinds: dict[str, Kind], trained: Reading) -> Table:
    """Reads a prediction upload as the training file was read, but with a row for each of the file's.

    Columns beyond `kinds` never stop it: they get their training kind if they fit it, and else stay text.
    """
    return _Reader(path, ReadOptions(kinds=kinds, missing=trained.options.missing), trained).table()


class _Reader:
    def __init__(self, path: Path, options: ReadOptions, trained: Reading | None) -> None:
        self.path, self.options, self.trained = path, options, trained
        self.kinds = dict(options.kinds or {})
        self.format = _format(path)
        self.found: dict[str, Any] = {"sheet": None, "header": None, "separator": None}
        self.names: list[str] = []
        self.named: set[str] = set()
        self.sheets: list[str] = []
        self.has_units = False
        self.notes: list[str] = []

    def table(self) -> Table:
        gathered = self._text(self.path) if self.format == "csv" else self._packed()
        typing = Typing(
            gathered,
            {name: self.kinds.get(name) for name in self.names},
            self.options,
            self._usual(),
            self.trained,
        )
        columns = {
            name: column for name, column in typing.columns.items() if name in self.kinds or column.count()
        }
        if not columns:
            raise LastlookError("The table has no values. Upload one with its data.")
        if dropped := [name for name in self.names if name not in columns]:
            named = [name for name in dropped if name in self.named]
            self.notes.append(
                f"Left out {counted(len(dropped), 'empty column')}{': ' * bool(named)}{listed(named)}."
            )
        reading = Reading(
            format=self.format,
            options=self.options.model_copy(update=self.found | typing.settled),
            sheets=self.sheets,
            notes=_few(self.notes + gathered.notes + typing.notes),
            width=len(self.names),
            kinds={name: typing.kinds[name] for name in columns},
            region_columns=typing.region_columns,
            has_units=self.has_units,
        )
        return Table(pl.DataFrame(columns), summarise(columns, typing.kinds), reading)

    def _packed(self) -> Gathered:
        sheet = (self.trained.options if self.trained else self.options).sheet
        with TemporaryDirectory() as folder:
            plain = Path(folder, "table")
            answer = unpack(
                self.format, self.path, plain, sheet, sheet_required=self.options.sheet is not None
            )
            if self.format == "parquet":
                return self._arrow(plain, answer["names"])
            self.found["sheet"], self.sheets = answer["sheet"], answer["sheets"]
            if len(self.sheets) > 1 and self.options.sheet is None:
                self.notes.append(f"Read sheet '{answer['sheet']}', one of {len(self.sheets)}.")
            return self._text(plain)

    def _arrow(self, path: Path, names: list[str]) -> Gathered:
        self._name(names)
        with path.open("rb") as file:
            frame = pl.read_ipc(file)
        if frame.is_empty():
            raise LastlookError("The file has no rows. Upload a table with its data.")
        return Gathered([_from_arrow(frame.drop_in_place(key)) for key in frame.columns])

    def _text(self, path: Path) -> Gathered:
        header, is_sheet = self.options.header, self.format != "csv"
        source = Delimited(path, "," if is_sheet else self.options.separator, header, sheet=is_sheet)
        if self.trained and self.trained.options.header == NO_HEADER:
            header = NO_HEADER
        known = frozenset(map(folded, self.kinds if self.trained else []))
        layout = find_layout(source.head, header, known, self.trained)
        self.has_units = layout.has_units
        self.found |= {"header": layout.header, "separator": None if is_sheet else source.separator}
        self.notes += layout.notes
        self._name(layout.names)
        kinds = [self.kinds.get(name) for name in self.names]
        return gather(source, layout, kinds, self.options.missing or [], every_row=self.trained is not None)

    def _name(self, written: list[str]) -> None:
        names, notes = repair_names(written)
        self.notes += notes
        if self.trained:
            names = self._as_trained(names) if any(written) else self._by_position(names, self.trained)
            known = self.trained.kinds | self.kinds
            self.kinds = {name: known.get(name, "text") for name in names}
        elif unknown := sorted(self.kinds.keys() - set(names)):
            raise LastlookError(
                f"A kind is set for {listed(unknown)}, but the file has no such column.", "kinds"
            )
        self.names = names
        self.named = {name for name, original in zip(names, written, strict=True) if original}

    def _as_trained(self, names: list[str]) -> list[str]:
        """The training file's spelling for names that differ from it only in case or spacing."""
        absent = {folded(name): name for name in sorted(self.kinds.keys() - set(names))}
        return [name if name in self.kinds else absent.pop(folded(name), name) for name in names]

    def _by_position(self, names: list[str], trained: Reading) -> list[str]:
        """Without a header, a file that lacks the target has its later columns one place further left."""
        if trained.options.header != NO_HEADER or len(names) >= trained.width:
            return names
        everything, _ = repair_names([""] * trained.width)
        needed = [name for name in everything if name in self.kinds]
        if len(names) == len(needed):
            return needed
        if needed != everything[: len(needed)]:
            raise LastlookError(
                f"The file has no header and {counted(len(names), 'column')}, so they cannot be matched. "
                f"Give all {trained.width} as in training, or just the {len(needed)} that the model uses."
            )
        return names

    def _usual(self) -> ReadOptions:
        """What to assume where the file does not show: as in training, and points where commas separate."""
        trained = self.trained.options if self.trained else _DETECT
        by_commas = self.found["separator"] == "," and not (trained.separator == "," and trained.decimal)
        return ReadOptions(decimal="." if by_commas else trained.decimal, day_first=trained.day_first)


def _format(path: Path) -> Format:
    if (size := path.stat().st_size) > MAX_BYTES:
        raise TooLargeError(
            f"The file has {size / 1024**3:.1f} GB, and the limit is {MAX_BYTES / 1024**3:g} GB. "
            "Upload a sample of its rows."
        )
    with path.open("rb") as file:
        start = file.read(8)
    for signatures, what in _NOT_TABLES.items():
        if start.startswith(signatures):
            raise LastlookError(f"The file is {what}. Upload the table as CSV, an Excel workbook or Parquet.")
    return next((format for signature, format in _SIGNATURES.items() if start.startswith(signature)), "csv")


def _from_arrow(column: pl.Series) -> pl.Series:
    if not column.dtype.is_integer():
        return column.fill_nan(None) if column.dtype.is_float() else column
    numbers = column.cast(pl.Float64)
    return column.cast(pl.String) if (numbers.abs() >= EXACT_INTEGERS).any() else numbers


def _few(notes: list[str], most: int = 30) -> list[str]:
    return (
        notes
        if len(notes) <= most
        else [*notes[:most], f"{counted(len(notes) - most, 'more note')} left out."]
    )
