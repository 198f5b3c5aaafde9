import subprocess
import sys
import zipfile

import polars as pl
import pytest
import xlsxwriter

from lastlook.errors import TooLargeError
from lastlook.tables import limits
from lastlook.tables.read import delimited
from lastlook.tables.read.reader import read_table
from testbed.fuzz_reader import fuzz


@pytest.fixture
def path(tmp_path):
    return tmp_path / "upload"


def workbook(path, cells):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for place, cell in cells.items():
            sheet.write(*place, cell)


def test_a_fingerprint_table_fits(path):
    path.write_text(
        "\n".join(
            ",".join(f"{cell}{i % 2 if not cell else i}" for i in range(2049)) for cell in ["b", "", ""]
        )
    )
    assert read_table(path).frame.shape == (2, 2049)


def test_too_many_bytes(path):
    with path.open("wb") as file:
        file.truncate(limits.MAX_BYTES + 1)
    with pytest.raises(TooLargeError, match="limit is 2 GB"):
        read_table(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1," * 20_000 + "1\n", "columns"),
        ("x" * 2 * limits.MAX_LINE, "bytes"),
        ("1\n" * 101, "100 rows"),
    ],
    ids=["columns", "line", "rows"],
)
def test_too_large_a_text_file(path, monkeypatch, content, message):
    monkeypatch.setattr(limits, "MAX_ROWS", 100)
    path.write_text(content)
    with pytest.raises(TooLargeError, match=message):
        read_table(path)


def test_too_many_rows_are_refused_before_they_are_read(path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 5000)
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 1000)
    path.write_text("1,2\n" * 1000 + "a ragged line that is never reached\n" + "1,2\n" * 5000)
    with pytest.raises(TooLargeError, match="5,000 rows"):
        read_table(path)


def test_parquet_is_refused_by_its_footer(path):
    pl.select(pl.repeat(True, limits.MAX_ROWS + 1)).write_parquet(path)
    with pytest.raises(TooLargeError, match="rows"):
        read_table(path)


def test_a_workbook_is_refused_by_its_unpacked_size(path):
    workbook(path, {(0, 0): "a"})
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("xl/large.xml", " ")
        archive.getinfo("xl/large.xml").file_size = limits.MAX_WORKBOOK_BYTES
    with pytest.raises(TooLargeError, match="unpacks to"):
        read_table(path)


@pytest.mark.parametrize(("limit", "value"), [("MAX_UNPACK_MEMORY", 1), ("MAX_UNPACK_SECONDS", 0)])
def test_unpacking_is_stopped_at_its_limits(path, monkeypatch, limit, value):
    monkeypatch.setattr(limits, limit, value)
    pl.DataFrame({"a": [1]}).write_parquet(path)
    with pytest.raises(TooLargeError, match="Unpacking"):
        read_table(path)


def test_a_sheet_with_too_many_cells(path):
    workbook(path, {(0, 0): "a", (100_000, 100): 1})
    with pytest.raises(TooLargeError, match="100,001 rows and 101 columns"):
        read_table(path)


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's cap on memory")
def test_a_cell_in_the_far_corner_is_refused_under_a_cap_on_memory(path):
    workbook(path, {(0, 0): "a", (1_048_575, 16_383): 1})
    script = (
        "import pathlib, resource, sys; resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31));"
        "from lastlook.tables.read.reader import read_table; read_table(pathlib.Path(sys.argv[1]))"
    )
    result = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True, timeout=60)
    assert "too many cells" in result.stderr.splitlines()[-1]


def test_a_compressed_file_is_refused_by_what_it_unpacks_to(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("table.csv", "a,b\n1,2\n")
        archive.getinfo("table.csv").file_size = limits.MAX_BYTES + 1
    with pytest.raises(TooLargeError, match="unpacks to"):
        read_table(path)


def test_one_long_row_group_is_unpacked_in_parts(path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNPACK_MEMORY", 400 * 2**20)  # Less than the table's 480 MB.
    table = pl.LazyFrame().select(**{f"c{i}": pl.repeat(0.5, 10**6) for i in range(60)})
    table.sink_parquet(path, row_group_size=10**6)
    assert read_table(path).frame.shape == (10**6, 60)


def test_damaged_files_are_read_or_refused(tmp_path):
    outcome = fuzz(range(150), tmp_path)
    assert outcome.faults == []
    assert outcome.read and outcome.refused
