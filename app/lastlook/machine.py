"""What this machine, or the container on it, has to give, and which names are its own."""

import os
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

import psutil

CONTAINER_MEMORY = Path("/sys/fs/cgroup/memory.max")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def memory() -> int:
    total = psutil.virtual_memory().total
    # The file is absent outside a container, and says "max" in one that has no limit.
    with suppress(OSError, ValueError):
        return min(total, int(CONTAINER_MEMORY.read_text()))
    return total


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
