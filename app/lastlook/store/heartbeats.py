"""Which workers, or users' scripts, are alive. A heartbeat touches a file, so it never waits."""

import time
from contextlib import suppress
from pathlib import Path

BEAT_SECONDS = 1.0
LEASE_SECONDS = 5.0


class Heartbeats:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def beat(self, worker: str) -> None:
        (self.folder / worker).touch(mode=0o600)

    def forget(self, worker: str) -> None:
        (self.folder / worker).unlink(missing_ok=True)

    def silences(self) -> dict[str, float]:
        """Seconds since each worker's last beat."""
        silences = {}
        for path in self.folder.iterdir():
            with suppress(FileNotFoundError):
                silences[path.name] = abs(time.time() - path.stat().st_mtime)
        return silences

    def alive(self) -> list[str]:
        return [worker for worker, silence in self.silences().items() if silence < LEASE_SECONDS]
