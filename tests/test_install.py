"""What `make run` does first, on machines made of stand-in programs."""

import shutil
import subprocess

import pytest

from tests.docs import ROOT

PYTHON = """#!/bin/sh
[ "$1" = -c ] && echo {version} && exit
rm -rf "$4" && mkdir -p "$4/bin" && cp "$0" "$4/bin/python" && cp "$HOME/pip" "$4/bin"
"""
PIP = """#!/bin/sh
[ "$1" = show ] && exit 1
echo "$*" >> "$HOME/calls"
case "$*" in *--index-url*) [ -z "$OFFLINE" ] ;; esac
"""


@pytest.fixture
def install(tmp_path):
    (programs := tmp_path / "bin").mkdir()
    for name in ("rm", "mkdir", "cp"):
        (programs / name).symlink_to(shutil.which(name))

    def add(path, script):
        path.write_text(script)
        path.chmod(0o755)

    def run(pythons, driver=False, **environment):
        add(tmp_path / "pip", PIP)
        add(programs / "uname", "#!/bin/sh\necho Linux")
        add(programs / "nvidia-smi", f"#!/bin/sh\nexit {int(not driver)}")
        for name, version in pythons.items():
            add(programs / name, PYTHON.format(version=version))
        (calls := tmp_path / "calls").write_text("")
        environment |= {"PATH": str(programs), "HOME": str(tmp_path)}
        done = subprocess.run(
            [ROOT / "scripts/install", "."], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        return done.returncode, done.stdout + done.stderr, calls.read_text().splitlines()

    return run


def test_too_old_a_python_is_explained_and_a_newer_one_is_found(install, tmp_path):
    code, said, calls = install({"python3": "3.10"})
    assert (code, calls) == (1, []) and "python3 is 3.10" in said and "apt install" in said
    assert install({"python3.12": "3.12"})[0] == 0
    assert "3.12" in (tmp_path / ".venv/bin/python").read_text()


@pytest.mark.parametrize("stale", ["3.10", "3.11"])
def test_an_environment_of_another_python_is_replaced(install, tmp_path, stale):
    install({"python3": "3.11"})
    (tmp_path / ".venv/bin/python").write_text(PYTHON.format(version=stale))
    assert install({"mine": "3.13"}, PYTHON="mine")[0] == 0
    assert "3.13" in (tmp_path / ".venv/bin/python").read_text()


@pytest.mark.parametrize(
    ("machine", "tries_cpu", "announces"),
    [
        ({}, True, False),
        ({"OFFLINE": "1"}, True, True),
        ({"driver": True}, False, True),
        ({"TORCH": "cuda"}, False, True),
    ],
)
def test_cuda_comes_only_when_needed_and_never_unannounced(install, machine, tries_cpu, announces):
    code, said, calls = install({"python3": "3.11"}, **machine)
    assert (code, calls[-1]) == (0, "install -c constraints.txt .")
    assert ("whl/cpu" in calls[0], "3 GB" in said) == (tries_cpu, announces)
