"""Sends a script's epochs from a thread, so that training never waits for the server."""

import time
from collections import deque
from threading import Event, Thread
from typing import Any

from lastlook.client.connection import Connection
from lastlook.errors import LastlookError
from lastlook.schemas.outside import ScriptOrders

SEND_SECONDS, BEAT_SECONDS = 0.25, 1.0
# How long a script that has finished waits for a server that is away.
PATIENCE_SECONDS = 600.0
MOST_VALUES = 2_000_000  # In one request.


class Reporter:
    """An epoch is kept until the server has acknowledged it, and sending it twice does no harm."""

    def __init__(self, api: Connection, run_id: int) -> None:
        self._api, self._path = api, f"/runs/{run_id}/reports"
        self._pending: deque[dict[str, Any]] = deque()
        self._error: str | None = None
        self._refusal: LastlookError | None = None
        self._closing, self._gives_up_at = Event(), float("inf")
        self.stop = False
        self._thread = Thread(target=self._work, daemon=True)
        self._thread.start()

    def add(self, **report: Any) -> None:
        """Takes the fields of a `FitReport`, with at most one epoch."""
        if self._refusal:
            raise self._refusal
        self._pending.append(report)

    def finish(self) -> None:
        self._close(PATIENCE_SECONDS)
        if self._refusal:
            raise self._refusal

    def abandon(self, error: str | None = None) -> None:
        """Without an error, the silence that follows shows the run as interrupted."""
        self._error = error
        self._close(BEAT_SECONDS)

    def _close(self, seconds: float) -> None:
        self._gives_up_at = time.monotonic() + seconds
        self._closing.set()
        self._thread.join(seconds + BEAT_SECONDS)

    def _work(self) -> None:
        sent_at = 0.0
        while True:
            is_closing = self._closing.wait(SEND_SECONDS)
            if is_closing and not (self._pending or self._error):
                return
            if is_closing or self._pending or time.monotonic() - sent_at >= BEAT_SECONDS:
                sent_at = time.monotonic()
                try:
                    self._send()
                except LastlookError as error:
                    if error.status < 500 or time.monotonic() > self._gives_up_at:
                        self._refusal = error
                        return
                    time.sleep(SEND_SECONDS)

    def _send(self) -> None:
        fits: dict[int, dict[str, Any]] = {}
        error, count, values = self._error, 0, 0
        while count < len(self._pending) and values < MOST_VALUES:
            report = self._pending[count]
            merged = fits.setdefault(report["fit_id"], {"first_epoch": report["first_epoch"], "epochs": []})
            merged["epochs"] += report["epochs"]
            merged |= {name: value for name, value in report.items() if name not in ("first_epoch", "epochs")}
            values += sum(getattr(each["prediction"], "size", 0) for each in report["epochs"])
            count += 1
        error = error if count == len(self._pending) else None
        body = {"fits": list(fits.values()), "error": error}
        self.stop = self._api.post(ScriptOrders, self._path, body).stop
        for _ in range(count):
            self._pending.popleft()
        if error:
            self._error = None
