"""Formats that pack a table or declare its types."""

import gzip
import io
import zipfile
from base64 import b64decode, b64encode
from datetime import date, datetime

import polars as pl
import pyreadstat
import pytest
import xlsxwriter

from lastlook.errors import AmbiguousError, LastlookError
from lastlook.tables.read.reader import read_like
from lastlook.tables.writing import write_table

CSV = "a,b\n1.5,x\n2.5,y\n"
ROWS = [(1.5, "x"), (2.5, "y")]


def zipped(**files):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


def workbook(fill):
    with xlsxwriter.Workbook(content := io.BytesIO()) as book:
        fill(book.add_worksheet(), book)
    return content.getvalue()


def parquet(frame, **options):
    frame.write_parquet(content := io.BytesIO(), **options)
    return content.getvalue()


def test_compressed_tables(read):
    beside = {"README.txt": "About", "__MACOSX/._t.csv": "\0", "data/": ""}
    book = workbook(
        lambda sheet, _: [sheet.write_row(i, 0, row) for i, row in enumerate([("a", "b"), *ROWS])]
    )
    for content in gzip.compress(CSV.encode()), zipped(**beside, **{"data/t.csv": CSV}), zipped(book=book):
        assert read(content).frame.rows() == ROWS
    with pytest.raises(LastlookError, match="another archive"):
        read(gzip.compress(zipped(table=CSV)))
    with pytest.raises(LastlookError, match="holds no table"):
        read(zipped(**beside))


def test_a_zip_of_several_tables_asks_which(read):
    content = zipped(train=CSV, test="a,b\n9.5,z\n")
    with pytest.raises(AmbiguousError) as asked:
        read(content)
    assert [read(content, member=name).frame.height for name, _ in asked.value.choices] == [2, 1]


def test_arff(read):
    header = (
        "% A comment\n@relation r\n@attribute 'a b' integer\n@ATTRIBUTE\tc\t{1, 2, 'NA'}\n"
        '@attribute d date "yyyy-MM-dd"\n@attribute s string\n@data\n'
    )
    table = read(f"{header}1.5,2,2024-01-31,'x, y'\n?,NA,?,z\n")
    assert table.frame.rows() == [(1.5, "2", datetime(2024, 1, 31), "x, y"), (None, "NA", None, "z")]
    with pytest.raises(LastlookError, match="Line 8 is not valid ARFF") as refusal:
        read(f"{header}1,secret,?,?\n")
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize("format", ["sav", "dta", "xport"])
def test_statistical_packages(read, tmp_path, format):
    frame = pl.DataFrame(
        {"arm": [1, 2, 1], "pain": [1, 3, 5], "mass": [0.25, None, 2], "site": ["NA", "b", "b"]}
    ).with_columns(seen=date(2024, 1, 31))
    labels = {"variable_value_labels": {"arm": {1: "drug", 2: "placebo"}, "pain": {1: "none", 5: "worst"}}}
    getattr(pyreadstat, f"write_{format}")(frame, tmp_path / "t", **({} if format == "xport" else labels))
    table = read((tmp_path / "t").read_bytes())
    assert table.frame.row(0) == (1 if format == "xport" else "drug", 1, 0.25, "NA", datetime(2024, 1, 31))
    assert (table.reading.format, table.frame["mass"][1]) == (format, None)


def test_parquet_keeps_what_it_declares(read, file):
    frame = pl.DataFrame(
        {
            "market": ["NA", "None", "?"] * 10,
            "level": pl.Series(["1", "2", "3"] * 10, dtype=pl.Categorical),
            "digits": ["1", "2", "3"] * 10,
            "version": [f"1.{i}" for i in range(1, 31)],
            "padded": ["a", " a", "b"] * 10,
        }
    )
    table = read(parquet(frame))
    assert table.frame.rows() == frame.rows()
    assert read_like(file("market\nNA\n"), {"market": "category"}, table.reading).frame.item() == "NA"


def test_parquet_strings_that_would_be_dropped_as_text_are_read_as_values(read):
    frame = pl.DataFrame(
        {"day": [f"2024-01-{i:02}" for i in range(1, 31)], "cost": [f"${i}.50" for i in range(30)]}
    )
    assert read(parquet(frame)).frame.row(0) == (datetime(2024, 1, 1), 0.5)


def test_parquet_as_pandas_writes_it(read):
    ends = pl.Struct({"left": pl.Int64, "right": pl.Int64})
    frame = pl.DataFrame(
        {
            "coded": [7],
            "month": pl.Series([649]).ext.to(pl.Extension("pandas.period", pl.Int64, '{"freq": "M"}')),
            "band": pl.Series([{"left": 0, "right": 5}]).ext.to(pl.Extension("pandas.interval", ends, "{}")),
            "uuid": [b"\xff" * 16],
            "blob": [b"\xff"],
            "tags": [["a"]],
        }
    )
    described = '{"columns": [{"field_name": "coded", "pandas_type": "categorical"}]}'
    content = parquet(frame, metadata={"pandas": described})
    table = read(content)
    assert table.frame.row(0) == ("7", datetime(2024, 2, 1), "0 to 5", "ff" * 16)
    assert "'blob' and 'tags'" in table.reading.notes[0]


