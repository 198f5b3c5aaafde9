"""Any table, written in any supported form, reads back the same."""

import csv
import io
from datetime import datetime
from unittest.mock import patch

import polars as pl
import pytest
import xlsxwriter
import xlwt
from hypothesis import given, settings
from hypothesis import strategies as st

from lastlook.errors import LastlookError
from lastlook.tables.read import delimited
from lastlook.tables.read.options import ReadOptions
from lastlook.tables.read.reader import read_table

WORDS = st.text("abgxzéßÜ€ ,;|'\"\n", max_size=6).map(lambda middle: f"w{middle}z")
# Each kind with a first cell that leaves no doubt about decimal mark, day order or being a code.
CELLS = [
    (0.25, st.integers(-(10**9), 10**9).map(lambda number: number / 1000)),
    (7.0, st.integers(-(10**6), 10**6).map(float)),
    (
        datetime(2021, 12, 25),
        st.dates(datetime(1970, 1, 1).date(), datetime(2060, 1, 1).date()).map(
            lambda day: datetime(day.year, day.month, day.day)
        ),
    ),
    ("007", st.integers(0, 999).map("{:03}".format)),
    ("word", WORDS),
]


@st.composite
def tables(draw):
    height = draw(st.integers(1, 12))
    columns = {"id": [float(row) + 0.5 for row in range(height + 1)]}
    for name in draw(
        st.lists(WORDS.filter(lambda name: "\n" not in name), min_size=1, max_size=5, unique=True)
    ):
        first, cells = draw(st.sampled_from(CELLS))
        columns[name] = [first, *draw(st.lists(cells | st.none(), min_size=height, max_size=height))]
    return pl.DataFrame(columns)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("forms") / "upload"


@settings(max_examples=100)
@given(frame=tables(), data=st.data())
def test_text_files(path, frame, data):
    def pick(*choices):
        return data.draw(st.sampled_from(choices))

    separator, header, padding = pick(*",;\t| "), pick(True, True, False), pick("", " ")
    marks = str.maketrans(pick({}, {".": ",", ",": "."}, {",": " "}, {".": ",", ",": "\xa0"}))
    number, missing = pick("{:.3f}", "{:,.3f}", "{:.14e}"), pick("", "?", "N/A", "NULL")
    date = pick("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y", "%Y-%m-%dT%H:%M:%S")

    def spelled(cell):
        if isinstance(cell, float):
            return number.format(cell).translate(marks)
        return missing if cell is None else cell.strftime(date) if isinstance(cell, datetime) else cell

    rows = [frame.columns] * header + [[spelled(cell) for cell in row] for row in frame.rows()]
    if separator != " ":
        trailing = pick([], [""])
        rows = [[cell + padding for cell in row] + trailing for row in rows]
    rows = pick([], [["Report"], []]) + rows[:-1] + pick([], [[]]) + rows[-1:] + pick([], [[], []])
    text = io.StringIO()
    quoting = csv.QUOTE_ALL if separator == " " else pick(csv.QUOTE_MINIMAL, csv.QUOTE_ALL)
    csv.writer(text, delimiter=separator, quoting=quoting).writerows(rows)
    lines = text.getvalue().replace("\r\n", pick("\n", "\r\n", "\r"))
    path.write_bytes(lines.encode(encoding := pick("utf-8", "utf-8-sig", "utf-16", "cp1252")))

    with patch.object(delimited, "BLOCK_CHARACTERS", pick(60, 10**6)):
        table = read_table(path, ReadOptions(encoding=None if "8" in encoding else encoding), ask=False)
    assert table.frame.rows() == frame.rows()
    assert not header or table.frame.columns == frame.columns


def write_xlsx(path, sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
        for name, cells in sheets.items():
            sheet = book.add_worksheet(name)
            for place, cell in cells.items():
                sheet.write(*place, cell)


def write_xls(path, sheets):
    book, date = xlwt.Workbook(), xlwt.easyxf(num_format_str="yyyy-mm-dd")
    for name, cells in sheets.items():
        sheet = book.add_sheet(name)
        for place, cell in cells.items():
            sheet.write(*place, cell, *[date] * isinstance(cell, datetime))
    book.save(path)


def placed(rows, top=0, left=0):
    return {(top + r, left + c): cell for r, row in enumerate(rows) for c, cell in enumerate(row)}


@pytest.mark.parametrize("write", [write_xlsx, write_xls])
@settings(max_examples=10)
@given(frame=tables(), top=st.sampled_from([0, 3]), left=st.integers(0, 2))
def test_workbooks(path, write, frame, top, left):
    title = {(0, 0): "Report"} if top else {}
    write(
        path, {"About": {(0, 0): "Notes"}, "Data": title | placed([frame.columns, *frame.rows()], top, left)}
    )
    table = read_table(path, ask=False)
    assert table.frame.equals(frame)
    assert (table.reading.sheets, table.reading.options.header) == (["About", "Data"], top + 1)


@settings(max_examples=4)
@given(frame=tables())
def test_parquet(path, frame):
    frame.write_parquet(path)
    assert read_table(path, ask=False).frame.equals(frame)


def test_parquet_types(path):
    pl.select(
        pl.lit(2**53 + 1).alias("^long$"),
        pl.lit(0.1, pl.Float32).alias("single"),
        pl.lit(float("nan")).alias("empty"),
        pl.lit(True).alias("flag"),
        pl.lit("a", pl.Categorical).alias("label"),
        pl.datetime(2024, 1, 1, 1, time_zone="Europe/Paris").alias("zoned"),
        pl.date(2024, 1, 2).alias("day"),
        pl.duration(minutes=2).alias("span"),
        pl.time(9, 30).alias("time"),
    ).write_parquet(path)
    expected = (str(2**53 + 1), 0.1, "true", "a", datetime(2024, 1, 1), datetime(2024, 1, 2), 120, 34200)
    assert read_table(path).frame.rows() == [expected]


def test_a_sheet_can_be_chosen_and_its_numbers_are_never_reread(path):
    write_xlsx(path, {"A": placed([["a", "b"], [1, 2]]), "B": placed([["true", "typed"], [1.234, "2,5"]])})
    assert read_table(path, ReadOptions(sheet="B", decimal=",")).frame.rows() == [(1.234, 2.5)]
    with pytest.raises(LastlookError, match=r"no sheet 'C'.*'A', 'B'"):
        read_table(path, ReadOptions(sheet="C"))


@settings(max_examples=200)
@given(
    rows=st.lists(st.lists(st.text('a1 ,"\n', max_size=5), min_size=2, max_size=2), min_size=1, max_size=5),
    padding=st.sampled_from(["", " "]),
    block=st.sampled_from([1, 7, 10**6]),
)
def test_quoted_cells_are_cut_as_they_were_written(path, rows, padding, block):
    cells = [[f"<{cell}>" for cell in row] for row in rows]
    enclosed = [[padding + '"' + cell.replace('"', '""') + '"' + padding for cell in row] for row in cells]
    path.write_text("p,q\n" + "".join(",".join(row) + "\n" for row in enclosed))
    with patch.object(delimited, "BLOCK_CHARACTERS", block):
        assert read_table(path, ReadOptions(header=1, separator=",")).frame.rows() == [*map(tuple, cells)]


def test_a_numbered_label_is_no_amount_with_a_unit(read):
    table = read("n,x\n" + "".join(f"{i},{'1. Never' if i % 10 else '2. Often'}\n" for i in range(50)))
    assert (table.reading.kinds["x"], table.reading.notes) == ("category", [])
