"""Finds the folders that ship beside the code."""

from pathlib import Path
from typing import Literal


def asset_folder(name: Literal["templates", "static", "migrations"]) -> Path:
    """A wheel holds them inside the package; a checkout holds them at its root."""
    package = Path(__file__).parent
    return package / name if (package / name).is_dir() else package.parents[1] / name
