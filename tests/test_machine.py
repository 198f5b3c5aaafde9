"""Limits of containers and batch systems, GPUs that do not work, and work that would not fit."""

import io

import pytest
import torch

from lastlook import machine, meter
from lastlook.actions.data import datasets, experiments
from lastlook.errors import LastlookError
from lastlook.schemas.requests import ExperimentRequest
from lastlook.store.upgrade import upgrade
from lastlook.store.workspace import Workspace
from lastlook.tables.read.options import ReadOptions
from lastlook_worker.engine.network import devices
from testbed.server import as_file, make_table

GB = 2**30


@pytest.mark.parametrize(
    ("membership", "files", "slurm"),
    [
        (
            "0::/job/step",
            {"job/memory.max": GB, "job/step/memory.max": "max", "job/cpu.max": "250000 100000"},
            {},
        ),
        (
            "4:memory:/docker/hidden\n3:cpu,cpuacct:/",
            {"memory/memory.limit_in_bytes": GB, "cpu/cpu.cfs_quota_us": 300, "cpu/cpu.cfs_period_us": 100},
            {},
        ),
        ("0::/", {"cpu.max": "max 100000"}, {"CPUS_PER_TASK": "3", "MEM_PER_NODE": "1024"}),
    ],
    ids=["cgroup v2", "cgroup v1", "SLURM"],
)
def test_limits_on_cores_and_memory_are_heeded(tmp_path, monkeypatch, membership, files, slurm):
    for name, content in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(machine.os, "sched_getaffinity", lambda _: range(64), raising=False)
    for name, value in slurm.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert (machine.cores(), machine.memory()) == (3, GB)


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine's GPU works")
def test_a_gpu_that_is_counted_but_cannot_work_is_passed_over(monkeypatch):
    assert devices._some_steps("cpu").isfinite().all()
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(devices, "gpu_fault", devices.gpu_fault.__wrapped__)
    assert devices.choose_device("auto", devices.GPU_WORK) == "cpu"
    with pytest.raises(LastlookError, match="the GPU cannot be used"):
        devices.choose_device("cuda", 1)


def test_running_out_of_memory_is_explained():
    with pytest.raises(LastlookError, match="GPU ran out of memory"), devices.plain_memory_errors():
        raise torch.OutOfMemoryError
    with pytest.raises(MemoryError), devices.plain_memory_errors():
        torch.empty(2**60, dtype=torch.uint8)


@pytest.fixture
def uploaded(tmp_path):
    upgrade(workspace := Workspace(tmp_path))
    shares = []
    with meter.watched_by(shares.append):
        dataset = datasets.upload(workspace, io.BytesIO(as_file(make_table())[1]), "t.csv", ReadOptions())
    yield workspace, dataset, shares
    workspace.close()


def test_a_baseline_that_would_not_fit_is_refused_and_leaves_nothing(uploaded, monkeypatch):
    workspace, dataset, _ = uploaded
    before = set(workspace.files.folder.iterdir())
    monkeypatch.setattr(machine, "memory", lambda: 10_000)
    with pytest.raises(LastlookError, match="even the baseline would need"):
        experiments.create(workspace, ExperimentRequest(name="Wide", dataset_id=dataset.id, target="y"))
    assert set(workspace.files.folder.iterdir()) == before


def test_an_upload_reports_a_rising_share(uploaded):
    *_, shares = uploaded
    assert shares == sorted(shares) and len(set(shares)) > 4 and 0.8 < shares[-1] <= 1
