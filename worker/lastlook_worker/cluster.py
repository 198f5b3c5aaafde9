"""Trains on a Dask cluster: a runner here for each thread there, whose slices are Dask tasks.

Only slices leave this machine. The queue, the checkpoints and the test rows stay with the runners.
"""

import logging
import pickle
import secrets
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from threading import Event, Lock, Thread
from typing import Any
from weakref import WeakKeyDictionary

from distributed import Client, Future, KilledWorker, Security
from distributed.comm import get_address_host

from lastlook.errors import LastlookError, UnavailableError
from lastlook.machine import is_loopback
from lastlook.store.workspace import Workspace
from lastlook_worker import engine, remote
from lastlook_worker.engine.state import changed
from lastlook_worker.runner import Runner

# A task's trip through the scheduler takes about 10 ms, which a local worker's short slices would feel.
SLICE_SECONDS = 0.5
WATCH_SECONDS = 0.25
CONNECT_SECONDS = 10
RECONNECT_SECONDS = 2
SAME_EVERYWHERE = ("lastlook", "torch", "scikit-learn", "scipy", "numpy")

log = logging.getLogger("lastlook.cluster")


def require_tls(address: str) -> None:
    try:
        is_safe = address.startswith("tls://") or is_loopback(get_address_host(address))
    except ValueError:
        raise LastlookError(f"{address} is no Dask address. Give one such as tls://HOST:8786.") from None
    if not is_safe:
        raise LastlookError(
            f"{address} is off loopback and without TLS, so anyone on the network could read the rows and "
            "run code here. Start the cluster with TLS, and give its tls:// address with --tls-ca-file, "
            "--tls-cert and --tls-key."
        )


def connect(
    address: str, ca_file: Path | None = None, cert: Path | None = None, key: Path | None = None
) -> Client:
    require_tls(address)
    files = {"tls_ca_file": ca_file, "tls_client_cert": cert, "tls_client_key": key}
    given = {name: str(path) for name, path in files.items() if path}
    if given and not address.startswith("tls://"):
        raise LastlookError(f"Certificates were given, but {address} does not start with tls://. Correct it.")
    security = Security(**given)
    if address.startswith("tls://") and not (security.tls_ca_file and security.tls_client_cert):
        raise LastlookError("A tls:// address needs --tls-ca-file, --tls-cert and --tls-key.")
    try:
        # Only the scheduler need be within reach.
        return Client(
            address, security=security, timeout=CONNECT_SECONDS, set_as_default=False, direct_to_workers=False
        )
    except Exception as error:
        raise UnavailableError(
            f"No Dask scheduler could be reached at {address} ({error.__cause__ or error}). "
            "Check the address and the certificates."
        ) from error


def serve(workspace: Workspace, name: str, device: str, leaving: Event, reach: Callable[[], Client]) -> None:
    """Until `leaving` is set. Only a cluster that cannot be used from the start is an error."""
    Cluster(reach(), workspace, name, device).follow(leaving)
    while not leaving.wait(RECONNECT_SECONDS):
        try:
            client = reach()
        except UnavailableError as error:
            log.warning("%s", error)
        else:
            Cluster(client, workspace, name, device).follow(leaving)


def _require_same_versions(part: str, version_there: Callable[[str], str], packages: Sequence[str]) -> None:
    for package in packages:
        # A CPU build and a CUDA build differ only after the plus.
        here = version(package).partition("+")[0]
        try:
            there = version_there(package).partition("+")[0]
        except PackageNotFoundError:
            there = "none"
        if there != here:
            raise LastlookError(
                f"This machine has {package} {here}, and the cluster's {part} has {there}, so results could "
                f"differ. Install {package} {here} there."
            )


class Cluster:
    """One connection to a scheduler."""

    def __init__(self, client: Client, workspace: Workspace, name: str, device: str) -> None:
        self.client, self.workspace, self.name, self.device = client, workspace, name, device
        self.idling = Lock()
        self._sending = Lock()
        self._parcels: WeakKeyDictionary[engine.Rows, Future] = WeakKeyDictionary()

    def follow(self, leaving: Event) -> None:
        """Keep a crew for each of the cluster's workers, until `leaving` is set or the scheduler is lost."""
        crews: dict[str, Crew] = {}
        try:
            _require_same_versions(
                "scheduler", lambda package: self.client.run_on_scheduler(version, package), ["lastlook"]
            )
            while not leaving.is_set() and (threads := self._threads()) is not None:
                for address in crews.keys() - threads.keys():
                    crews.pop(address).abandon()
                for address in threads.keys() - crews.keys():
                    crews[address] = Crew(self, address, threads[address])
                refusals = [crew.refusal for crew in crews.values() if crew.refusal]
                if refusals and len(refusals) == len(crews):
                    raise LastlookError(f"None of the cluster's workers can be used. {refusals[0]}")
                leaving.wait(WATCH_SECONDS)
        finally:
            # Slices under way get the time to be committed. Closing cancels the rest.
            for crew in crews.values():
                crew.dismissed.set()
            for crew in crews.values():
                crew.chief.join(2 * SLICE_SECONDS)
            self.client.close()

    def _threads(self) -> dict[str, int] | None:
        """Of each worker."""
        # Dask has no one exception for a lost connection.
        with suppress(Exception):
            if self.client.status == "running":
                return self.client.nthreads(callback_timeout=CONNECT_SECONDS)
        log.warning("The scheduler was lost. Runs wait, and go on from their checkpoints when it is back.")
        return None

    def parcel(self, rows: engine.Rows, first_to: str) -> Future:
        """The rows somewhere in the cluster. They are sent only if it does not have them."""
        with self._sending:
            parcel = self._parcels.get(rows)
            if parcel is None or parcel.status != "finished":
                # The copy leaves out what has been worked out from the rows here.
                packed = pickle.dumps(replace(rows))
                parcel = self._parcels[rows] = self.client.scatter(packed, workers=[first_to], hash=False)
            return parcel


