"""Where the table starts: title lines, the header and its names."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

import polars as pl

from lastlook.errors import LastlookError
from lastlook.protocol.formatting import counted, listed
from lastlook.tables.limits import check_shape
from lastlook.tables.read.cell_patterns import MISSING_AMONG_VALUES, PADDING, SUMMARY, is_value
from lastlook.tables.read.grid import Record
from lastlook.tables.read.options import NO_HEADER, Reading

_MISSING = frozenset(["", *MISSING_AMONG_VALUES])
ROW_NAMES = "row_name"


@dataclass
class Layout:
    header: int
    first_line: int
    names: list[str]  # As written, one for each cell of a row; empty where there is none.
    notes: list[str]
    top: int  # The first line that is no title or header. From here to `first_line`, none holds data.
    valued: list[int]  # The columns that seem to hold numbers or dates.
    has_units: bool = False


def misfit(line: int, cells: int, width: int, other: str = "the table") -> LastlookError:
    return LastlookError(
        f"Line {line:,} has {counted(cells, 'cell')}, but {other} has {width:,}, "
        "so values cannot be matched to columns. Correct the file, or set the separator and header line."
    )


def usual_width(records: list[Record]) -> int:
    """The number of cells in a row, judged by the later records, which lie below any titles."""
    everywhere = Counter(len(record.cells) for record in records)
    below = Counter(len(record.cells) for record in records[len(records) // 2 :])
    return max(everywhere, key=lambda width: (below[width] + everywhere[width], width))


def find_layout(
    records: list[Record], header: int | None, known: frozenset[str], trained: Reading | None
) -> Layout:
    """`records` are the file's first, without the empty ones. A record with `known` names is the header.

    With `trained` the file is one to predict on, where even a sparse or odd first row is a row.
    """
    if not records:
        raise LastlookError("The file holds no table. Upload one with a header and rows.")
    if header:
        head = _Head([record for record in records if record.line >= header] or records)
        if head.records[0].line != header:
            raise LastlookError(f"Line {header:,} is empty or missing, so it cannot be the header.", "header")
        names: Record | None = head.records[0]
    else:
        head = _Head(records)
        names = head.naming(known) or (head.find_header() if header is None else None)
        above = head.records[: head.records.index(names)] if names else []
        names = above[-1] if names and above and head.stacks(above[-1], names) else names

    if names is None:
        start = head.rows[0] if trained else head.first_full()
        if header is None:
            head.refuse_misfit_above(start)
        notes = ["No header was found, so the columns are numbered."] if header is None else []
        top = 1 if start.line == records[0].line else start.line
        return Layout(
            NO_HEADER, start.line, [""] * head.width, _skipped(records, start) + notes, top, head.valued
        )

    notes = _skipped(records, names)
    below = [record for record in head.records if record.line > names.line]
    cells, last_line = head.aligned(names) or names.cells, names.line
    if len(below) > 1 and head.stacks(names, below[0]):
        last_line, cells = below[0].line, _joined(names.cells, below.pop(0).cells)
        notes.append(f"Lines {names.line:,} and {last_line:,} were joined into the names.")
    has_units = len(below) > 1 and head.holds_units(below[0])
    if has_units and trained:
        has_units = trained.has_units and head.count(below[0].cells)[0] > 0
    if has_units:
        notes.append(f"Line {below.pop(0).line:,} holds units, and was skipped.")
    if not below:
        raise LastlookError("The file has a header but no rows. Upload a table with its data.")
    if len(cells) < head.width and head.leaves_out_row_names(names):
        cells = [ROW_NAMES, *cells]
        notes.append(f"The header is one name short, so the first column was read as '{ROW_NAMES}'.")
    valued = [place for place in head.valued if place < len(cells)]
    return Layout(names.line, below[0].line, cells, notes, last_line + 1, valued, has_units)


def _joined(upper: list[str], lower: list[str]) -> list[str]:
    """A group's name stands for the columns up to the next one."""
    groups = pl.Series(upper).replace("", None).forward_fill().fill_null("")
    return [
        f"{group} {name}".strip() if name not in ("", group) else own or name
        for group, own, name in zip(groups, upper, lower, strict=True)
    ]


def _padded(records: list[Record]) -> list[Record]:
    """Rows that omit their last cells, made as long as the names above them."""
    first_row = next((i for i, record in enumerate(records) if any(map(is_value, record.cells))), 1)
    names = records[max(0, first_row - 1)]
    if names.cells[0].startswith("#") or names.filled < max(len(names.cells) - 1, usual_width(records)):
        return records
    width = len(names.cells) - (not names.cells[-1])
    return [
        Record(line, cells + [""] * (width - len(cells)) * (line > names.line)) for line, cells in records
    ]


