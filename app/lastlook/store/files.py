"""Stored files. Each is written once, named after its hash, and checked before it is used."""

import hashlib
import os
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import safetensors.numpy

from lastlook.errors import DamagedError
from lastlook.protocol.task import Array


def pack(arrays: Mapping[str, Array]) -> bytes:
    return safetensors.numpy.save({name: np.asarray(array, order="C") for name, array in arrays.items()})


def unpack(content: bytes) -> dict[str, Array]:
    return safetensors.numpy.load(content)


def sha256_of(name: str) -> str:
    return name.partition("-")[0]


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@lru_cache(maxsize=65_536)
def _hash(path: Path, changed_at: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_hash(path: Path) -> str:
    return _hash(path, path.stat().st_ctime_ns)


class Files:
    def __init__(self, home: Path) -> None:
        self.folder = home / "files"
        self.scratch_folder = home / "scratch"

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A folder on the workspace's own disk, where workers see it and a rename is atomic."""
        with TemporaryDirectory(dir=self.scratch_folder, ignore_cleanup_errors=True) as folder:
            yield Path(folder)

    def secure(self, path: Path) -> None:
        """The slow part of `adopt`, which can be done while the file is being read."""
        file_hash(path)
        sync(path)

    def adopt(self, path: Path) -> str:
        """Move a scratch file into the store. Commit the row that names it afterwards."""
        # The suffix gives each row a file of its own, so deleting one never takes another's.
        name = f"{file_hash(path)}-{secrets.token_hex(4)}"
        path.chmod(0o600)
        sync(path)
        path.rename(self.folder / name)
        sync(self.folder)
        return name

    def put(self, write: Callable[[Path], object]) -> str:
        with self.scratch() as folder:
            write(folder / "new")
            return self.adopt(folder / "new")

    def put_arrays(self, arrays: Mapping[str, Array]) -> str:
        return self.put(lambda path: path.write_bytes(pack(arrays)))

    def path(self, name: str) -> Path:
        if not self.is_sound(name):
            raise DamagedError(
                f"The stored file files/{name} is missing or damaged. "
                "Copy it back from a backup; `lastlook check` lists every such file."
            )
        return self.folder / name

    def is_sound(self, name: str) -> bool:
        try:
            return file_hash(self.folder / name) == sha256_of(name)
        except (FileNotFoundError, IsADirectoryError):
            return False

    def arrays(
        self, name: str, only: Iterable[str] | None = None, *, checked: bool = True
    ) -> dict[str, Array]:
        with safetensors.safe_open(self.path(name) if checked else self.folder / name, "numpy") as file:
            return {key: file.get_tensor(key) for key in only or file.keys()}

    def remove(self, name: str) -> None:
        (self.folder / name).unlink(missing_ok=True)
