"""Which marks separate and enclose the cells of a text file."""

import re
from statistics import mean

from lastlook.tables.read.cell_patterns import is_value
from lastlook.tables.read.grid import Record
from lastlook.tables.read.layout import usual_width
from lastlook.tables.read.options import Separator

# In a tie the earlier wins, being rarer inside cells.
SEPARATORS: list[Separator] = ["\t", ";", "|", ",", " "]


def quote_mark(text: str) -> str:
    """A single quote only where cells clearly stand between two: an apostrophe may also start a word."""
    text = re.sub(r'(?m)(?<![^,;\t|\n])"(?:[^"]++|"")*+"(?![^,;\t|\r\n])', '""', text)
    singles = re.findall(r"(?m)(?:^|[,;\t|] ?|(?<=[0-9']) )'(?:([^'\n]*)'(?=[,;\t| ]|$))?", text)
    closed = sum(map(bool, singles))
    return "'" if closed > max(len(singles) / 2, text.count('"') / 2, text.count("\n") / 100) else '"'


def likeliest(cut_by: dict[Separator, list[Record]], first_line: int) -> Separator:
    """The mark that cuts the most lines into the same number of cells."""
    heads = {mark: [each for each in records if each.line >= first_line] for mark, records in cut_by.items()}
    scores = {mark: _agreement(records, mark) for mark, records in heads.items()}
    best = max(scores, key=lambda mark: scores[mark])
    if not scores[best]:  # One column: any mark that does not occur will do.
        return min(heads, key=lambda mark: sum(len(record.cells) > 1 for record in heads[mark]))
    # Text is full of spaces, so they yield to any mark that also cuts the first line.
    close = (mark for mark in scores if scores[mark] >= 0.8 * (scores[best] - 1) > 0)
    rival = best if best != " " else next((mark for mark in close if len(heads[mark][0].cells) > 1), best)
    if rival in ",\t" and scores[" "] == scores[best]:
        # Unless the commas are inside numbers, or the tabs only align them.
        by_spaces = _share_of_values(heads[" "])
        if by_spaces > max(_share_of_values(heads[rival]), 0.5 if best != " " else 0):
            return " "
        if rival == "\t" and scores[rival] < scores[" "] == len(heads[" "]):
            return " "
    return rival


def _agreement(records: list[Record], mark: str) -> int:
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


def _share_of_values(records: list[Record]) -> float:
    return mean(is_value(cell) for record in records[-5:] for cell in record.cells[:100])
