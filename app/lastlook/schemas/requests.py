"""What users send. Training settings and the experiment's own fields are declared in `protocol`."""

from functools import cache
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import AfterValidator, BaseModel, Field, StringConstraints, create_model

from lastlook.families.blend import MAX_MEMBERS
from lastlook.families.family import Family
from lastlook.families.registry import FamilyName, any_family, trained_families
from lastlook.protocol.experiment import ExperimentSpec
from lastlook.protocol.fields import Strict, setting
from lastlook.protocol.settings import MAX_EPOCHS, Settings
from lastlook.protocol.task import Status
from lastlook.schemas.search import SearchSpace

MAX_SEEDS = 100
MAX_COMPARED = 100
MAX_SUBGROUPS = 8
LARGEST_ID = 10**11


def _distinct(seeds: list[int]) -> list[int]:
    if len(set(seeds)) < len(seeds):
        raise ValueError("A seed is given twice")
    return seeds


Id: TypeAlias = Annotated[int, Field(ge=0, le=LARGEST_ID)]
Name: TypeAlias = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
Epoch: TypeAlias = Annotated[int, Field(ge=1, le=MAX_EPOCHS)]
Seed: TypeAlias = Annotated[int, Field(ge=0, le=2**32 - 1)]
SeedList: TypeAlias = Annotated[
    list[Seed], Field(min_length=1, max_length=MAX_SEEDS), AfterValidator(_distinct)
]
SeedCount: TypeAlias = Annotated[int, Field(ge=1, le=MAX_SEEDS)]
SeedChoice: TypeAlias = Literal["first", "all"]
Threshold: TypeAlias = Annotated[float, Field(gt=0, lt=1)]


class ExperimentRequest(ExperimentSpec):
    name: Name = setting(
        ..., "Name", "No other experiment may have it. You will type it to unlock the test set."
    )
    dataset_id: Id = setting(..., "Dataset", "The uploaded table.")
    test_dataset_id: Id | None = setting(
        None, "Test file", "A second table that is locked whole as the test set. Columns are matched by name."
    )
    accept_reuse: bool = setting(
        False,
        "Accept reuse",
        "Go on although its test rows were developed on, or another experiment's locked rows would be.",
        expert=True,
    )


class VariantRequest(Strict):
    exclude: list[str] = setting(
        ..., "Leave out", "Features that the new experiment does without.", min_length=1
    )


class AnswerRequest(Strict):
    same_rows: bool = setting(
        ..., "Same rows", "Whether the table holds any rows of the one that it resembles."
    )


class Launch(Strict):
    name: Name | None = setting(None, "Name", "Made up from the settings if left empty.", expert=True)
    seeds: SeedList | SeedCount | None = setting(
        None, "Seeds", "How many seeds, or a list of them. The score is their mean."
    )


@cache
def _run_request(family: Family[Any]) -> type[BaseModel]:
    return create_model(f"{family.label}Run", __base__=(family.settings, Launch))


class _RunRequest(Settings, Launch):
    """What the requests of all families have."""


RunRequest: TypeAlias = Annotated[_RunRequest, any_family(_run_request, trained_families)]


def given_settings(request: RunRequest) -> dict[str, Any]:
    return request.model_dump(exclude_unset=True, exclude=set(Launch.model_fields))


class SearchRequest(SearchSpace, Launch):
    pass


class BlendRequest(Strict):
    run_ids: list[Id] = setting(
        ..., "Runs", "Two or more, finished or not. A blend stands for its members.", max_length=MAX_MEMBERS
    )
    name: Name | None = setting(None, "Name", "Made up if left empty.")


class NestedRequest(Strict):
    outer_folds: int = setting(
        5, "Outer folds", "The whole search is repeated without each of these folds.", ge=2, le=10
    )


class RunChange(Strict):
    name: Name | None = None
    note: Annotated[str, Field(max_length=10_000)] | None = None
    archived: bool | None = None
    threshold: Threshold | None = None


class RunQuery(Strict):
    sort: Literal["score", "name", "model", "status", "seconds", "created"] = Field(
        "score", description="By score, the best comes first and unranked runs last."
    )
    reverse: bool = False
    model: FamilyName | None = None
    status: Status | None = None
    search_id: Id | None = None
    text: str = Field("", max_length=200, description="Part of a name or note.")
    archived: bool = Field(False, description="Include archived runs.")
    offset: Id = 0
    limit: int = Field(50, ge=1, le=1000)


class BudgetRaise(Strict):
    model: FamilyName = setting(..., "Family", "Each family has a budget of its own.")
    fits: int = setting(
        ..., "New budget", "The most fits that this family may use in all.", ge=1, le=1_000_000
    )
    reason: Name = setting(..., "Reason", "Kept in the history and shown in the report.")


class PlanRequest(Strict):
    run_id: Id = setting(..., "Run", "The run to be scored on the test rows.")
    baseline_id: Id | None = setting(
        None, "Baseline", "The run to compare with. By default, the automatic baseline."
    )
    refit: bool | None = setting(
        None,
        "Refit",
        "Train again on training and validation rows together. The default only where the rows are in order.",
    )
    epochs: int | None = setting(
        None, "Refit epochs", "By default, the run's median kept epoch.", ge=1, le=MAX_EPOCHS
    )
    seeds: SeedChoice = setting(
        "all", "Seeds", "Score the average prediction of all seeds, or the first declared seed."
    )
    threshold: Threshold | None = setting(
        None, "Decision threshold", "With two classes, for both models. By default, the run's own."
    )
    subgroups: list[str] = setting(
        [],
        "Subgroups",
        "Columns by whose levels or quartiles the test rows are also scored.",
        max_length=MAX_SUBGROUPS,
    )


class UnlockRequest(PlanRequest):
    confirm: str = setting(..., "Confirmation", "The experiment's name.")
    digest: str | None = setting(
        None, "Plan digest", "From the plan's preview. The unlock is refused if the plan has changed since."
    )


class CohortRequest(Strict):
    dataset_id: Id = setting(..., "Labelled table", "With the model's columns and the target.")
    accept_reuse: bool = setting(
        False,
        "Accept reuse",
        "Go on although its rows were used before, or are locked in another experiment.",
    )
