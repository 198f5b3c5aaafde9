"""An installed Lastlook runs from outside its checkout."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import httpx
import pytest

from testbed.server import Server

CHECKOUT = Path(__file__).parents[1]


def run(*command, **options):
    return subprocess.run([*map(str, command)], check=True, capture_output=True, text=True, **options).stdout


def wheel(folder):
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=CHECKOUT)
    return next(folder.glob("*.whl"))


def repository(folder):
    """A commit of the working tree, so that uncommitted work is tested too."""
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=CHECKOUT).splitlines():
        if (CHECKOUT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, folder / name)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "-A"], ["commit", "--no-gpg-sign", "-m", "Copy"]):
        run(*git, *step)
    return f"git+{folder.as_uri()}"


@pytest.mark.parametrize("source", [wheel, repository])
def test_an_install_runs_the_main_job(source, tmp_path):
    site = tmp_path / "site"
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--no-build-isolation"]
    run(*pip, "--target", site, source(tmp_path / "source"))
    # The dependencies are borrowed by path. A new environment has no link to the editable checkout.
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env")
    command = [tmp_path / "env/bin/python", site / "bin/lastlook"]
    env = {"PYTHONPATH": f"{site}:{sysconfig.get_path('purelib')}"}

    with Server(tmp_path / "workspace", command=command, env=env, cwd=tmp_path) as server:
        trained = server.api.finished(server.api.submit("/samples/breast_cancer/start")["id"])
        experiment = server.api.read(f"/experiments/{trained['experiment_id']}")
        server.api.settle(experiment)
        assert server.api.unlock(experiment, trained)["status"] == "finished"
        asset = next((site / "lastlook/static").rglob("*.css")).relative_to(site / "lastlook")
        for path in ("", f"runs/{trained['id']}", asset):
            assert httpx.get(f"{server.url}/{path}", trust_env=False).status_code == 200