def _skipped(records: list[Record], start: Record) -> list[str]:
    count = sum(record.line < start.line for record in records)
    return [f"Skipped {counted(count, 'line')} above the table, which starts on line {start.line:,}."][:count]


class _Head:
    """A file's first records. Names show themselves as words in columns that hold numbers or dates."""

    def __init__(self, records: list[Record]) -> None:
        self.records = records = _padded(records)
        self.width = usual_width(records)
        check_shape(0, self.width)
        self.rows = [record for record in records if len(record.cells) == self.width]
        body = self.rows[len(self.rows) // 2 :][:40]
        self.usual_fill = median(record.filled for record in body)
        self.valued = [i for i in range(self.width) if _holds_values([record.cells[i] for record in body])]
        self.worded = sorted(set(range(self.width)) - set(self.valued))

    def aligned(self, record: Record) -> list[str] | None:
        """The record as one name for each column, if it can be."""
        cells, rows = record.cells, [row for row in self.rows if row.line > record.line]
        if len(cells) == self.width + 1 and cells[0] == "#":
            return cells[1:]
        if len(cells) >= self.width:
            return None if any(cells[self.width :]) else cells[: self.width]
        if not any(any(row.cells[len(cells) :]) for row in rows):
            return cells + [""] * (self.width - len(cells))
        return None

    def leaves_out_row_names(self, record: Record) -> bool:
        """Whether the record heads rows as R writes them: each starts with its own name or number."""
        rows = [row.cells for row in self.records if row.line > record.line]
        if record.filled != self.width - 1 or any(map(is_value, record.cells)):
            return False
        names = {cells[0] for cells in rows if len(cells) == self.width}
        return len(names) == len(rows) and all(
            name.isdigit() or (name and not is_value(name)) for name in names
        )

    def count(self, cells: list[str]) -> tuple[int, int]:
        """How many words and how many values stand in the columns of values."""
        present = [cells[i] for i in self.valued if cells[i].lower() not in _MISSING]
        values = sum(map(is_value, present))
        return len(present) - values, values

    def naming(self, known: frozenset[str]) -> Record | None:
        def matches(record: Record) -> int:
            return len(known.intersection(map(folded, record.cells)))

        best = max(self.records[:50], key=matches) if known else None
        # Names such as 0 and 1 also occur in rows, so they count only all together.
        if best and (
            matches(best) == len(known) or any(folded(c) in known and not is_value(c) for c in best.cells)
        ):
            return best
        return None

    def find_header(self) -> Record | None:
        candidates: list[tuple[tuple[int, int, int], Record]] = []
        for record in self._below_preamble():
            if (cells := self.aligned(record)) is None:
                continue
            words, values = self.count(cells)
            # Numbers in a header, such as wavelengths, rise; a row with a stray word has no such order.
            named = words >= values or _rises([cells[i] for i in self.valued])
            if words and named and (record.filled > 1 or self.usual_fill <= 2):
                candidates.append(((words, record.filled, len(set(cells))), record))
            elif (values or not self.valued) and record.filled >= self.usual_fill:
                break
        if candidates:
            return max(candidates, key=lambda candidate: candidate[0])[1]

        first = self.first_full()
        for above in self.records[: self.records.index(first)][-1:]:
            if above.line == first.line - 1 and above.filled > 1 and self.leaves_out_row_names(above):
                return above
        self.refuse_misfit_above(first)
        return first if self._unlike_rows(first) else None

    def _below_preamble(self) -> list[Record]:
        """Details such as "Rows, 344" can pass for rows; an empty line and then names give them away."""
        for index, (above, record) in enumerate(pairwise(self.records[:20]), 1):
            if len(above.cells) == self.width and self._all_words(above):
                break
            if record.line > above.line + 1 and len(record.cells) == self.width and self._all_words(record):
                return self.records[index:]
        return self.records

    def _all_words(self, record: Record) -> bool:
        return record.filled >= self.usual_fill and 0 < self.count(record.cells)[0] == len(self.valued)

    def first_full(self) -> Record:
        for record in self.rows:
            if record.filled * 2 > self.usual_fill or self.count(record.cells)[1]:
                return record
        return self.rows[0]

    def refuse_misfit_above(self, start: Record) -> None:
        """With no sure header below it, a line of the wrong length is a broken row rather than a title."""
        for record in self.records[: self.records.index(start)][-1:]:
            if record.line == start.line - 1 and record.filled > 1 and len(record.cells) != self.width:
                raise misfit(record.line, len(record.cells), self.width, f"line {start.line:,}")

    def _unlike_rows(self, first: Record) -> bool:
        """Whether a record without tell-tale words is a header all the same."""
        rows = [row.cells for row in self.rows if row.line > first.line]
        columns = {i: {cells[i] for cells in rows} - {""} for i in self.worded}
        recurring = sum(first.cells[i] in seen for i, seen in columns.items())
        if not self.count(first.cells)[1]:
            return bool(first.filled >= self.width - 1 or not self.valued) and recurring * 2 <= len(columns)
        if recurring or not rows:
            return False
        few_labels = len(rows) >= 20 and any(0 < len(seen) <= len(rows) / 10 for seen in columns.values())
        return few_labels or (self._counts_up(first.cells) and not self._counts_up(rows[0]))

    def _counts_up(self, cells: list[str]) -> bool:
        """Whether the columns of values are headed 0, 1, 2 or by years."""
        heads = [cells[i] for i in self.valued if cells[i]]
        if len(heads) < 2 or not all(re.fullmatch("[0-9]{1,4}", head) for head in heads):
            return False
        numbers = [int(head) for head in heads]
        if 1900 <= numbers[0] <= numbers[-1] <= 2100:
            return _rises(heads)
        return len(numbers) > 2 and numbers == list(range(len(numbers)))

    def stacks(self, upper: Record, lower: Record) -> bool:
        """Whether these are two rows of one header: neither tells the columns apart without the other."""
        if lower.line != upper.line + 1 or {len(upper.cells), len(lower.cells)} != {self.width}:
            return False
        words, values = self.count(lower.cells)
        groups, names = ([record.cells[i] for i in self.valued] for record in (upper, lower))
        is_grouped = len(set(groups) - {""}) < len(groups) and (upper.filled > 1 or not upper.cells[0])
        is_complete = all(lower.cells) and len(set(lower.cells)) == self.width
        has_names = (words and not values) or all(
            re.fullmatch("(19|20)[0-9]{2}", name) for name in names if name
        )
        # Above names that would do alone, only repeats show a header rather than a title.
        is_needed = not is_complete or upper.filled > len(set(upper.cells) - {""})
        is_spanned = any(a and b in ("", a) for a, b in pairwise(upper.cells))
        return bool(is_grouped and is_spanned and any(groups) and any(names) and has_names and is_needed)

    def holds_units(self, record: Record) -> bool:
        if len(record.cells) != self.width:
            return False
        words, values = self.count(record.cells)
        plain = [i for i, cell in enumerate(record.cells) if not re.fullmatch(r"[-–]*|\(.*\)|\[.*\]", cell)]
        labelled = not set(plain).isdisjoint(self.worded)
        return not values and not labelled and (not plain or (record.filled > 1 and words >= len(plain)))


def _rises(cells: list[str]) -> bool:
    numbers = [float(cell) for cell in cells if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", cell)]
    return all(a < b for a, b in pairwise(numbers))


def _holds_values(cells: list[str]) -> bool:
    present = [cell for cell in set(cells) if cell.lower() not in _MISSING and not SUMMARY.fullmatch(cell)]
    return bool(present) and sum(map(is_value, present)) >= 0.9 * len(present)


def folded(name: str) -> str:
    """A name without the differences that a reader would overlook."""
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name)).strip().casefold()


def repair_names(written: list[str]) -> tuple[list[str], list[str]]:
    """Distinct, unpadded names, and notes on those that were repeated."""
    names = [
        re.sub(r"\s*[\r\n]\s*|\xa0", " ", unicodedata.normalize("NFC", name[:1000])).strip(PADDING)
        for name in written
    ]
    taken, seen, renamed = set(names), set(), []
    repeats: Counter[str] = Counter()
    for position, name in enumerate(names):
        if not name or name in seen:
            stem = new = name or f"column_{position + 1}"
            while new in taken:
                repeats[stem] += 1
                new = f"{stem}_{repeats[stem] + 1}"
            names[position] = new
            taken.add(new)
            renamed += [new] if name else []
        seen.add(name)
    return names, [f"Repeated names were numbered: {listed(renamed)}."] if renamed else []
