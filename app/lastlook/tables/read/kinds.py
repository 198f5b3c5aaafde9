"""One column's kind, and its values in each way that they can be read."""

import math
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

import polars as pl

from lastlook.protocol.formatting import counted
from lastlook.protocol.task import Array, Kind
from lastlook.tables.read.cell_patterns import (
    BOUND,
    MISSING_AMONG_LABELS,
    is_missing,
    like_date,
    quoted,
    tidy,
    without,
)
from lastlook.tables.read.dates import DATE, in_range, parse_dates
from lastlook.tables.read.grid import spelled
from lastlook.tables.read.numbers import (
    EXACT_INTEGERS,
    FRACTION,
    holds_codes,
    like_quantity,
    parse_numbers,
    plain_decimals,
    whole_numbers,
)
from lastlook.tables.read.parsed import Parsed
from lastlook.tables.read.text_kinds import (
    FEW_LABELS,
    are_region_codes,
    kind_of_words,
    names_codes,
    near_twins,
)
from lastlook.tables.value_text import labels

_KIND_OF: dict[object, Kind] = {pl.Float64(): "number", DATE: "date"}
_LOOKS: dict[Kind, Callable[[str], bool]] = {"date": like_date, "number": like_quantity}
_TRUTHS = {
    case(word): digit
    for word, digit in [("false", "0"), ("true", "1")]
    for case in (str.lower, str.title, str.upper)
}


