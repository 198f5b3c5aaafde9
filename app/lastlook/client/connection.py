"""Requests to the API, with every failure as a LastlookError."""

import time
from collections.abc import Callable
from functools import cache
from typing import Any, Self, TypeVar

import httpx
import numpy as np
import polars as pl
from pydantic import BaseModel, PrivateAttr, TypeAdapter, ValidationError
from pydantic_core import to_json

from lastlook.client.frames import TableLike, as_upload
from lastlook.errors import (
    AmbiguousError,
    ConflictError,
    LastlookError,
    NotFoundError,
    TooLargeError,
    UnavailableError,
)
from lastlook.schemas.responses import ErrorView

T = TypeVar("T")

CONNECT_SECONDS = 10
SHORTEST_PAUSE, LONGEST_PAUSE = 0.02, 0.5
ERRORS = {kind.status: kind for kind in (NotFoundError, ConflictError, TooLargeError, UnavailableError)}
_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def as_json(body: Any) -> bytes:
    """Notebooks are full of NumPy's numbers, arrays and ranges."""
    return to_json(body, fallback=lambda value: np.asarray(value).tolist())


class Connection:
    def __init__(self, url: str, token: str | None) -> None:
        self.url = url.rstrip("/")
        # The models that this process has trained, by run id. Only their predictions are ever sent.
        self.held: dict[int, Any] = {}
        self.http = httpx.Client(
            headers={b"Authorization": f"Bearer {token.strip()}".encode()} if token else None,
            # Reading a large table takes as long as it takes.
            timeout=httpx.Timeout(None, connect=CONNECT_SECONDS),
            # A proxy named in the environment must not be handed what is meant for this machine.
            mounts=dict.fromkeys(("all://127.0.0.1", "all://localhost", "all://[::1]")),
        )

    def send(self, method: str, path: str, body: Any = None, *, query: Any = None, **form: Any) -> bytes:
        if body is not None:
            form = {"content": as_json(body), "headers": {"Content-Type": "application/json"}}
        params = {name: value for name, value in (query or {}).items() if value is not None}
        try:
            response = self.http.request(method, f"{self.url}/api{path}", params=params, **form)
        except (httpx.TransportError, httpx.InvalidURL) as error:
            raise UnavailableError(
                f"No Lastlook server answers at {self.url} ({error}). "
                "Start one with `lastlook serve`, or check the address."
            ) from None
        if not response.is_success:
            raise self._explained(response)
        return response.content

    def get(self, kind: type[T], path: str, **query: Any) -> T:
        return self.parse(kind, self.send("GET", path, query=query))

    def post(self, kind: type[T], path: str, body: Any = None, **form: Any) -> T:
        return self.parse(kind, self.send("POST", path, body, **form))

    def upload(self, path: str, table: TableLike, query: Any = None, **fields: str) -> bytes:
        with as_upload(table) as upload:
            return self.send(
                "POST", path, query=query, files={"file": (upload.name, upload.content)}, data=fields
            )

    def download(self, path: str) -> pl.DataFrame:
        return pl.read_parquet(self.send("GET", path, query={"format": "parquet"}))

    def parse(self, kind: type[T], content: bytes) -> T:
        try:
            return _adapter(kind).validate_json(content, context=self)
        except ValidationError as error:
            raise LastlookError(
                f"The answer from {self.url} is not one that this release of Lastlook gives. "
                "Check the address, and that client and server are the same release."
            ) from error

    def _explained(self, response: httpx.Response) -> LastlookError:
        try:
            view = ErrorView.model_validate_json(response.content)
        except ValidationError:
            view = ErrorView(
                detail=f"{self.url} answered {response.status_code} {response.reason_phrase}, and not as "
                "Lastlook does. Check the address, its path prefix and any proxy in between."
            )
        field = view.errors[0].field if view.errors else None
        if field and view.choices:
            return AmbiguousError(view.detail, field, view.choices)
        error = ERRORS.get(response.status_code, LastlookError)(view.detail, field)
        error.status = response.status_code
        return error


class Handle(BaseModel):
    """A view that can act. Its fields are as the server last sent them."""

    _api: Connection = PrivateAttr()

    def model_post_init(self, context: Any) -> None:
        self._api = context

    @property
    def _path(self) -> str:
        raise NotImplementedError

    def refresh(self) -> Self:
        """Bring the fields up to date."""
        return self._ask("GET")

    def _ask(self, method: str, action: str = "", body: Any = None) -> Self:
        answer = self._api.parse(type(self), self._api.send(method, self._path + action, body))
        vars(self).update(vars(answer))
        return self


def wait_until(is_done: Callable[[], bool], timeout: float | None) -> None:
    started = time.monotonic()
    while not is_done():
        waited = time.monotonic() - started
        if timeout is not None and waited >= timeout:
            raise TimeoutError(f"The work had not ended after {timeout:g} seconds. It goes on in the server.")
        time.sleep(min(max(SHORTEST_PAUSE, waited / 10), LONGEST_PAUSE))
