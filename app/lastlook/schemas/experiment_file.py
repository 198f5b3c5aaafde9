"""The experiment file: the API's own requests, written as TOML."""

import hashlib
import tomllib
from typing import Annotated, Any, Self

import tomli_w
from pydantic import Field, ValidationError, model_validator

from lastlook.errors import LastlookError
from lastlook.families.blend import MAX_MEMBERS
from lastlook.families.registry import FAMILIES
from lastlook.protocol.experiment import ExperimentSpec
from lastlook.protocol.fields import Strict
from lastlook.schemas.problems import explain
from lastlook.schemas.requests import BudgetRaise, Name, RunRequest, SearchRequest
from lastlook.schemas.responses import SplitView
from lastlook.tables.read.options import ReadOptions

# TOML has no null, and patience is the one setting for which null differs from saying nothing.
OFF = "off"


class DataSection(Strict):
    file: str | None = None
    sample: str | None = None
    options: ReadOptions = ReadOptions()

    @model_validator(mode="after")
    def _is_one_table(self) -> Self:
        if (self.file is None) == (self.sample is None):
            raise ValueError("Give either a file or a sample")
        return self


class NamedSpec(ExperimentSpec):
    name: Name
    accept_reuse: bool = False


class BlendSection(Strict):
    """`runs` are places among the file's `runs`, counted from 1. The baseline is 0."""

    runs: list[Annotated[int, Field(ge=0)]] = Field(min_length=2, max_length=MAX_MEMBERS)
    name: Name | None = None


class ExperimentFile(Strict):
    split_digest: str | None = None
    recommended_search: bool = False
    data: DataSection
    test_data: DataSection | None = None
    experiment: NamedSpec
    budgets: list[BudgetRaise] = Field([])
    runs: list[RunRequest] = Field([])
    searches: list[SearchRequest] = Field([])
    blends: list[BlendSection] = Field([])

    @model_validator(mode="after")
    def _blends_its_own_runs(self) -> Self:
        for blend in self.blends:
            if max(blend.runs) > len(self.runs) or len(set(blend.runs)) < len(blend.runs):
                raise ValueError(f"A blend takes different runs from 0, the baseline, to {len(self.runs)}")
        return self


def digest_of(split: SplitView) -> str:
    """Of row numbers alone."""
    return hashlib.sha256(split.model_dump_json().encode()).hexdigest()[:16]


def parse(content: bytes) -> ExperimentFile:
    """Refuses all that can be refused without the table, every point of every search included."""
    place = ""
    try:
        recipe = ExperimentFile.model_validate(
            _swap_patience(tomllib.loads(content.decode("utf-8-sig")), OFF, None)
        )
        for number, search in enumerate(recipe.searches, 1):
            place = f"searches {number}, "
            for point in search.points():
                FAMILIES[search.model].settings(**point)
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise LastlookError(f"The experiment file is not TOML in UTF-8: {error}.") from None
    except ValidationError as error:
        raise LastlookError(place + explain(error.errors()).detail) from None
    return recipe


def dump(recipe: ExperimentFile) -> str:
    return tomli_w.dumps(_without_nulls(_swap_patience(recipe.model_dump(exclude_unset=True), None, OFF)))


def _swap_patience(value: Any, old: str | None, new: str | None, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _swap_patience(each, old, new, name) for name, each in value.items()}
    if isinstance(value, list):
        return [_swap_patience(each, old, new, key) for each in value]
    return new if key == "patience" and value == old else value


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _without_nulls(each) for name, each in value.items() if each is not None}
    return [_without_nulls(each) for each in value] if isinstance(value, list) else value
