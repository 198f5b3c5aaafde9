"""Damaged files and odd options for the table reader. Each must be read, or refused with a message."""

import csv
import gzip
import io
import random
import time
import traceback
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile, ZipInfo

import polars as pl
import pyreadstat
import xlsxwriter
import xlwt

from lastlook.errors import LastlookError
from lastlook.tables.read.options import ReadOptions
from lastlook.tables.read.reader import Table, read_like, read_table

DTYPES = {"number": pl.Float64, "date": pl.Datetime("us")}
CELLS = [
    *(
        "",
        " ",
        "NA",
        "?",
        "nan",
        "-",
        "1",
        "007",
        "1.5",
        "1,5",
        "1.234",
        "1,234",
        "1 234",
        "1e999",
        "-inf",
        "9" * 30,
    ),
    *("$5", "5%", "(1.5)", "2024-01-31", "01/02/2024", "31.02.2024", "0000-00-00", "9999-12-31 24:00-99:99"),
    *(
        "0001-01-01 00:00+05",
        "2024-01-01 25:61:61",
        "1 Jan 24",
        "12:30",
        "CC(=O)O",
        "Total",
        "x",
        "é",
        "\u0663",
    ),
    *("CHF 5", "<0.5", "4:12", "1h 5m", "3 kg", "-999", "'", "'a,b'", "2024Q1", "1706702400", "Source: x"),
    *("^a$", "*", '"', '""', '"a\nb"', "\0", "\r", "\ufeff", "=1", "a b", "#", "column_1", "0", "line"),
]
OPTIONS = {
    "header": [0, 1, 2, 50],
    "separator": [",", ";", "\t", "|", " "],
    "encoding": ["utf-16", "cp1252", "gbk"],
    "short_rows": [True],
    "bounds": ["limit", "half", "missing"],
    "missing_in": [{"c0": []}, {"c1": ["-999", "x"]}],
    "decimal": [".", ","],
    "day_first": [True, False],
    "missing": [["1"], ["", "nan", "x"]],
    "kinds": [{"c1": kind} for kind in ("number", "date", "category", "text", "smiles")],
}


@dataclass
class Outcome:
    read: int = 0
    refused: int = 0
    slowest: float = 0
    faults: list[str] = field(default_factory=list)


def fuzz(seeds: Iterable[int], folder: Path) -> Outcome:
    outcome, path = Outcome(), folder / "upload"
    for seed in seeds:
        chance = random.Random(seed)
        path.write_bytes(damaged_file(chance))
        options = {name: chance.choice(values) for name, values in OPTIONS.items() if chance.random() < 0.12}
        start = time.perf_counter()
        try:
            table = read_table(path, ReadOptions.model_validate(options))
            check(table)
            if table.reading.format == "csv":
                path.write_bytes(text_file(chance))
                check(read_like(path, {column.name: column.kind for column in table.columns}, table.reading))
            outcome.read += 1
        except LastlookError:
            outcome.refused += 1
        except (Exception, pl.exceptions.PanicException):
            outcome.faults.append(f"Seed {seed}: {traceback.format_exc()}")
        outcome.slowest = max(outcome.slowest, time.perf_counter() - start)
    return outcome


def check(table: Table) -> None:
    assert table.frame.height and table.frame.rows()
    for column, values in zip(table.columns, table.frame, strict=True):
        assert (values.name, values.dtype) == (column.name, DTYPES.get(column.kind, pl.String))
        assert column.kind != "number" or not values.alias("").is_nan().any()
        column.model_dump_json()
    table.reading.model_dump_json()


def damaged_file(chance: random.Random) -> bytes:
    if chance.random() < 0.88:
        return mutated(text_file(chance), chance) if chance.random() < 0.3 else text_file(chance)
    format, content = chance.choice(list(packed_files().items()))
    if format != "xlsx":
        return mutated(content, chance)
    repacked = io.BytesIO()  # Damage to the archive itself would seldom get past its checksums.
    with ZipFile(io.BytesIO(content)) as source, ZipFile(repacked, "w") as target:
        for name in source.namelist():
            target.writestr(
                name, mutated(source.read(name), chance) if chance.random() < 0.2 else source.read(name)
            )
    return repacked.getvalue()


def text_file(chance: random.Random) -> bytes:
    pools = [chance.sample(CELLS, chance.choice([1, 1, 2, 4])) for _ in range(chance.randint(1, 5))]
    rows = [[chance.choice(pool) for pool in pools] for _ in range(chance.choice([0, 1, 2, 5, 12, 40]))]
    header = [[f"c{i}" for i in range(len(pools))]] * (chance.random() < 0.7)
    text, separator = io.StringIO(), chance.choice(",;\t| ")
    if chance.random() < 0.8:
        csv.writer(text, delimiter=separator, quoting=csv.QUOTE_ALL).writerows(header + rows)
    else:
        text.write("\n".join(map(separator.join, header + rows)))
    return text.getvalue().encode(chance.choice(["utf-8"] * 8 + ["utf-16", "cp1252"]), "replace")


def mutated(content: bytes, chance: random.Random) -> bytes:
    data = bytearray(content)
    for _ in range(chance.randint(1, 4)):
        at, length = chance.randint(0, len(data)), chance.choice([1, 1, 4])
        pieces = [
            chance.randbytes(length),
            b"\xff" * length,
            b"9" * length,
            b"",
            chance.choice(CELLS).encode(),
        ]
        data[at : at + length] = chance.choice(pieces)
    return bytes(data)


@cache
def packed_files() -> dict[str, bytes]:
    rows = [("c0", "c1", "c2"), *((i / 4, f"label {i % 3}", datetime(2024, 1, i + 1)) for i in range(20))]
    files = {format: io.BytesIO() for format in ("xlsx", "xls", "parquet")}
    new, old = xlsxwriter.Workbook(files["xlsx"], {"default_date_format": "yyyy-mm-dd"}), xlwt.Workbook()
    new.set_properties({"created": datetime(2024, 1, 1)})
    for sheet in new.add_worksheet(), old.add_sheet("Data"):
        for r, row in enumerate(rows):
            for c, cell in enumerate(row):
                sheet.write(r, c, cell)
    new.close()
    old.save(files["xls"])
    pl.DataFrame(rows[1:], rows[0], orient="row").write_parquet(files["parquet"], compression="uncompressed")
    packed = {format: file.getvalue() for format, file in files.items()}
    frame = pl.DataFrame(rows[1:], rows[0], orient="row")
    with TemporaryDirectory() as folder:
        for format in ("sav", "dta", "xport"):
            getattr(pyreadstat, f"write_{format}")(frame, Path(folder, format))
            packed[format] = Path(folder, format).read_bytes()
    with ZipFile(archive := io.BytesIO(), "w") as target:
        target.writestr(ZipInfo("table.csv"), frame.write_csv())
    declared = "@relation r\n@attribute c0 real\n@attribute c1 string\n@attribute c2 date\n@data\n"
    return packed | {
        "zip": archive.getvalue(),
        "gzip": gzip.compress(frame.write_csv().encode(), mtime=0),
        "arff": (declared + frame.write_csv(include_header=False, quote_style="non_numeric")).encode(),
    }
