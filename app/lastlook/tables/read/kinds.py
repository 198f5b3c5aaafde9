"""Each column's kind and values. What a column leaves open, other columns settle, or else the user."""

from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from lastlook.errors import LastlookError
from lastlook.protocol.formatting import counted, listed
from lastlook.protocol.task import Kind
from lastlook.tables.read.cell_patterns import (
    MISSING_AMONG_LABELS,
    is_missing,
    like_date,
    like_number,
    quoted,
    tidy,
    without,
)
from lastlook.tables.read.column_builder import Gathered
from lastlook.tables.read.numbers_and_dates import DATE, Parsed, parse_dates, parse_numbers
from lastlook.tables.read.options import AmbiguousError, Reading, ReadOptions
from lastlook.tables.read.text_kinds import FEW_LABELS, are_region_codes, kind_of_words, near_twins
from lastlook.tables.value_text import labels

_OPTION = {"number": "decimal", "date": "day_first"}


class Typing:
    """Types the gathered columns. With `trained` they are a prediction upload, in which nothing may be lost.

    `given` holds each column's name and its kind, if that is known. `usual` is what an option is taken
    to be when neither the user nor the file says.
    """

    def __init__(
        self,
        gathered: Gathered,
        given: dict[str, Kind | None],
        options: ReadOptions,
        usual: ReadOptions,
        trained: Reading | None,
    ) -> None:
        self.options, self.trained, self.lines = options, trained, gathered.lines
        self.forced = options.kinds or {}
        self.markers = [marker.strip() for marker in options.missing or []]
        self.notes: list[str] = []
        self.region_columns: list[str] = []
        self.kinds: dict[str, Kind] = {}

        # Polars reads a name such as ^a$ as a pattern, so columns go unnamed until the end.
        read = {name: self._read(name, given[name], gathered.columns.pop(0).alias("")) for name in given}
        parsed = {name: column for name, column in read.items() if isinstance(column, Parsed)}
        self.settled: dict[str, Any] = {}
        for kind, option in _OPTION.items():
            proved = {column.proves for column in parsed.values() if column.kind == kind} - {None}
            proved |= gathered.marks if kind == "number" else set()
            found = proved.pop() if len(proved) == 1 else None if proved else getattr(usual, option)
            self.settled[option] = found if getattr(options, option) is None else getattr(options, option)
        if not trained:
            self._ask_about_strays(parsed)

        self.columns: dict[str, pl.Series] = {}
        for name in given:
            column = read.pop(name)
            values = self._settle(name, column) if isinstance(column, Parsed) else column
            if values.dtype == pl.Float64:
                self.kinds[name], values = "number", self._without_markers(values)
            elif values.dtype == DATE:
                self.kinds[name] = "date"
            self.columns[name] = values

    def _read(self, name: str, kind: Kind | None, column: pl.Series) -> pl.Series | Parsed:
        if column.dtype != pl.String:
            if kind in (None, "number" if column.dtype == pl.Float64 else "date"):
                return column
            column = labels(column)
        text = tidy(column, self.markers)
        if kind == "number":
            return parse_numbers(text)
        if kind == "date":
            return parse_dates(text, from_numbers=True)
        return (None if kind else self._as_values(name, text)) or self._as_words(name, text, kind)

    def _as_values(self, name: str, text: pl.Series) -> Parsed | None:
        """The column as numbers or dates, if that is what it holds, perhaps but for some stray words."""
        sample = text.drop_nulls()
        sample = sample.gather_every(len(sample) // 200 + 1)
        cells = sample.filter(~is_missing(sample)).to_list()
        for alike, parse in (like_date, parse_dates), (like_number, parse_numbers):
            if sum(map(alike, cells)) * 2 < len(cells):
                continue
            parsed = parse(text)
            values, strays = parsed.values.drop_nulls(), parsed.strays()
            if values.is_empty() or len(values) < len(strays) or parsed.holds_codes():
                continue
            if strays.is_empty():
                return parsed
            share = len(values) / (len(values) + len(strays))
            # Many different words among whole numbers make a column of codes, such as ticket numbers.
            measured = share >= 0.9 and (parsed.kind == "date" or parsed.proves)
            # A few values beside a frequent word make a scale, such as 0, 1, 2, 3+.
            varied = values.n_unique() > (4 if share >= 0.95 else FEW_LABELS)
            if varied and (measured or text.gather(strays).n_unique() <= 10):
                return parsed
            if share >= 0.75 or len(strays) == 1:
                self.notes.append(
                    f"{self._stray(name, parsed)} It was read as labels; to read it as {parsed.kind}s, "
                    "set its kind or add a missing marker."
                )
        return None

    def _as_words(self, name: str, text: pl.Series, kind: Kind | None) -> pl.Series:
        distinct = text.drop_nulls().unique(maintain_order=True)
        markers = [*MISSING_AMONG_LABELS, "NA"]
        if name in self.trained.region_columns if self.trained else are_region_codes(distinct):
            self.region_columns.append(name)
            markers.remove("NA")
        if distinct.is_in(markers).any():
            text, distinct = without(text, text.is_in(markers)), distinct.filter(~distinct.is_in(markers))
        self.kinds[name] = kind or kind_of_words(distinct, text.count())
        if self.kinds[name] == "smiles":
            return without(text, is_missing(text))
        if self.kinds[name] == "category" and (twins := near_twins(distinct)):
            self.notes.append(
                f"In '{name}', {twins} are two labels. If they mean the same, correct the file."
            )
        return text

    def _ask_about_strays(self, parsed: dict[str, Parsed]) -> None:
        open_kinds = {
            n: column.kind for n, column in parsed.items() if n not in self.forced and len(column.strays())
        }
        if not open_kinds:
            return
        name, *others = open_kinds
        also = f" The same goes for {listed(others)}." if others else ""
        raise AmbiguousError(
            f"{self._stray(name, parsed[name])}{also} Correct the file, add a missing marker, or set the "
            f"kind: as a {open_kinds[name]} such cells are missing; as a category each value is a label.",
            "kinds",
            [
                (self.forced | open_kinds, "Read those cells as missing"),
                (self.forced | dict.fromkeys(open_kinds, "category"), "Read every value as a label"),
            ],
        )

    def _settle(self, name: str, parsed: Parsed) -> pl.Series:
        strays, row, way = len(parsed.strays()), parsed.first_doubt(), self.settled[_OPTION[parsed.kind]]
        if self.trained and name not in self.forced and (strays or (row is not None and way is None)):
            return self._as_words(name, parsed.text, "text")  # The model does not need it.
        if strays:
            if self.trained:
                raise LastlookError(
                    f"{self._stray(name, parsed)} The model needs a {parsed.kind} or an empty cell."
                )
            if not parsed.values.count():
                raise LastlookError(f"Column '{name}' holds no {parsed.kind}s. Choose another kind.", "kinds")
            self.notes.append(f"{self._stray(name, parsed)} {counted(strays, 'cell')} became missing.")
        if parsed.remark:
            self.notes.append(f"{parsed.remark} in '{name}'.")
        if row is None:
            return parsed.values
        if way is None:
            raise self._question(name, parsed, row)
        values = parsed.readings[way]
        if parsed.kind == "date" or (way == ".") == ("," in parsed.text[row]):
            self.notes.append(f"In '{name}', {quoted(parsed.text[row])} was read as {_spelled(values, row)}.")
        return values

    def _question(self, name: str, parsed: Parsed, row: int) -> AmbiguousError:
        one, other = (_spelled(values, row) for values in parsed.readings.values())
        if parsed.kind == "date":
            ways = ["Day first", "Month first"]
            advice = "Say whether the day or the month comes first, or write dates as 2024-01-31."
        else:
            ways = ["Decimal point", "Decimal comma"]
            advice = "Say which is the decimal mark, or write numbers without thousands marks."
        choices = list(zip(parsed.readings, [f"{ways[0]}: {one}", f"{ways[1]}: {other}"], strict=True))
        doubt = f"{quoted(parsed.text[row])} in column '{name}', {self._place(row)}, can be {one} or {other}"
        return AmbiguousError(
            f"{doubt}, and the file does not show which. {advice}", _OPTION[parsed.kind], choices
        )

    def _without_markers(self, values: pl.Series) -> pl.Series:
        """A marker matches by value, so that -200 also covers -200.0."""
        unwanted = []
        for marker in self.markers:
            with suppress(ValueError):
                unwanted.append(float(marker.replace(",", ".").replace("−", "-")))
        numbers = values.to_numpy()
        missing = np.isnan(numbers) | np.isin(numbers, unwanted)
        return without(values, pl.Series(missing)) if missing.sum() > values.null_count() else values

    def _stray(self, name: str, parsed: Parsed) -> str:
        strays = parsed.strays()
        more = f", and {counted(len(strays) - 1, 'more cell')} like it" if len(strays) > 1 else ""
        cell = quoted(parsed.text[strays[0]])
        return f"Column '{name}' has {cell} in {self._place(strays[0])}, which is not a {parsed.kind}{more}."

    def _place(self, row: int) -> str:
        return f"row {row:,}" if self.lines is None else f"row {row:,} (line {self.lines[row]:,})"


def _spelled(values: pl.Series, row: int) -> str:
    cell = values.slice(row, 1)
    return (cell.dt.to_string("%-d %B %Y") if cell.dtype == DATE else labels(cell))[0] or "missing"
