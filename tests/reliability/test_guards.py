"""Who gets in, and what becomes of bad input. Every request goes to a server that the test has started."""

import re
import socket
from urllib.parse import urlsplit

import httpx
import psutil
import pytest

from testbed.rig import Rig
from testbed.server import Api, as_file, make_table

ELSEWHERE = "elsewhere.example"
JSON = {"Content-Type": "application/json"}


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("guards") / "workspace") as rig:
        rig.add_worker()
        yield rig


@pytest.fixture(scope="module")
def experiment(rig):
    experiment = rig.api.experiment(name='../<b>"a\r\nSet-Cookie: x=1; é')
    rig.api.settle(experiment)
    return experiment


@pytest.fixture
def capped(rig):
    """The server may take only a little more memory than it has."""
    server = psutil.Process(rig.server.pid)
    before = server.rlimit(psutil.RLIMIT_AS)
    server.rlimit(psutil.RLIMIT_AS, (server.memory_info().vms + 2**29, before[1]))
    yield
    server.rlimit(psutil.RLIMIT_AS, before)


def browser(rig, **headers):
    return httpx.Client(base_url=rig.url, headers=headers, trust_env=False, timeout=60)


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": ELSEWHERE},
        {"Host": f"localhost.{ELSEWHERE}"},
        {"Host": ELSEWHERE, "Origin": f"http://{ELSEWHERE}", "Sec-Fetch-Site": "same-origin"},
        {"Host": "[broken"},
        {"Origin": f"http://{ELSEWHERE}"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "iframe"},
    ],
    ids=str,
)
def test_another_site_can_neither_read_nor_act(rig, api, experiment, headers):
    path, datasets = f"/api/experiments/{experiment['id']}", api.read("/datasets")
    with browser(rig, **headers) as other:
        responses = [
            other.get("/"),
            other.get(path),
            other.get(f"{path}/events"),
            other.post("/api/datasets", files={"file": as_file(make_table())}),
            other.post(f"{path}/runs", json={"model": "linear"}),
            other.post(
                f"{path}/final", json={"run_id": experiment["baseline_id"], "confirm": experiment["name"]}
            ),
            other.options(path, headers={"Access-Control-Request-Method": "DELETE"}),
        ]
    for response in responses:
        assert response.status_code == 403
        assert "access-control-allow-origin" not in response.headers
    assert api.read("/datasets") == datasets
    assert api.read(f"/experiments/{experiment['id']}")["test"]["state"] == "locked"


