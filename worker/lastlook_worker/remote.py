"""What runs on a cluster's workers. Its scheduler imports this too, so torch is left until it is needed."""

import pickle
import threading
from dataclasses import replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lastlook_worker.engine import Rows

_thread = threading.local()


def load_engine() -> None:
    """Done apart, so that no fit is charged for it."""
    _use_one_thread()


def advance(packed: bytes, seconds: float, device: str, *rows: "Rows") -> bytes:
    """One slice. Fits come and go as bytes, which Dask neither searches nor rebuilds."""
    from lastlook_worker import engine

    _use_one_thread()
    fits = [replace(fit, rows=rows[place]) for fit, place in pickle.loads(packed)]
    return pickle.dumps(engine.advance(fits, seconds, device))


def _use_one_thread() -> None:
    from lastlook_worker import engine

    if not getattr(_thread, "is_limited", False):
        engine.use_one_thread()
        _thread.is_limited = True
