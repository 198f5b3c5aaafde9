"""Carries out an experiment file through the client."""

from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from lastlook.client import Client, Dataset, Experiment
from lastlook.errors import ConflictError
from lastlook.protocol.formatting import numbered
from lastlook.schemas.experiment_file import DataSection, ExperimentFile
from lastlook.schemas.requests import Launch, RunRequest, given_settings


def start(client: Client, recipe: ExperimentFile, folder: Path) -> Experiment:
    """All or nothing: if the table rules out any part of the file, what was created is deleted again."""
    searches = [search.model_dump(exclude_unset=True) | {"model": search.model} for search in recipe.searches]
    searches += [{}] if recipe.recommended_search else []
    with ExitStack() as undo:
        dataset = _load(client, recipe.data, folder, undo)
        test_id = _load(client, recipe.test_data, folder, undo).id if recipe.test_data else None
        # A file is meant to be run more than once.
        name = numbered(recipe.experiment.name, {each.name for each in client.experiments()})
        fields = recipe.experiment.model_dump(exclude_unset=True, exclude={"name"})
        experiment = dataset.create_experiment(name, **fields, test_dataset_id=test_id)
        undo.callback(experiment.delete)
        for budget in recipe.budgets:
            experiment.raise_budget(budget.model, budget.fits, budget.reason)
        _rehearse(experiment, [*map(_as_search, recipe.runs), *searches])
        undo.pop_all()
    ids = [experiment.baseline_id]
    ids += [experiment.train(**run.model_dump(exclude_unset=True)).id for run in recipe.runs]
    for blend in recipe.blends:
        experiment.blend(*(ids[place] for place in blend.runs), name=blend.name)
    for search in searches:
        experiment.search(**search)
    return experiment


def _load(client: Client, source: DataSection, folder: Path, undo: ExitStack) -> Dataset:
    options = source.options.model_dump(exclude_none=True)
    if source.sample is None:
        dataset = client.upload(folder / Path(str(source.file)).expanduser(), **options)
        undo.callback(dataset.delete)
        return dataset
    sample = client.load_sample(source.sample)
    return sample.reread(**options) if options and source.options != sample.reading.options else sample


def _as_search(run: RunRequest) -> dict[str, Any]:
    """A search of one point, since only searches have a preview."""
    settings = given_settings(run)
    return run.model_dump(include=set(Launch.model_fields)) | {
        "model": settings.pop("model"),
        "settings": settings,
    }


def _rehearse(experiment: Experiment, searches: list[dict[str, Any]]) -> None:
    wanted = sum((Counter(experiment.preview_search(**each).fits_by_model) for each in searches), Counter())
    for budget in experiment.budgets():
        if (needed := budget.spent + wanted[budget.model]) > budget.fits:
            raise ConflictError(
                f"The file needs {needed:,} {budget.model} fits, and the budget is {budget.fits:,}. "
                "Launch fewer, or raise it with a [[budgets]] table; the raise is recorded."
            )
