"""Formats that declare their columns: Parquet, ARFF, SPSS, Stata and SAS."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from lastlook.errors import LastlookError
from lastlook.tables import limits
from lastlook.tables.read.frames import plain, returnable

PART_CELLS = 10_000_000


class _Table(NamedTuple):
    """`parts` holds the columns, a few at a time, so that a long table never is in memory whole."""

    parts: Iterator[pl.DataFrame]
    categories: list[str]


def write(format: str, source: Path, folder: Path, encoding: str | None, as_written: bool) -> dict[str, Any]:
    read = {"parquet": _parquet, "arff": _arff}.get(format, _statistical)
    table, names, unusable, text_bytes = read(format, source, encoding), list[str](), [], 0
    for number, part in enumerate(table.parts):
        usable = {}
        for column in part:
            if (values := (returnable if as_written else plain)(column.alias(""))) is None:
                unusable.append(column.name)
                continue
            usable[str(len(names))] = values
            names.append(column.name)
            text_bytes += int(values.str.len_bytes().cast(pl.Int64).sum()) if values.dtype == pl.String else 0
        limits.check_unpacked(text_bytes, limits.MAX_BYTES)
        pl.DataFrame(usable).write_ipc(folder / f"{number}.arrow")
    return {"names": names, "categories": table.categories, "unusable": unusable}


def _parquet(format: str, source: Path, encoding: str | None) -> _Table:
    table = pl.scan_parquet(source, glob=False)
    schema, rows = table.collect_schema(), table.select(pl.len()).collect().item()
    limits.check_shape(rows, len(schema))
    # Only this record says that pandas had a column of whole numbers as categories.
    described = json.loads(pl.read_parquet_metadata(source).get("pandas", "{}")).get("columns", [])
    categories = [each["field_name"] for each in described if each["pandas_type"] == "categorical"]
    categories += [name for name, dtype in schema.items() if dtype in (pl.Categorical, pl.Enum)]
    places, step = range(len(schema)), PART_CELLS // max(1, rows)
    return _Table(
        (table.select(pl.nth(places[at : at + step])).collect() for at in places[::step]), categories
    )


def _arff(format: str, source: Path, encoding: str | None) -> _Table:
    import arff

    from lastlook.tables.read.decoding import opened

    # The library knows no dates, and would cut an "integer" 1.5 to 1.
    declaration = r"""(?i)^(\s*@attribute\s+(?:'.*?'|".*?"|\S+)\s+)(?:(integer.*)|date.*)"""
    with opened(source, encoding) as stream:
        lines = (
            re.sub(declaration, lambda at: at[1] + ("real" if at[2] else "string"), line.lstrip("\ufeff"))
            for line in stream
        )
        try:
            loaded = arff.load(line.replace("\t", " ") if line.startswith("@") else line for line in lines)
        except arff.ArffException as error:
            # Its own message would quote the row.
            raise LastlookError(
                f"Line {error.line:,} is not valid ARFF. Correct it, or save the table as CSV."
            ) from None
    types = dict(loaded["attributes"])
    limits.check_shape(len(loaded["data"]), len(types))
    schema = {name: pl.Float64 if kind in ("REAL", "NUMERIC") else pl.String for name, kind in types.items()}
    frame = pl.DataFrame(loaded["data"], schema, orient="row")
    return _Table(iter([frame]), [name for name, kind in types.items() if isinstance(kind, list)])


def _statistical(format: str, source: Path, encoding: str | None) -> _Table:
    import pyreadstat

    read = getattr(pyreadstat, f"read_{format}")
    _, about = read(source, metadataonly=True, encoding=encoding, output_format="dict")
    rows, names = about.number_rows or 0, about.column_names  # A transport file does not count its rows.
    limits.check_shape(rows, len(names))
    categories: list[str] = []

    def labelled(name: str, cells: list[Any]) -> pl.Series:
        """A column with labels for only some values, such as a scale's ends, keeps its numbers."""
        column, labels = pl.Series(cells, strict=False), about.variable_value_labels.get(name)
        if column.dtype.is_float():
            is_single = about.readstat_variable_types[name] == "float"
            column = column.fill_nan(None).cast(pl.Float32 if is_single else pl.Float64)
        if not labels or not set(column.drop_nulls().unique()) <= labels.keys():
            return column
        categories.append(name)
        return pl.Series([labels.get(cell) for cell in column], dtype=pl.String)

    def parts() -> Iterator[pl.DataFrame]:
        step = max(1, PART_CELLS // rows) if rows else len(names)
        for at in range(0, len(names), step):
            cells, _ = read(source, usecols=names[at : at + step], encoding=encoding, output_format="dict")
            yield pl.DataFrame({name: labelled(name, column) for name, column in cells.items()})

    return _Table(parts(), categories)
