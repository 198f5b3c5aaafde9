"""Every format but text is opened in a process of its own.

A few kilobytes can unpack to gigabytes, and the readers abort when memory runs out. Run as a module, this
file is that process: it writes plain files into a folder, and reports as JSON.
"""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from lastlook.errors import AmbiguousError, LastlookError, TooLargeError
from lastlook.tables import limits

_SEND_CSV = "Save the table as CSV and upload that."


def unpack(module: str, format: str, source: Path, folder: Path, **wishes: Any) -> dict[str, Any]:
    """What `write` in that module of `packed` returns."""
    request = json.dumps([module, format, str(source), str(folder), wishes])
    # Polars knows no zone such as +05:30, and needs none, since times are stored in UTC.
    environment = os.environ | {"POLARS_IGNORE_TIMEZONE_PARSE_ERROR": "1"}
    command, quiet = [sys.executable, "-P", "-m", __name__, request], subprocess.DEVNULL
    with subprocess.Popen(command, stdout=quiet, stderr=quiet, env=environment) as process:
        try:
            _watch(process)
        finally:
            process.kill()
    if process.returncode:
        raise LastlookError(
            f"The file starts like {format}, but is damaged, is something else, or spans too many cells "
            f"to fit in memory. {_SEND_CSV}"
        )
    answer = json.loads((folder / "answer.json").read_bytes())
    if "choices" in answer:
        raise AmbiguousError(answer["error"], answer["field"], [*map(tuple, answer["choices"])])
    if "error" in answer:
        raise (TooLargeError if answer["too_large"] else LastlookError)(answer["error"], answer["field"])
    return answer


def _watch(process: subprocess.Popen[bytes]) -> None:
    import psutil

    deadline = time.monotonic() + limits.MAX_UNPACK_SECONDS
    with suppress(psutil.NoSuchProcess):
        watched = psutil.Process(process.pid)
        while process.poll() is None:
            if watched.memory_info().rss > limits.MAX_UNPACK_MEMORY or time.monotonic() > deadline:
                raise TooLargeError(
                    f"Unpacking the file takes more than {limits.MAX_UNPACK_MEMORY / 1024**3:g} GB of memory "
                    f"or {limits.MAX_UNPACK_SECONDS} s, which are the limits. {_SEND_CSV}"
                )
            time.sleep(0.005)
    process.wait()


def _main() -> None:
    module, format, source, folder, wishes = json.loads(sys.argv[1])
    try:
        write = import_module(f"lastlook.tables.read.packed.{module}").write
        answer = write(format, Path(source), Path(folder), **wishes)
    except LastlookError as error:
        answer = {"error": str(error), "too_large": isinstance(error, TooLargeError), **vars(error)}
    Path(folder, "answer.json").write_text(json.dumps(answer))


if __name__ == "__main__":
    _main()