def test_a_link_from_another_site_opens_a_page_but_no_download(rig, experiment):
    with browser(rig, **{"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}) as link:
        assert link.get("/").status_code == 200
        assert link.get(f"/api/runs/{experiment['baseline_id']}/bundle").status_code == 403


@pytest.mark.parametrize("host", ["localhost:8000", "127.0.0.1:8000", "[::1]:8000"])
def test_its_own_pages_get_in(api, host):
    assert api.get("/health", headers={"Host": host, "Origin": f"http://{host}"}).status_code == 200


@pytest.mark.parametrize("path", ["/", "/nowhere", "/api/health", "/static/icon.svg"])
def test_responses_carry_the_policy(rig, path):
    with browser(rig) as page:
        headers = page.get(path).headers
    assert "default-src 'self'" in headers["content-security-policy"]
    assert "frame-ancestors 'none'" in headers["content-security-policy"]
    assert headers["x-content-type-options"] == "nosniff"


def test_an_internal_error_carries_the_policy_and_quotes_nothing(tmp_path):
    with Rig(tmp_path) as rig, browser(rig) as page:
        rig.sql("DROP TABLE datasets")
        response = page.get("/api/datasets")
    assert (response.status_code, "datasets" in response.text) == (500, False)
    assert "content-security-policy" in response.headers


def test_off_loopback_it_makes_a_token_and_keeps_it(tmp_path):
    with Rig(tmp_path, host="0.0.0.0") as rig:
        token = rig.workspace.token_file.read_text()
        assert len(token) >= 32
        assert rig.workspace.token_file.stat().st_mode & 0o077 == 0
        rig.kill_server()
        rig.start_server()
        for given in ("", "Bearer", f"Bearer {token[:-1]}", f"Basic {token}", "Bearer é".encode()):
            assert rig.api.get("/health", headers={"Authorization": given}).status_code == 401
        with Api(rig.url, headers={"Authorization": f"Bearer {token}", "Host": "lab.example"}) as script:
            assert script.read("/health") == {"workers": 0}
        with browser(rig) as page:
            assert page.get("/openapi.json").status_code == 303
            assert page.get("/static/%2e%2e/api/health").status_code == 404
            assert page.post("/login", data={"token": "wrong"}).status_code == 401
            cookie = page.post("/login", data={"token": token}).headers["set-cookie"]
            assert "HttpOnly" in cookie
            assert token not in cookie
            assert page.get("/api/health").status_code == 200
            assert page.get("/api/health", headers={"Origin": f"http://{ELSEWHERE}"}).status_code == 403


def test_the_workspace_is_private(rig, experiment):
    assert [path for path in (rig.home, *rig.home.rglob("*")) if path.stat().st_mode & 0o077] == []


@pytest.mark.parametrize("name", ["../../escaped.csv", "..\\..\\escaped.csv", "{outside}/escaped.csv"])
def test_a_file_s_name_is_never_a_path(rig, api, name):
    file = name.format(outside=rig.home.parent), as_file(make_table())[1]
    assert api.post("/datasets", files={"file": file}).json()["name"] == "escaped.csv"
    assert list(rig.home.parent.parent.rglob("escaped.csv")) == []


def test_names_stay_text_in_download_headers(api, experiment):
    run_id = experiment["baseline_id"]
    assert api.patch(f"/runs/{run_id}", json={"name": experiment["name"]}).is_success
    for path in (f"/experiments/{experiment['id']}/report.json", f"/runs/{run_id}/bundle"):
        headers = api.get(path).headers
        assert re.fullmatch(r"attachment; filename\*=UTF-8''[\w%-]+\.\w+", headers["content-disposition"])
        assert "set-cookie" not in headers


@pytest.mark.parametrize(("path", "size"), [("/api/datasets", 3 * 2**30), ("/api/experiments", 2**21)])
def test_an_oversized_body_is_refused_before_it_is_sent(rig, capped, path, size):
    kind = "multipart/form-data; boundary=x" if "datasets" in path else "application/json"
    with socket.create_connection(("127.0.0.1", urlsplit(rig.url).port), timeout=30) as connection:
        head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: {kind}\r\nContent-Length: {size}"
        connection.sendall(f"{head}\r\nConnection: close\r\n\r\n".encode())
        answer = connection.makefile().read()
    assert answer.startswith("HTTP/1.1 413")
    assert "The limit is" in answer


def test_a_body_of_undeclared_length_is_cut_off(api, capped):
    response = api.post("/experiments", content=iter([b" " * 2**16] * 20), headers=JSON)
    assert (response.status_code, "The limit is" in response.json()["detail"]) == (413, True)


def test_a_file_may_be_larger_than_other_bodies(api):
    assert api.upload(make_table(50_000))["rows"] == 50_000


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"{",
        b"\xff\xfe\x00",
        b"[" * 100_000,
        b'{"model": "mlp", "seeds": 101}',
        b'{"model": "mlp", "seeds": ' + b"9" * 5000 + b"}",
        b'{"model": "mlp", "hidden": [1, 1, 1, 1, 1, 1, 1, 1, 1]}',
        b'{"model": "mlp", "learning_rate": NaN}',
        b'{"model": "mlp", "name": "\\ud800"}',
        b'{"model": "mlp", "\\ud800": 1}',
    ],
    ids=lambda body: repr(body[:40]),
)
def test_a_malformed_launch_gets_a_plain_message(api, experiment, capped, body):
    response = api.post(f"/experiments/{experiment['id']}/runs", content=body, headers=JSON)
    assert response.status_code in (400, 422)
    assert 10 < len(response.json()["detail"]) < 300


@pytest.mark.parametrize("kind", ["multipart/form-data", "multipart/form-data; boundary=x", "text/csv"])
def test_a_malformed_upload_gets_a_plain_message(api, kind):
    response = api.post("/datasets", content=b"--x\r\nbroken", headers={"Content-Type": kind})
    assert response.status_code in (400, 422)
    assert isinstance(response.json()["detail"], str)


def test_a_huge_search_is_refused_by_its_count(api, experiment, capped):
    grid = {name: list(range(1, 1001)) for name in ("max_epochs", "patience", "batch_size", "learning_rate")}
    response = api.post(f"/experiments/{experiment['id']}/searches", json={"grid": grid})
    assert "1,000,000,000,000 runs, and the limit is 1,000" in response.json()["detail"]
