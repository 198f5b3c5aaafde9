import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from threading import Thread

import numpy as np
import pytest

from lastlook.client import Client
from testbed.dask_cluster import DaskCluster
from testbed.server import LASTLOOK, Server, make_table, wait_for

distributed = pytest.importorskip("distributed")


class Tap:
    """Passes connections on to the scheduler, and keeps all that is sent that way."""

    def __init__(self, scheduler):
        self.scheduler = ("127.0.0.1", int(scheduler.rpartition(":")[2]))
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"tcp://127.0.0.1:{self.listener.getsockname()[1]}"
        self.streams = []
        Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, far = self.listener.accept()[0], socket.create_connection(self.scheduler)
                self.streams.append(bytearray())
                Thread(target=self._copy, args=[near, far, self.streams[-1]], daemon=True).start()
                Thread(target=self._copy, args=[far, near, bytearray()], daemon=True).start()

    def _copy(self, source, target, kept):
        with source, suppress(OSError):
            while chunk := source.recv(2**16):
                kept += chunk
                target.sendall(chunk)
            target.shutdown(socket.SHUT_WR)

    def times_sent(self, values):
        sent = b"".join(map(bytes, self.streams))
        return {sent.count(np.float64(value).tobytes()) for value in values}


@pytest.fixture(scope="module")
def idle(tmp_path_factory):
    """A server with no workers of its own."""
    with Server(tmp_path_factory.mktemp("cluster"), workers=0) as server:
        yield server


@contextmanager
def feeding(server, address):
    with subprocess.Popen([*LASTLOOK, "worker", "--home", server.home, "--cluster", address]) as process:
        try:
            yield
        finally:
            process.terminate()


def refusal(server, *options, command=LASTLOOK):
    ended = subprocess.run(
        [*command, "worker", "--home", server.home, *options], capture_output=True, text=True, timeout=120
    )
    assert ended.returncode == 1
    assert "Traceback" not in ended.stderr
    return ended.stderr


def wait_for_epochs(runs):
    before = [run.refresh().fits[0].epochs_run for run in runs]
    wait_for(lambda: all(run.refresh().fits[0].epochs_run > n for run, n in zip(runs, before, strict=True)))


def test_a_search_outlives_its_workers_and_equals_a_local_one(idle, server, tmp_path):
    # Every target is a distinct eight bytes, so each row can be looked for on the wire.
    table = make_table(task="regression")
    table = table.with_columns(y=table["y"] + np.random.default_rng(0).random(len(table)))
    client = Client(idle.url)
    experiment = client.upload(table).create_experiment("On a cluster", "y", folds=1)
    split = experiment.split_rows()
    development, test = table["y"][split.train + split.validation], table["y"][split.test]
    # Every run here encodes the rows as the baseline does, so that one copy serves them all.
    endless = {"patience": None, "max_epochs": 100_000, "scaling": "standard"}
    search = experiment.search(settings=endless, grid={"hidden": [[8], [4, 4]]}, seeds=2)
    networks = [client.run(id) for id in search.run_ids]

    with DaskCluster(tmp_path) as cluster, feeding(idle, (tap := Tap(cluster.address)).address):
        first, second = cluster.add_worker(), cluster.add_worker()
        wait_for(lambda: client.health().workers == 2)
        wait_for_epochs(networks)
        with distributed.Client(cluster.address, set_as_default=False) as dask:

            def rows_held(dask_worker):
                held = [each for each in dask_worker.data.values() if hasattr(each, "x_train")]
                return [len(rows.x_train) + len(rows.x_val) for rows in held]

            wait_for(lambda: list(dask.run(rows_held).values()) == [[len(development)]] * 2)
            assert set(dask.run(lambda: sys.modules["torch"].get_num_threads()).values()) == {1}

        first.kill()
        wait_for(lambda: client.health().workers == 1)
        wait_for_epochs(networks)
        assert tap.times_sent(development) == {1}

        # With the last worker go the cluster's only rows.
        second.kill()
        wait_for(lambda: client.health().workers == 0)
        cluster.add_worker()
        wait_for_epochs(networks)
        assert networks[0].stop().wait().status == "stopped"
        wait_for_epochs([networks[0].resume()])
        assert search.stop().wait().status == "stopped"

        boosting = experiment.train("boosting", max_epochs=20, categories="one_hot").wait()
        assert experiment.unlock(boosting, confirm="On a cluster").status == "finished"
        assert tap.times_sent(development) == {2}
        assert tap.times_sent(test) == {0}
        tap.listener.close()

    local = Client(server.url).upload(table).create_experiment("At home", "y", folds=1)
    for run in experiment.runs():
        settings = run.settings.model_dump() | (
            {"max_epochs": run.fits[0].epochs_run} if run.search_id else {}
        )
        twin = local.train(**settings, seeds=run.seeds).wait()
        assert run.curves().equals(twin.curves())
        assert [fit.metrics for fit in run.fits] == [fit.metrics for fit in twin.fits]


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_over_tls_a_worker_with_another_torch_is_refused(idle, tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1 -subj /CN=lastlook"
    subprocess.run(
        ["openssl", *request.split(), "-out", cert, "-keyout", key], check=True, capture_output=True
    )
    tls = ["--tls-ca-file", cert, "--tls-cert", cert, "--tls-key", key]
    (metadata := tmp_path / "older/torch-1.0.dist-info/METADATA").parent.mkdir(parents=True)
    metadata.write_text("Name: torch\nVersion: 1.0\n")

    with DaskCluster(tmp_path, [*tls, "--protocol", "tls"]) as cluster:
        cluster.add_worker(PYTHONPATH=str(tmp_path / "older"))
        assert cluster.address.startswith("tls://127.0.0.1")
        assert "has 1.0, so results could differ" in refusal(idle, "--cluster", cluster.address, *tls)


def test_without_tls_only_loopback_is_connected_to():
    from lastlook.errors import LastlookError
    from lastlook_worker.cluster import connect

    with socket.create_server(("127.0.0.1", 0)) as listener:
        # This spelling would reach the listener, but is not recognised as loopback.
        with pytest.raises(LastlookError, match="without TLS"):
            connect(f"tcp://127.1:{listener.getsockname()[1]}")
        with pytest.raises(LastlookError, match="needs --tls-ca-file"):
            connect(f"tls://127.0.0.1:{listener.getsockname()[1]}")
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_a_missing_extra_is_named(idle):
    without_dask = "import sys; sys.modules['distributed'] = None; from lastlook.cli import main; main()"
    message = refusal(idle, "--cluster", idle.url, command=[sys.executable, "-c", without_dask])
    assert ".[dask]" in message
