"""Data frames on their way to the server, and tables on their way back."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import date, time, timedelta
from decimal import Decimal
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, TypeAlias

import numpy as np
import polars as pl

from lastlook.errors import LastlookError
from lastlook.protocol.task import Kind
from lastlook.tables.read.layout import repair_names

if TYPE_CHECKING:
    import pandas as pd

TableLike: TypeAlias = "str | os.PathLike[str] | pl.DataFrame | pd.DataFrame"

PLAIN_VALUES = (type(None), str, int, float, Decimal, date, time, timedelta)
DEFUSED = r"^'(\s*[=+\-@]|[\t\r\n])"


class Upload(NamedTuple):
    """`kinds` names a frame's categorical columns, whose values alone might pass for numbers or text."""

    name: str
    content: BinaryIO
    kinds: dict[str, Kind]
    is_frame: bool = False


@contextmanager
def as_upload(table: TableLike) -> Iterator[Upload]:
    if not isinstance(table, str | os.PathLike):
        yield _as_parquet(table)
        return
    path = Path(table).expanduser()
    if not path.is_file():
        raise LastlookError(f"There is no file {path}. Check its path.", "file")
    with path.open("rb") as content:
        yield Upload(path.name, content, {})


def _as_parquet(frame: Any) -> Upload:
    """Without a pandas frame's index: row labels often follow the target, and would leak it."""
    if isinstance(frame, pl.DataFrame):
        columns = frame.get_columns()
        categorical = [dtype in (pl.Categorical, pl.Enum) for dtype in frame.dtypes]
    elif hasattr(frame, "iloc") and frame.ndim == 2:
        columns = [_from_pandas(column) for _, column in frame.items()]
        categorical = [dtype.name == "category" for dtype in frame.dtypes]
    else:
        raise LastlookError(f"A table is a path or a pandas or polars DataFrame, not {type(frame).__name__}.")
    names, _ = repair_names([str(name) for name in frame.columns])
    content = BytesIO()
    pl.DataFrame(dict(zip(names, columns, strict=True))).write_parquet(content, compression="lz4")
    kinds: dict[str, Kind] = {
        name: "category" for name, is_one in zip(names, categorical, strict=True) if is_one
    }
    return Upload(f"Data frame ({len(frame):,} × {len(names):,})", content, kinds, is_frame=True)


def _from_pandas(column: "pd.Series") -> pl.Series:
    """`pl.from_pandas` needs pyarrow for all but NumPy's own types."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return pl.Series(column.to_numpy())
    cells = column.astype(object).where(column.notna(), None)
    # Polars would cut a NumPy float down to the type of the integers before it.
    values = [each.item() if isinstance(each, np.generic) else each for each in cells]
    return pl.Series([each if isinstance(each, PLAIN_VALUES) else str(each) for each in values], strict=False)


def read_predictions(csv: bytes, classes: Collection[str], counts_rows: bool = False) -> pl.DataFrame:
    """Labels and identifiers stay text, without the apostrophe that keeps a spreadsheet from running them."""
    own = [f"probability_{label}" for label in classes] or ["prediction"]
    types: dict[str, Any] = dict.fromkeys(own, pl.Float64)
    if counts_rows:
        types |= dict.fromkeys((f"baseline_{name}" for name in own), pl.Float64) | dict.fromkeys(
            ("row", "fold"), pl.Int64
        )
        types |= {} if classes else {"actual": pl.Float64}
    cells = pl.read_csv(csv, has_header=False, infer_schema=False)
    cells = cells.select(pl.all().str.replace(DEFUSED, "$1"))
    return pl.DataFrame({cell[0]: cell[1:].cast(types.get(cell[0], pl.String)) for cell in cells})
