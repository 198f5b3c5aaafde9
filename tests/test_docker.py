"""The compose file's services as plain processes: commands, environment and health checks, on loopback."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from lastlook.client import Client, LastlookError
from testbed.server import QUICK, make_table, wait_for
from tests.docs import ROOT

SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
TOKEN = "from the environment"


def test_the_port_is_on_loopback_and_nobody_is_root():
    assert [port.split(":")[0] for port in SERVICES["web"]["ports"]] == ["127.0.0.1"]
    assert re.findall(r"^USER (.*)", (ROOT / "Dockerfile").read_text(), re.M) == ["lastlook"]
    assert not {"ports", "container_name", "user"} & SERVICES["worker"].keys()
    for service in SERVICES.values():
        assert service["volumes"] == [f"workspace:{service['environment']['LASTLOOK_HOME']}"]


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="docker-compose is not installed")
def test_compose_accepts_the_file():
    subprocess.run(["docker-compose", "config", "--quiet"], cwd=ROOT, check=True)


def test_the_services_work_as_plain_processes(tmp_path):
    outside = {
        "/data": str(tmp_path / "data"),
        "0.0.0.0": "127.0.0.1",
        "8765": "0",
        "${LASTLOOK_TOKEN:-}": TOKEN,
    }

    def launch(name, command):
        environment = {key: outside.get(value, value) for key, value in SERVICES[name]["environment"].items()}
        environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}"
        words = [outside.get(word, word) for word in command]
        return stack.enter_context(
            subprocess.Popen(words, env=environment, stdout=subprocess.PIPE, text=True)
        )

    def up(name):
        process = launch(name, SERVICES[name]["command"])
        stack.callback(process.terminate)
        return process

    def is_healthy(name):
        return launch(name, SERVICES[name]["healthcheck"]["test"][1:]).wait() == 0

    with ExitStack() as stack:
        workers = [up("worker") for _ in range(3)]
        assert not is_healthy("web")
        web = up("web")
        url = re.search(r"http://\S+", web.stdout.readline()).group()
        client = Client(url, TOKEN)
        wait_for(lambda: client.health().workers == 3)
        assert is_healthy("web")
        assert is_healthy("worker")
        with pytest.raises(LastlookError, match="needs its token"):
            Client(url).health()
        assert client.upload(make_table()).create_experiment("Trial", "y").train(**QUICK).wait().score

        for process in (*workers, web):
            process.terminate()
        assert [process.wait() for process in (*workers, web)] == [0, 0, 0, 0]
        # Another container's worker beats on the same volume.
        (tmp_path / "data/workers/elsewhere").touch()
        assert not is_healthy("worker")
        assert not is_healthy("web")
