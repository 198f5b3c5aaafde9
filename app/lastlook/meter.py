"""The share done of a slow request. Code reports it without knowing whether anyone is watching."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[float], object]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def watched_by(listener: Listener | None) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def reach(share: float) -> None:
    if listener := _listener.get():
        listener(min(1.0, share))


@contextmanager
def part(start: float, end: float) -> Iterator[None]:
    """What is reported inside counts as this stretch of the whole."""
    outer = _listener.get()
    with watched_by(outer and (lambda share: outer(start + (end - start) * share))):
        yield
    reach(end)