@dataclass
class Typed:
    """Polars reads a name such as ^a$ as a pattern, so the series here go unnamed.

    `kind` and `keeps_na` start as what is known of the column. `read` leaves either `values`, or `parsed` if
    the cells are numbers or dates that other columns or the user may have to settle.
    """

    name: str
    kind: Kind | None
    markers: list[str]
    own_markers: list[str] | None
    is_declared: bool
    lines: Array | None
    keeps_na: bool | None = None
    unit: str | None = None
    trained_unit: str | None = None
    values: pl.Series = field(default_factory=pl.Series)
    parsed: Parsed | None = None
    bounds: pl.Series | None = None  # Each cell's < or >, if any has one.
    marked: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)

    def read(self, cells: pl.Series) -> None:
        self.is_declared &= cells.dtype == pl.String
        typed, text = _parts(cells)
        if typed is None and text is not None and self.kind in (None, "number") and not self.is_declared:
            if parsed := plain_decimals(text):
                self.parsed = parsed
                return
            typed = whole_numbers(text)
            text = text if typed is None else None
        if self.kind is None and text is None and typed is not None and self._holds_named_codes(typed):
            self._as_codes()
        if text is None and typed is not None and self.kind in (None, _KIND_OF[typed.dtype]):
            self.finish(typed)
            return
        text = self._unmarked(self._tidied(spelled(cells)), self.markers + (self.own_markers or []))
        if self.kind == "number":
            self.parsed = self._parse("number", text.replace(_TRUTHS), typed)
        elif self.kind == "date":
            self.parsed = self._parse("date", text, typed)
        elif self.kind is None:
            self.parsed = self._as_values(text, typed)
        if self.parsed is None:
            self.as_words(text)

    def _tidied(self, text: pl.Series) -> pl.Series:
        tidied = tidy(text)
        if not self.is_declared or tidied is text:
            return tidied
        filled = without(text, tidied.is_null())
        return tidied if tidied.n_unique() == filled.n_unique() else filled

    def _holds_named_codes(self, values: pl.Series) -> bool:
        if values.dtype != pl.Float64 or not names_codes(self.name):
            return False
        return bool((values % 1 == 0).all()) and 2 < values.n_unique() <= 0.9 * values.count()

    def _as_codes(self) -> None:
        self.kind = "category"
        self.notes.append(
            f"By its name, '{self.name}' holds codes. If they are amounts, set its kind to number."
        )

    def _parse(self, kind: Kind, text: pl.Series, typed: pl.Series | None) -> Parsed:
        """A sheet's typed cells keep their values."""
        known = (
            without(typed, text.is_null()) if typed is not None and _KIND_OF[typed.dtype] == kind else None
        )
        written = text if known is None else without(text, known.is_not_null())
        if kind == "date":
            parsed = parse_dates(written, from_numbers=self.kind == "date")
        else:
            if written.str.contains(f"^{BOUND}.?[0-9]").any():
                self.bounds = written.str.extract(f"^({BOUND}).?[0-9]")
                written = written.str.replace(f"^{BOUND}", "")
            parsed = parse_numbers(written, self.trained_unit)
        if known is None:
            return replace(parsed, text=text)
        if (self.unit, parsed.unit) == (FRACTION, "%"):
            parsed = replace(
                parsed, readings={way: each / 100 for way, each in parsed.readings.items()}, unit=None
            )
        return replace(
            parsed, text=text, readings={way: each.fill_null(known) for way, each in parsed.readings.items()}
        )

    def _as_values(self, text: pl.Series, typed: pl.Series | None) -> Parsed | None:
        """The column as numbers or dates, if that is what it holds, perhaps but for some stray words."""
        sample = text.drop_nulls()
        sample = sample.gather_every(len(sample) // 200 + 1)
        cells = Counter(sample.filter(~is_missing(sample)))
        for kind, alike in _LOOKS.items():
            if sum(count for cell, count in cells.items() if alike(cell)) * 2 < cells.total():
                continue
            if self._fits(parsed := self._parse(kind, text, typed)):
                return parsed
        return None

    def _fits(self, parsed: Parsed) -> bool:
        values, strays, text = parsed.values.drop_nulls(), parsed.strays(), parsed.text
        is_whole = parsed.kind == "number" and not parsed.proves
        if values.is_empty() or len(values) < len(strays) or (is_whole and holds_codes(text)):
            return False
        if parsed.kind == "number" and self._holds_named_codes(values):
            self._as_codes()
            return False
        if self.is_declared and not _may_convert(parsed):
            return False
        if strays.is_empty() and not parsed.is_doubtful and self.bounds is None:
            return True
        share = len(values) / (len(values) + len(strays))
        # Many different words among whole numbers make a column of codes, such as ticket numbers.
        measured = share >= 0.9 and not is_whole
        # A few values beside a frequent word make a scale, such as 0, 1, 2, 3+.
        is_scale = share < 0.95 or (strays.is_empty() and is_whole)
        if values.n_unique() > (FEW_LABELS if is_scale else 4) and (
            measured or text.gather(strays).n_unique() <= 10
        ):
            return True
        if len(strays) and (share >= 0.75 or len(strays) == 1):
            advice = (
                f"It was read as labels; to read it as {parsed.kind}s, set its kind or add a missing marker."
            )
            self.notes.append(f"{self.stray(parsed)} {advice}")
        return False

    def as_words(self, text: pl.Series) -> None:
        distinct, self.parsed, self.bounds = text.unique(maintain_order=True).drop_nulls(), None, None
        if is_new := self.keeps_na is None:
            self.keeps_na = are_region_codes(distinct.head(1000))
        usual = [*MISSING_AMONG_LABELS, *["NA"] * (not self.keeps_na)]
        found = distinct.filter(distinct.is_in(usual)).to_list() if self.own_markers is None else []
        if found and self.is_declared:
            self.own_markers = []
        elif found:
            text, distinct = self._unmarked(text, found), distinct.filter(~distinct.is_in(found))
        self.kind = self.kind or kind_of_words(distinct, text.count())
        self.values = without(text, is_missing(text)) if self.kind == "smiles" else text
        if is_new and self.kind == "category" and (twins := near_twins(distinct)):
            self.notes.append(
                f"In '{self.name}', {twins} are two labels. If they mean the same, correct the file."
            )

    def finish(self, values: pl.Series) -> None:
        self.kind = _KIND_OF[values.dtype]
        if self.kind == "date":
            self.values = in_range(values)
            return
        if not math.isfinite(values.sum()):
            if infinite := int(values.is_infinite().sum()):
                self.notes.append(f"In '{self.name}', {counted(infinite, 'infinite value')} became missing.")
            values = without(values, ~values.is_finite())
        self.values = self._unmarked(values, self.markers + (self.own_markers or []))

    def _unmarked(self, cells: pl.Series, markers: list[str]) -> pl.Series:
        """Numbers match by value, so that -200 also covers -200.0."""
        for marker in markers:
            with suppress(ValueError):
                is_text = cells.dtype == pl.String
                matches = cells == (marker if is_text else float(marker.replace(",", ".").replace("−", "-")))
                cells = without(cells, matches)
                self.marked += Counter({marker: int(matches.sum())})
        return cells

    def stray(self, parsed: Parsed) -> str:
        strays = parsed.strays()
        more = f", and {counted(len(strays) - 1, 'more cell')} like it" if len(strays) > 1 else ""
        return f"{self.cell(parsed, strays[0])}, which is not a {parsed.kind}{more}."

    def cell(self, parsed: Parsed, row: int) -> str:
        line = "" if self.lines is None else f" (line {self.lines[row]:,})"
        return f"Column '{self.name}' has {quoted(parsed.text[row])} in row {row:,}{line}"


def _parts(cells: pl.Series) -> tuple[pl.Series | None, pl.Series | None]:
    """A column's numbers or dates, and its text. Either is None where it has none."""
    if cells.dtype == pl.Struct:
        typed, text = cells.struct["value"], cells.struct["text"]
        return (typed if typed.count() else None), (text if text.count() or not typed.count() else None)
    if cells.dtype.is_integer() and not (cells.cast(pl.Float64).abs() >= EXACT_INTEGERS).any():
        return cells.cast(pl.Float64), None
    return (cells, None) if cells.dtype in (pl.Float64, DATE) else (None, labels(cells))


def _may_convert(parsed: Parsed) -> bool:
    """Declared strings stay labels, unless they are dates or too varied for that, and no two would merge."""
    text = parsed.text.filter(parsed.values.is_not_null())
    distinct = text.n_unique()
    are_amounts = distinct > FEW_LABELS and not parsed.text.str.contains("^[0-9]+$").all()
    return (parsed.kind == "date" or are_amounts) and parsed.values.drop_nulls().n_unique() == distinct
