"""Datasets and samples."""

from typing import Annotated

from fastapi import APIRouter, Form, UploadFile

from lastlook.actions.data import datasets, deletion, experiments, reuse, samples
from lastlook.schemas.requests import AnswerRequest, Id
from lastlook.schemas.responses import DatasetSummary, DatasetView, DoubtView, EarlierUse, RunView, SampleView
from lastlook.tables.design.suggestions import Suggestions
from lastlook.tables.read.options import ReadOptions
from lastlook.web.dependencies import UPLOAD_BYTES, Options, Space

router = APIRouter(tags=["datasets"])


@router.post("/datasets", status_code=201, max_body_size=UPLOAD_BYTES)
def upload_dataset(
    workspace: Space,
    file: UploadFile,
    options: Options,
    name: Annotated[str, Form(description="In place of the file's. One that is taken gets a number.")] = "",
) -> DatasetView:
    """Upload a table."""
    return datasets.upload(workspace, file.file, name or file.filename or "", options, number_name=bool(name))


@router.get("/datasets")
def list_datasets(workspace: Space) -> list[DatasetSummary]:
    """All datasets, newest first."""
    return datasets.list_all(workspace)


@router.get("/datasets/{id}")
def get_dataset(workspace: Space, id: Id) -> DatasetView:
    """A dataset's columns, and how its file was read."""
    return datasets.get(workspace, id)


@router.post("/datasets/{id}/reread", status_code=201)
def reread_dataset(workspace: Space, id: Id, options: ReadOptions) -> DatasetView:
    """Read the same file with corrections, as a new dataset."""
    return datasets.reread(workspace, id, options)


@router.get("/datasets/{id}/suggestions")
def suggest_experiment(workspace: Space, id: Id, target: str | None = None) -> Suggestions:
    """A likely target, task and split, and the columns that are left out by default."""
    return experiments.suggestions(workspace, datasets.find(workspace, id), target)


@router.get("/datasets/{id}/earlier")
def earlier_use(workspace: Space, id: Id, target: str | None = None) -> EarlierUse | None:
    """What earlier experiments did with these rows, and the test rows that a new one would get, or null."""
    return reuse.earlier_use(workspace, reuse.history(workspace, id), target)


@router.get("/datasets/{id}/doubts")
def list_doubts(workspace: Space, id: Id) -> list[DoubtView]:
    """The questions of whether its rows are those of a used table that it resembles."""
    return reuse.doubts(workspace, id)


@router.post("/datasets/{id}/answer", status_code=204)
def answer_doubt(workspace: Space, id: Id, request: AnswerRequest) -> None:
    """Answer such a question, on the record."""
    reuse.answer(workspace, id, request)


@router.delete("/datasets/{id}", status_code=204)
def delete_dataset(workspace: Space, id: Id) -> None:
    """Delete a dataset that no experiment uses."""
    deletion.delete_dataset(workspace, id)


@router.get("/samples")
def list_samples() -> list[SampleView]:
    """The tables that come with Lastlook."""
    return samples.list_all()


@router.post("/samples/{key}", status_code=201)
def load_sample(workspace: Space, key: str) -> DatasetView:
    """A sample as a dataset."""
    return samples.load(workspace, key)


@router.post("/samples/{key}/start", status_code=201)
def start_sample(workspace: Space, key: str) -> RunView:
    """Create a sample's experiment and launch its first run."""
    return samples.start(workspace, key)
