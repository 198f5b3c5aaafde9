"""What a result was computed with."""

import platform
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version


@cache
def package_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in ("lastlook", "torch", "scikit-learn", "numpy", "polars", "rdkit"):
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    return versions
