"""Trying Lastlook on a table that comes with it."""

from io import BytesIO

from pydantic import TypeAdapter
from sqlalchemy import select

from lastlook.actions.data import datasets, experiments
from lastlook.actions.training import runs
from lastlook.errors import NotFoundError
from lastlook.families.registry import DEFAULT_FAMILY
from lastlook.schemas.requests import ExperimentRequest, RunRequest
from lastlook.schemas.responses import DatasetView, RunView, SampleView
from lastlook.store.models import Dataset
from lastlook.store.workspace import Workspace
from lastlook.tables.read.options import ReadOptions
from lastlook.tables.samples import SAMPLES


def list_all() -> list[SampleView]:
    return [SampleView.model_validate(vars(sample) | {"key": key}) for key, sample in SAMPLES.items()]


def load(workspace: Workspace, key: str) -> DatasetView:
    if key not in SAMPLES:
        raise NotFoundError(f"There is no such sample. Choose one of {', '.join(SAMPLES)}.")
    with workspace.read() as session:
        loaded = session.scalar(select(Dataset.id).filter_by(sample=key, deleted_at=None))
    if loaded:
        return datasets.get(workspace, loaded)
    content = BytesIO(SAMPLES[key].table().write_csv().encode())
    return datasets.upload(workspace, content, f"{key}.csv", ReadOptions(), sample=key)


def start(workspace: Workspace, key: str) -> RunView:
    """The sample's own experiment, with its first run launched."""
    dataset, sample = load(workspace, key), SAMPLES[key]
    request = ExperimentRequest(name=sample.title, dataset_id=dataset.id, **sample.experiment)
    first_run = TypeAdapter[RunRequest](RunRequest).validate_python(
        {"model": DEFAULT_FAMILY.name} | sample.run
    )
    return runs.launch(workspace, experiments.create(workspace, request, number_name=True).id, first_run)
