"""What runs on a cluster's workers. Its scheduler imports this too, so torch is left until it is needed."""

import pickle
import secrets
import threading
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from cachetools import LRUCache

if TYPE_CHECKING:
    from lastlook_worker.engine import Rows

HELD_BYTES = 512 * 2**20


def _bytes_of(state: Any) -> int:
    parts = (state.kept, state.working, state.derived)
    return min(HELD_BYTES, sum(array.nbytes for part in parts for array in part.values()) + 1000)


_thread = threading.local()
_states, _states_lock = LRUCache[str, Any](HELD_BYTES, _bytes_of), threading.Lock()


def load_engine() -> None:
    """Done apart, so that no fit is charged for it."""
    _use_one_thread()


def advance(packed: bytes, seconds: float, device: str, *rows: "Rows") -> bytes | None:
    """One slice. Fits come and go as bytes, which Dask neither searches nor rebuilds.

    A state may be the key of one that this worker gave. None says that it no longer has that.
    """
    from lastlook_worker import engine
    from lastlook_worker.engine.state import changes

    _use_one_thread()
    asked = pickle.loads(packed)
    with _states_lock:
        held = {fit.state: _states.pop(fit.state, None) for fit, _ in asked if isinstance(fit.state, str)}
    if None in held.values():
        return None
    fits = [replace(fit, rows=rows[place], state=held.get(fit.state, fit.state)) for fit, place in asked]
    answers = []
    for fit, step in zip(fits, engine.advance(fits, seconds, device), strict=True):
        key = secrets.token_hex(8)
        if step.ending is None:
            with _states_lock:
                _states[key] = step.state
        answers.append((key, replace(step, state=changes(fit.state, step.state))))
    return pickle.dumps(answers)


def _use_one_thread() -> None:
    from lastlook_worker import engine

    if not getattr(_thread, "is_limited", False):
        engine.use_one_thread()
        _thread.is_limited = True
