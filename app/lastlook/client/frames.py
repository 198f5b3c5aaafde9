"""Files and data frames on their way to the server."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, TypeAlias

import polars as pl

from lastlook.errors import LastlookError
from lastlook.tables.read.frames import columns_of
from lastlook.tables.read.layout import repair_names

if TYPE_CHECKING:
    import pandas as pd

TableLike: TypeAlias = "str | os.PathLike[str] | pl.DataFrame | pd.DataFrame"


class Upload(NamedTuple):
    name: str
    content: BinaryIO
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
        yield Upload(path.name, content)


def _as_parquet(frame: Any) -> Upload:
    written, columns = columns_of(frame)
    names, _ = repair_names(written)
    content = BytesIO()
    pl.DataFrame(dict(zip(names, columns, strict=True))).write_parquet(content, compression="lz4")
    return Upload(f"Data frame ({len(frame):,} × {len(names):,})", content, is_frame=True)
