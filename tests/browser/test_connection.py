"""Lost servers, missing workers, many tabs, logins and proxies."""

import re
import shutil
import socket
import subprocess
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from testbed.server import ENDLESS, QUICK, Server, make_table, wait_for
from tests.browser.steps import (
    arrive,
    choose_file,
    create_experiment,
    fill,
    follow,
    open_section,
    press,
    trace,
)

NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
NGINX_CONFIGURATION = """
daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
http {{
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server {{
        listen 127.0.0.1:{port};
        location /lab/open/ {{ proxy_pass {open}/; proxy_set_header Host $http_host; }}
        location /lab/guarded/ {{ proxy_pass {guarded}/; proxy_set_header Host $http_host; }}
    }}
}}
"""


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("guarded"), workers=0, options=["--token", "sesame"]) as server:
        yield server


@pytest.fixture
def proxy(server, guarded, tmp_path):
    if not NGINX:
        pytest.skip("nginx is not installed")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (tmp_path / "nginx.conf").write_text(
        NGINX_CONFIGURATION.format(port=port, open=server.url, guarded=guarded.url)
    )
    with subprocess.Popen([NGINX, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]) as nginx:
        try:
            wait_for((tmp_path / "nginx.pid").exists)
            yield f"http://127.0.0.1:{port}/lab"
        finally:
            nginx.terminate()


def log_in(page, token):
    fill(page, Token=token)
    press(page, "Log in")


def test_a_page_says_what_is_missing_and_catches_up(page, tmp_path, expected_errors):
    expected_errors.append("net::ERR_")
    banner = page.locator("#connection")
    with Server(tmp_path, workers=0) as first:
        run = first.api.launch(first.api.experiment(), **QUICK, patience=None, seeds=1)
        page.goto(f"{first.url}/runs/{run['id']}?section=record")
        fill(page, Note="Not saved yet")
        expect(banner).to_contain_text("No worker is running")
    expect(banner).to_contain_text("Disconnected")
    press(page, "Save")
    expect(page.locator("#notes")).to_contain_text("The server did not answer")

    with Server(tmp_path, port=urlsplit(first.url).port) as second:
        expect(page.locator("#status")).to_have_text("finished")
        expect(banner).to_be_empty()
        [curve] = second.api.read(f"/runs/{run['id']}/curves")
        expect(page.get_by_role("textbox", name="Note")).to_have_value("Not saved yet")
        open_section(page, "Curves")
        assert trace(page, "Validation", beyond=14)["y"] == curve["val_loss"]


def test_eight_tabs_are_all_live(context, api):
    experiment = api.experiment()
    others = [context.new_page() for _ in range(7)]
    for tab in others:
        tab.goto(f"/experiments/{experiment['id']}")
    run = api.launch(experiment, **ENDLESS)
    for tab in others:
        expect(tab.locator(f"#run-{run['id']}")).to_contain_text("running")
    watcher = context.new_page()
    watcher.goto(f"/runs/{run['id']}")
    trace(watcher, "Validation")
    # The tab used last holds the one lasting stream, so now the watcher's epochs come by reconnection.
    others[0].reload()
    watcher.wait_for_event("request", lambda request: re.search("events.*after=[1-9]", request.url))
    for tab in others:
        tab.close()
    api.submit(f"/runs/{run['id']}/stop")
    last = max(fit["epochs_run"] for fit in api.finished(run["id"])["fits"])
    expect(watcher.locator("#status")).to_have_text("stopped")
    assert trace(watcher, "Validation", beyond=last - 1)["x"][-1] == last


def test_a_login_leads_on_to_the_page_asked_for_and_can_be_ended(page, guarded, expected_errors):
    expected_errors.append("status of 40[14]")
    page.goto(f"{guarded.url}/ledger?a=1&b=2")
    log_in(page, "barley")
    expect(page.get_by_role("alert")).to_contain_text("not this server’s token")
    log_in(page, "sesame")
    expect(page).to_have_url(f"{guarded.url}/ledger?a=1&b=2")
    page.goto(f"{guarded.url}/login?next=//elsewhere.invalid/")
    expect(page).to_have_url(f"{guarded.url}/elsewhere.invalid/")
    page.goto(guarded.url)
    press(page, "Log out")
    page.goto(guarded.url)
    expect(page.get_by_role("heading", level=1)).to_have_text("Log in")


def test_everything_works_under_a_path_prefix(page, proxy, expected_errors):
    expected_errors.append("status of 404")
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(f"{proxy}/guarded/experiments/1/launch")
    log_in(page, "sesame")
    expect(page).to_have_url(f"{proxy}/guarded/experiments/1/launch")

    page.goto(f"{proxy}/open/")
    choose_file(page, make_table())
    create_experiment(page)
    follow(page, "Configure a run")
    fill(page, Most_epochs=100_000, Patience="off", Seeds=1)
    press(page, "Launch")
    arrive(page, "runs")
    trace(page, "Validation", beyond=trace(page, "Validation")["x"][-1])
    press(page, "Stop")
    expect(page.locator("#status")).to_have_text("stopped")
    assert [url for url in asked if not url.startswith(f"{proxy}/")] == []
