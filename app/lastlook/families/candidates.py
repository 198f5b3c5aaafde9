"""Runs to be, and those that the recommended search launches."""

import random
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from lastlook.families.family import Choices, Family, Shape
from lastlook.families.registry import trained_families
from lastlook.protocol.settings import Settings


@dataclass(frozen=True)
class Candidate:
    """A refit has `fixed_epochs`."""

    settings: Settings
    seeds: list[int]
    name: str | None = None
    fixed_epochs: int | None = None


def recommended_search(shape: Shape, round: int = 1) -> list[Candidate]:
    """A few runs that differ in kind, as a blend needs. Later rounds are seeded draws around them.

    The families take turns, so that each has a score early.
    """
    by_family = [
        [
            Candidate(family.resolve(given, shape), [0], f"{family.label}: {name}")
            for name, given in _choices(family, shape, round).items()
        ]
        for family in trained_families().values()
    ]
    return [candidate for turn in zip_longest(*by_family) for candidate in turn if candidate]


def _choices(family: Family[Any], shape: Shape, round: int) -> Choices:
    first, space = family.candidates(shape), family.space(shape)
    if round == 1:
        return first
    draw = random.Random(f"{family.name} {round}").choice
    return {
        f"{name}, variation {round - 1}": given | {setting: draw(values) for setting, values in space.items()}
        for name, given in first.items()
        if space
    }