def test_parquet_with_an_offset_for_its_zone(read):
    """Polars cannot write one, so the zone is changed where the file records its Arrow schema."""
    content = parquet(pl.Series("t", [0], pl.Datetime("us", "Israel")).to_frame())
    schema = pl.read_parquet_metadata(io.BytesIO(content))["ARROW:schema"].encode()
    content = content.replace(schema, b64encode(b64decode(schema).replace(b"Israel", b"+05:30")))
    assert read(content).frame.item() == datetime(1970, 1, 1)


def test_merged_cells_are_filled_but_a_title_is_not(read):
    def fill(sheet, _):
        sheet.merge_range("A1:E1", "Visits")
        sheet.merge_range("A2:A3", "patient")
        sheet.merge_range("B2:C2", "Left")
        sheet.merge_range("D2:E2", "Right")
        sheet.write_row("B3", ["grip", "reach"] * 2)
        for row in range(12):
            sheet.write_row(3 + row, 1, [row + 0.5, 2, 3, 4])
        for patient in range(4):
            sheet.merge_range(3 + 3 * patient, 0, 5 + 3 * patient, 0, f"P{patient}")
        sheet.merge_range("A16:E16", "Measured at noon")

    table = read(workbook(fill))
    assert table.frame.columns == ["patient", "Left grip", "Left reach", "Right grip", "Right reach"]
    assert table.frame["patient"].to_list() == [f"P{row // 3}" for row in range(12)]
    assert read(workbook(fill), **table.reading.options.model_dump()).frame.equals(table.frame)


def test_a_percentage_is_the_same_as_text_and_as_a_formatted_cell(read, file):
    def fill(sheet, book):
        sheet.write_row(0, 0, ["share", "plain"])
        sheet.write(1, 0, 0.07, book.add_format({"num_format": "0.0%"}))
        sheet.write(1, 1, 7)

    forms, kinds = ["share,plain\n7%,7\n", workbook(fill)], {"share": "number", "plain": "number"}
    for training in forms:
        trained = read(training)
        for content in forms:
            assert read_like(file(content), kinds, trained.reading).frame.equals(trained.frame)


def test_a_file_to_predict_on_is_read_in_the_units_of_training(read, file):
    trained = read("lap,at,cost\n4:12,20:31,$5\n3:05,7:10,$6\n").reading
    assert read_like(file("lap,at,cost\n14:00,4:12,7\n"), trained.kinds, trained).frame.row(0) == (
        840,
        15120,
        7,
    )
    with pytest.raises(LastlookError, match=r"'cost' is in €, and the model learned it in \$"):
        read_like(file("cost\n€5\n"), trained.kinds, trained)


@pytest.mark.parametrize("cell", ["250k", "0.5%"])
def test_a_scale_that_training_did_not_have_is_refused(read, file, cell):
    trained = read("x\n1\n2\n").reading
    with pytest.raises(LastlookError, match="learned it as plain numbers"):
        read_like(file(f"x\n{cell}\n"), trained.kinds, trained)
    assert read_like(file("x\n$5\n"), trained.kinds, trained).frame.item() == 5


def test_a_table_in_a_zip_may_have_any_name(read):
    assert read(zipped(**{"index_prices.csv": CSV, "Index": "", "LICENSE.txt": ""})).frame.rows() == ROWS


def test_a_merged_block_is_filled_though_its_first_row_is_empty(read):
    def fill(sheet, _):
        sheet.write_row("A1", ["patient", "grip", "reach"])
        for row in (1, 2, 3, 5, 6):
            sheet.write_row(row, 1, [row + 0.5, 2])
        sheet.merge_range("A2:A4", "P1")
        sheet.merge_range("A5:A7", "P2")

    assert read(workbook(fill)).frame["patient"].to_list() == ["P1"] * 3 + ["P2"] * 3


def test_typed_columns_to_predict_on_come_back_with_their_types(read, file):
    trained = read("x,day\n1,2024-01-31\n2,2024-02-01\n").reading
    table = pl.DataFrame(
        {
            "x": pl.Series([7]).cast(pl.Decimal(20, 0)),
            "day": [date(2024, 3, 1)],
            "tags": [["é", "b"]],
            "more": [{"a": 1}],
        }
    )
    table = table.with_columns(at=pl.datetime(2024, 3, 1, 9, time_zone="Asia/Tokyo"))
    for given in table, file(parquet(table)):
        found = read_like(given, trained.kinds, trained)
        assert found.frame.row(0)[:2] == (7, datetime(2024, 3, 1))
        assert pl.read_parquet(write_table(found.written, "parquet")).schema == table.schema
        assert '7,2024-03-01,"[""é"", ""b""]"' in write_table(found.written, "csv").decode()
        assert '"tags":["é","b"]' in write_table(found.written, "json").decode()