class TakingTurns(Event):
    """Idle runners wait in turn, so that a hundred of them ask for work no more often than one."""

    def __init__(self, turn: Lock) -> None:
        super().__init__()
        self.turn = turn

    def wait(self, timeout: float | None = None) -> bool:
        with self.turn:
            return super().wait(timeout)


class Crew:
    """The runners that feed one of the cluster's workers."""

    def __init__(self, cluster: Cluster, address: str, threads: int) -> None:
        self.cluster, self.address = cluster, address
        self.refusal: str | None = None
        self.dismissed = TakingTurns(cluster.idling)
        self._lock = Lock()
        self._awaited: set[Future] = set()
        # The worker's own copy of the rows, which Dask leaves in place, as it would not a mere replica.
        self._opened: WeakKeyDictionary[engine.Rows, Future] = WeakKeyDictionary()
        # Under which the worker holds the states that it gave, with their arrays as long as the table.
        self._keys: WeakKeyDictionary[engine.State, str] = WeakKeyDictionary()
        self.chief = Thread(target=self._work, args=[threads], daemon=True)
        self.chief.start()

    def abandon(self) -> None:
        """A task for a worker that has gone would wait for ever, so it is cancelled."""
        with self._lock:
            self.dismissed.set()
            awaited = list(self._awaited)
        with suppress(Exception):
            self.cluster.client.cancel(awaited)

    def _work(self, threads: int) -> None:
        if not self._admit():
            return
        cluster = self.cluster
        names = (f"{cluster.name}-{secrets.token_hex(4)}" for _ in range(threads))
        runners = [Runner(cluster.workspace, name, self._advance, self.dismissed) for name in names]
        running = [Thread(target=runner.run, daemon=True) for runner in runners]
        for thread in running:
            thread.start()
        for thread in running:
            thread.join()

    def _admit(self) -> bool:
        try:
            require_tls(self.address)
            _require_same_versions(
                f"worker {self.address}", lambda package: self._call(version, package), SAME_EVERYWHERE
            )
            self._call(remote.load_engine)
        except Exception as error:
            if not self.dismissed.is_set():
                self.refusal = str(error)
                log.warning("The worker %s is left out. %s", self.address, error)
            return False
        return True

    def _advance(self, fits: Sequence[engine.FitTask], seconds: float) -> list[engine.Progress]:
        places = {rows: place for place, rows in enumerate(dict.fromkeys(fit.rows for fit in fits))}
        try:
            opened = [self._open(rows) for rows in places]
        except Exception as error:
            raise self._lost(error) from error

        def ask(states: Iterable[Any]) -> Any:
            bare: Any = None
            asked = [
                (replace(fit, rows=bare, state=state), places[fit.rows])
                for fit, state in zip(fits, states, strict=True)
            ]
            return self._call(
                remote.advance, pickle.dumps(asked), max(seconds, SLICE_SECONDS), self.cluster.device, *opened
            )

        by_key = (fit.state and self._keys.pop(fit.state, fit.state) for fit in fits)
        answer = ask(by_key) or ask(fit.state for fit in fits)
        steps = []
        for fit, (key, step) in zip(fits, pickle.loads(answer), strict=True):
            steps.append(replace(step, state=changed(fit.state, step.state)))
            self._keys[steps[-1].state] = key
        return steps

    def _open(self, rows: engine.Rows) -> Future:
        if (opened := self._opened.get(rows)) is None:
            opened = self._opened[rows] = self._submit(pickle.loads, self.cluster.parcel(rows, self.address))
        return opened

    def _submit(self, function: Callable[..., Any], *arguments: Any) -> Future:
        return self.cluster.client.submit(function, *arguments, workers=[self.address], pure=False)

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """A task's own error is raised as it is. Any other is the cluster's, and no fault of the job."""
        future = None
        try:
            with self._lock:
                if self.dismissed.is_set():
                    raise CancelledError
                self._awaited.add(future := self._submit(function, *arguments))
            return future.result()
        except Exception as error:
            if future is not None and future.status == "error" and not isinstance(error, KilledWorker):
                raise
            raise self._lost(error) from error
        finally:
            with self._lock:
                self._awaited.discard(future)

    def _lost(self, cause: Exception) -> UnavailableError:
        self._opened.clear()
        return UnavailableError(
            f"The cluster's worker {self.address} was lost ({type(cause).__name__}). "
            "Its job goes on from a checkpoint."
        )
