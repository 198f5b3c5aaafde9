import csv
import io

import polars as pl
import pytest

from lastlook.tables.writing import to_csv


def cells(frame):
    return list(csv.reader(io.StringIO(to_csv(frame).decode(), newline="")))


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-1+2", "@SUM(A1)", " =1", "\t1", "\r=1", "-1\n=2"])
def test_formulas_stay_text(text):
    assert cells(pl.DataFrame({text: [text], "n": [1]})) == [[f"'{text}", "n"], [f"'{text}", "1"]]


def test_numbers_and_plain_labels_are_untouched():
    frame = pl.DataFrame(
        {"label": ["-1", "+2.5e3", "a=b", 'x,"y"', None], "value": [-1.5, 0.1, 2.0, None, -3.0]}
    )
    assert pl.read_csv(to_csv(frame)).equals(frame)


def test_names_stay_as_they_are():
    frame = pl.DataFrame({"=a": ["=x"], "'=a": ["=y"], "^a.*$": ["=z"], "*": [1], "": [2]})
    assert cells(frame) == [["'=a", "'=a", "^a.*$", "*", ""], ["'=x", "'=y", "'=z", "1", "2"]]


def test_a_table_without_rows_keeps_its_header():
    assert to_csv(pl.DataFrame(schema={"a": pl.String, "b": pl.Float64})) == b"a,b\n"
