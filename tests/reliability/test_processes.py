"""`lastlook serve` as users start it: its supervisor, its refusals and its exits."""

import asyncio
import signal
import socket
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from lastlook.web.app import create_app
from testbed.rig import command, epochs, have_ended, wait_for_progress
from testbed.server import ENDLESS, Server, as_file, make_table, wait_for


def test_runs_outlive_their_worker_and_their_server(tmp_path):
    with Server(tmp_path) as server:
        experiment = server.api.experiment()
        run = server.api.launch(experiment, **ENDLESS)
        wait_for_progress(server.api, run)
        [worker] = server.workers()
        worker.kill()
        wait_for(lambda: server.workers() not in ([], [worker]))
        wait_for_progress(server.api, run)
        orphans = server.workers()
        server.process.kill()
        wait_for(lambda: have_ended(orphans))

    with Server(tmp_path) as server:
        api = server.api
        wait_for_progress(api, run)
        api.submit(f"/runs/{run['id']}/stop")
        api.finished(run["id"])
        twin, count = api.launch(experiment, **ENDLESS), epochs(api, run)
        wait_for(lambda: epochs(api, twin) >= count)
        for curve, undisturbed in zip(
            *(api.read(f"/runs/{each['id']}/curves") for each in (run, twin)), strict=True
        ):
            assert curve["val_loss"] == undisturbed["val_loss"][:count]

        workers = server.workers()
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(30) == 0
        assert have_ended(workers)
    with closing(sqlite3.connect(tmp_path / "lastlook.db")) as database:
        assert database.execute("SELECT worker FROM jobs").fetchall() == [(None,)]


def test_sigterm_waits_neither_for_a_stream_nor_for_a_request(rig, experiment, capfd):
    rig.kill_server()
    with Server(rig.home, workers=0) as server, ThreadPoolExecutor() as pool:
        path = f"/runs/{experiment['baseline_id']}/predict"
        pool.submit(server.api.post, path, files={"file": as_file(make_table())})
        wait_for(lambda: rig.sql("SELECT id FROM jobs"))
        with server.api.stream("GET", f"/experiments/{experiment['id']}/events"):
            server.process.terminate()
            # The request alone would wait for a worker for longer than this.
            assert server.process.wait(15) == 0
    assert "Traceback" not in capfd.readouterr().err
    rig.start_server()
    assert rig.sql("SELECT id FROM jobs") == []
    assert list(rig.workspace.files.scratch_folder.iterdir()) == []


def test_a_client_that_leaves_a_stream_in_the_middle_of_an_event_is_no_error(rig, experiment):
    scope = {
        "type": "http",
        "method": "GET",
        "path": f"/api/runs/{experiment['baseline_id']}/events",
        "query_string": b"",
        "headers": [(b"host", b"localhost")],
    }
    statuses, stalled = [], asyncio.Event()

    async def receive():
        await stalled.wait()
        await asyncio.sleep(0.5)
        return {"type": "http.disconnect"}

    async def send(message):
        if message["type"] == "http.response.start":
            statuses.append(message["status"])
        else:
            stalled.set()
            await asyncio.Event().wait()

    asyncio.run(create_app(rig.workspace)(scope, receive, send))
    assert statuses == [200]


def refusal(home, port=0):
    code, said = command("serve", "--home", home, "--port", port, "--no-browser")
    assert code == 1
    return said


def test_a_port_in_use(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use" in refusal(tmp_path, taken.getsockname()[1])


def test_a_second_server_names_the_first_and_leaves_it_alone(rig):
    assert f"already running on {rig.home} at {rig.url}" in refusal(rig.home)
    assert rig.workspace.address_file.read_text() == rig.url
    assert rig.api.upload(make_table())["rows"] == 300


@pytest.mark.parametrize("fault", ["newer", "damaged"])
def test_a_workspace_that_cannot_be_read_is_left_as_it_is(rig, fault):
    rig.kill_server()
    database = rig.workspace.database
    if fault == "newer":
        rig.sql("UPDATE alembic_version SET version_num = '9999'")
    else:
        database.write_bytes(b"overwritten" + database.read_bytes()[11:])
    before = database.read_bytes()
    assert fault in refusal(rig.home)
    assert database.read_bytes() == before
