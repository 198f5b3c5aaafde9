"""Claims jobs, holds their leases, and answers for what goes wrong in them."""

import logging
import time
from contextlib import suppress
from functools import partial
from threading import Event, Thread

from lastlook import meter
from lastlook.errors import LastlookError, UnavailableError
from lastlook.store import errands, queue
from lastlook.store.heartbeats import BEAT_SECONDS
from lastlook.store.workspace import Workspace, plain_storage_errors
from lastlook_worker.jobs import blend, final, predict, train

IDLE_SECONDS = 0.015
LONGEST_REST = 0.5
RETRY_SECONDS = 1.0

log = logging.getLogger("lastlook.worker")


class Runner:
    def __init__(self, workspace: Workspace, name: str, advance: train.Advance, leaving: Event) -> None:
        self.workspace = workspace
        self.name = name
        self.advance = advance
        self.leaving = leaving
        self._warning = ""

    def run(self) -> None:
        """Work until `leaving` is set. A training job is then handed back at the end of its slice."""
        gone = Event()
        heart = Thread(target=self._beat, args=[gone], daemon=True)
        heart.start()
        try:
            while not self.leaving.is_set():
                self._take_a_job()
        finally:
            gone.set()
            heart.join()
            self.workspace.heartbeats.forget(self.name)

    def _beat(self, gone: Event) -> None:
        while not gone.is_set():
            with suppress(OSError):
                self.workspace.heartbeats.beat(self.name)
            gone.wait(BEAT_SECONDS)

    def _take_a_job(self) -> None:
        try:
            last_write = self.workspace.last_write()
            if lease := queue.claim(self.workspace, self.name):
                self._work(lease)
                self._warning = ""
            else:
                self._rest(last_write)
        except queue.LeaseLostError:
            pass
        except LastlookError as error:
            # The job is not at fault. It is claimed again, from its last checkpoint.
            if self._warning != str(error):
                self._warning = str(error)
                log.warning("%s", error)
            self.leaving.wait(RETRY_SECONDS)

    def _rest(self, last_write: int) -> None:
        """Until the database is written to, or a lease may have run out. Far cheaper than asking it."""
        until = time.monotonic() + LONGEST_REST
        while not self.leaving.wait(IDLE_SECONDS):
            if self.workspace.last_write() != last_write or time.monotonic() > until:
                return

    def _work(self, lease: queue.Lease) -> None:
        try:
            with plain_storage_errors():
                match lease.job.kind:
                    case "train":
                        train.train(lease, self.advance, self.leaving.is_set)
                    case "blend":
                        blend.blend(lease)
                    case "final":
                        final.evaluate(lease)
                    case "predict":
                        with meter.watched_by(partial(errands.tell_share, lease)):
                            predict.predict(lease)
                    case "importance":
                        with meter.watched_by(partial(errands.tell_share, lease)):
                            predict.importance(lease)
        except queue.LeaseLostError:
            raise
        except LastlookError as error:
            # Training and scoring can wait for a full disk to be cleared, but a request cannot.
            if isinstance(error, UnavailableError) and lease.job.kind in ("train", "blend", "final"):
                raise
            lease.fail(str(error))
        except MemoryError:
            lease.fail("The worker ran out of memory. Try a smaller model or fewer features.")
        except Exception as error:
            # An exception's text may quote a row, so users get only its kind.
            lease.fail(
                f"An internal error ({type(error).__name__}) ended this job. The worker's log has more."
            )
            log.exception("Job %d failed", lease.job.id)
