"""Lastlook: launch and watch training runs on tables, and open the test set once."""

from os import PathLike
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lastlook.export.loaded import LoadedModel


def load(bundle: str | PathLike[str]) -> "LoadedModel":
    """A downloaded model, whose `predict` takes a file's path or a data frame."""
    from pathlib import Path

    from lastlook.export.loaded import LoadedModel

    return LoadedModel(Path(bundle).expanduser())
