"""Files in, typed columns out."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from lastlook.protocol.task import Kind
from lastlook.tables.labels import labels
from lastlook.tables.options import Column, Reading, ReadOptions


@dataclass
class Table:
    frame: pl.DataFrame
    columns: list[Column]
    reading: Reading


def read_table(path: Path, options: ReadOptions = ReadOptions()) -> Table:  # noqa: B008
    data = path.read_bytes()
    if data.startswith(b"PAR1"):
        raw = pl.read_parquet(data)
    else:
        separator = ";" if b";" in data.partition(b"\n")[0] else ","
        raw = pl.read_csv(
            data, separator=separator, infer_schema_length=None, null_values=["NA"], try_parse_dates=True
        )
    typed, columns = [], []
    for values in raw:
        kind: Kind = (
            "number" if values.dtype.is_numeric() else "date" if values.dtype.is_temporal() else "category"
        )
        kind = (options.kinds or {}).get(values.name, "smiles" if values.name == "smiles" else kind)
        if kind in ("number", "date"):
            values = values.cast(pl.Float64 if kind == "number" else pl.Datetime("us"))
        else:
            values = labels(values).str.strip_chars()
        typed.append(values)
        present = values.drop_nulls().unique().sort()
        examples = labels(present.head(3)).to_list()
        columns.append(
            Column(
                name=values.name,
                kind=kind,
                missing=values.null_count(),
                distinct=len(present),
                examples=examples,
            )
        )
    return Table(pl.DataFrame(typed), columns, Reading(format="csv", options=options))


def read_like(path: Path, kinds: dict[str, Kind], trained: Reading) -> Table:
    return read_table(path, ReadOptions(kinds=kinds))
