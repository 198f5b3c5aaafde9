"""A search's declaration, and the settings that it stands for."""

import math
import random
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from lastlook.errors import LastlookError
from lastlook.families.registry import DEFAULT_FAMILY, FAMILIES, TrainedName
from lastlook.protocol.fields import Strict, setting
from lastlook.protocol.formatting import show_value
from lastlook.protocol.settings import Settings

MAX_SEARCH_RUNS = 1_000


class Range(Strict):
    low: float = Field(ge=-1e12, le=1e12)
    high: float = Field(ge=-1e12, le=1e12)
    log: bool = Field(False, description="Sample evenly among orders of magnitude.")

    @model_validator(mode="after")
    def _is_a_range(self) -> Self:
        if self.low >= self.high:
            raise ValueError("The low end of a range must lie below its high end")
        if self.log and self.low <= 0:
            raise ValueError("A logarithmic range must lie above 0")
        return self

    def draw(self, generator: random.Random, whole: bool) -> float:
        if self.log:
            value = math.exp(generator.uniform(math.log(self.low), math.log(self.high)))
        else:
            value = generator.uniform(self.low, self.high)
        return round(value) if whole else min(max(float(f"{value:.3g}"), self.low), self.high)


class SearchSpace(Strict):
    """Every combination of `grid`, each with `samples` draws from `ranges`."""

    model: TrainedName = DEFAULT_FAMILY.name
    settings: dict[str, Any] = setting({}, "Fixed settings", "Settings that all runs share.")
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = setting(
        {}, "Values", "Several values for a setting. Every combination is tried."
    )
    ranges: dict[str, Range] = setting({}, "Ranges", "A range to sample a setting from.")
    samples: int = setting(10, "Samples", "How many draws to take from the ranges.", ge=1, le=MAX_SEARCH_RUNS)
    sample_seed: int = setting(0, "Sampling seed", "Another seed draws other values.", expert=True, ge=0)

    def points(self) -> Iterator[dict[str, Any]]:
        self._check()
        generator = random.Random(self.sample_seed)
        fields = FAMILIES[self.model].settings.model_fields
        for values in product(*self.grid.values()):
            for _ in range(self.samples if self.ranges else 1):
                drawn = {
                    name: span.draw(generator, whole=fields[name].annotation in (int, int | None))
                    for name, span in self.ranges.items()
                }
                yield self.settings | dict(zip(self.grid, values, strict=True)) | drawn

    def _check(self) -> None:
        names = [*self.settings, *self.grid, *self.ranges]
        known = [name for name in FAMILIES[self.model].settings.model_fields if name != "model"]
        for name in names:
            if name not in known:
                raise LastlookError(f"{self.model} has no setting '{name}'. It has {', '.join(known)}.", name)
            if names.count(name) > 1:
                raise LastlookError(f"Give '{name}' one value, a list or a range, not more than one.", name)
        runs = math.prod(map(len, self.grid.values())) * (self.samples if self.ranges else 1)
        if runs > MAX_SEARCH_RUNS:
            raise LastlookError(
                f"This search has {runs:,} runs, and the limit is {MAX_SEARCH_RUNS:,}. "
                "Give fewer values, or sample ranges."
            )


def differing(settings: Sequence[Settings]) -> list[str]:
    """The settings on which runs of one family differ."""
    names: dict[str, None] = {}
    for family in FAMILIES.values():
        members = [each for each in settings if each.model == family.name]
        for name in family.settings.model_fields:
            if any(getattr(each, name) != getattr(members[0], name) for each in members):
                names[name] = None
    return list(names)


def describe(settings: Settings, names: Sequence[str]) -> str:
    """Such as "learning rate 0.01, dropout 0.2"."""
    values: Mapping[str, Any] = settings.model_dump()
    return ", ".join(
        f"{name.replace('_', ' ')} {show_value(values[name])}" for name in names if name in values
    )
