"""Experiments as files for `lastlook run`."""

from fastapi import APIRouter

from lastlook.actions.data import experiment_files
from lastlook.schemas.requests import Id
from lastlook.web.dependencies import Download, Space

router = APIRouter(tags=["experiments"])


class Toml(Download):
    media_type = "application/toml"


@router.get("/experiments/{id}/experiment.toml", response_class=Toml)
def download_experiment_file(workspace: Space, id: Id) -> Toml:
    """The experiment and its runs, as a file for `lastlook run`."""
    return Toml(experiment_files.as_toml(workspace, id).encode(), "experiment.toml")
