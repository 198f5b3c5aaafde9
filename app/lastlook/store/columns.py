"""Column types beyond SQLAlchemy's own."""

import zlib
from datetime import UTC, datetime
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError
from sqlalchemy import DateTime, Dialect, LargeBinary, Text, TypeDecorator

from lastlook.errors import DamagedError

ADVICE = "Run `lastlook check`, then restore a backup."

T = TypeVar("T")


def now() -> datetime:
    return datetime.now(UTC)


class Moment(TypeDecorator[datetime]):
    """SQLite drops the zone; every stored time is UTC."""

    impl = DateTime
    cache_ok = True

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class Document(TypeDecorator[T]):
    """A typed value kept as JSON."""

    impl = Text
    cache_ok = True

    def __init__(self, shape: Any) -> None:
        super().__init__()
        self.shape = shape
        self._adapter = TypeAdapter[T](shape)

    def process_bind_param(self, value: T | None, dialect: Dialect) -> str | None:
        return None if value is None else self._adapter.dump_json(value).decode()

    def process_result_value(self, value: str | None, dialect: Dialect) -> T | None:
        try:
            return None if value is None else self._adapter.validate_json(value)
        except ValidationError:
            raise DamagedError(f"A stored record is damaged. {ADVICE}") from None


class Checked(TypeDecorator[bytes]):
    """Bytes behind their CRC. SQLite checks its own structure, but not what a cell holds."""

    impl = LargeBinary
    cache_ok = True

    def process_bind_param(self, value: bytes | None, dialect: Dialect) -> bytes | None:
        return None if value is None else zlib.crc32(value).to_bytes(4) + value

    def process_result_value(self, value: bytes | None, dialect: Dialect) -> bytes | None:
        if value is None:
            return None
        content = value[4:]
        if zlib.crc32(content).to_bytes(4) != value[:4]:
            raise DamagedError(f"A stored model or curve is damaged. {ADVICE}")
        return content
