"""What this machine, or the container on it, has to give, and which names are its own."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

import psutil

CGROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def cores() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    shares = [*_limits("", "cpu.max"), *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    allotted = _slurm("CPUS_PER_TASK") or _slurm("CPUS_ON_NODE") or usable
    return min(usable, allotted, *(math.ceil(quota / period) for quota, period in shares))


def memory() -> int:
    limits = [limit for (limit,) in (*_limits("", "memory.max"), *_limits("memory", "memory.limit_in_bytes"))]
    megabytes = _slurm("MEM_PER_NODE") or _slurm("MEM_PER_CPU") * (_slurm("CPUS_ON_NODE") or cores())
    return min([psutil.virtual_memory().total, *limits, *[megabytes * 2**20] * bool(megabytes)])


def _slurm(name: str) -> int:
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdecimal() else 0


def _limits(controller: str, *files: str) -> Iterator[list[int]]:
    """The numbers in these files, for our control group and each above it. Version 2 names no controller."""
    lines = MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else []
    for _, controllers, path in (line.split(":", 2) for line in lines):
        own = Path(path.lstrip("/"))
        for group in (own, *own.parents) if controller in controllers.split(",") else ():
            # A group without a limit lacks the file, or says "max" or -1.
            with suppress(OSError, ValueError):
                texts = ((CGROUPS / controller / group / name).read_text() for name in files)
                if min(numbers := [int(word) for text in texts for word in text.split()]) > 0:
                    yield numbers


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
