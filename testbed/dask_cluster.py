"""A real Dask cluster, all on loopback. Left alone, its parts would listen on every interface."""

import json
import os
import subprocess
import sys
from pathlib import Path

from testbed.server import wait_for

ON_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class DaskCluster:
    """A scheduler without workers. `options` go to every part. Use it as a context manager."""

    def __init__(self, folder, options=()):
        self.folder, self.options, self.processes = Path(folder), [*map(str, options)], []
        described = self.folder / "scheduler.json"
        self._start("scheduler", "--port", "0", "--scheduler-file", described)
        wait_for(lambda: described.exists() and described.read_text().endswith("}"))
        self.address = json.loads(described.read_text())["address"]

    def add_worker(self, **env):
        return self._start("worker", self.address, "--nthreads", "1", "--no-nanny", **env)

    def _start(self, part, *arguments, **env):
        command = [
            sys.executable,
            "-m",
            f"distributed.cli.dask_{part}",
            *arguments,
            *ON_LOOPBACK,
            *self.options,
        ]
        quiet = {"DASK_LOGGING__DISTRIBUTED": "warning", "DASK_TEMPORARY_DIRECTORY": str(self.folder)}
        self.processes.append(subprocess.Popen(command, env=os.environ | quiet | env, cwd=self.folder))
        return self.processes[-1]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()
            process.wait()
