"""What routes ask for, and the downloads that they answer with."""

import re
from typing import Annotated, TypeAlias
from urllib.parse import quote

import polars as pl
from fastapi import Depends, Form, Query, Request, Response

from lastlook.schemas.requests import MAX_COMPARED, Id
from lastlook.store.workspace import Workspace
from lastlook.tables.limits import MAX_BYTES
from lastlook.tables.read.options import ReadOptions
from lastlook.tables.writing import TableFormat, write_table

UPLOAD_BYTES = MAX_BYTES + 2**20


async def _workspace(request: Request) -> Workspace:
    return request.app.state.workspace


Space: TypeAlias = Annotated[Workspace, Depends(_workspace)]
RunIds: TypeAlias = Annotated[list[Id], Query(max_length=MAX_COMPARED, default_factory=list)]
Points: TypeAlias = Annotated[
    int | None,
    Query(
        ge=8,
        le=1_000_000,
        description="Thin each curve to about this many, keeping extremes and the kept epoch.",
    ),
]


class Download(Response):
    """A file to save. Its name may be a user's, so it is reduced to word characters and encoded."""

    media_type = "application/octet-stream"

    def __init__(self, content: bytes, name: str = "download", status_code: int = 200) -> None:
        stem, _, extension = name.rpartition(".")
        safe = re.sub(r"\W+", "-", stem).strip("-")[:80] or "lastlook"
        disposition = f"attachment; filename*=UTF-8''{quote(safe)}.{extension}"
        super().__init__(content, status_code, headers={"Content-Disposition": disposition})


class Csv(Download):
    media_type = "text/csv"


class Json(Download):
    media_type = "application/json"


def table_download(table: pl.DataFrame, stem: str, format: TableFormat) -> Download:
    kind = {"csv": Csv, "json": Json}.get(format, Download)
    return kind(write_table(table, format), f"{stem}.{format}")


def _options(options: Annotated[str, Form(description="ReadOptions as JSON.")] = "{}") -> ReadOptions:
    return ReadOptions.model_validate_json(options)


Options: TypeAlias = Annotated[ReadOptions, Depends(_options)]
