"""Category levels that each format spells its own way: True, TRUE and true, or 2 and 2.0."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal

_TRUTHS = {"false": Decimal(0), "true": Decimal(1)}
# A comma before three digits may mark thousands.
_NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]*|,[0-9]{1,2})?")


def respellings(labels: Iterable[str], levels: list[str], apart: Sequence[str] = ()) -> dict[str, str]:
    """The level that each of the other labels stands for, where just one level has its value."""
    values = {level: value for level in levels if (value := _value(level)) is not None}
    counts = Counter(values.values())
    by_value = {value: level for level, value in values.items() if counts[value] == 1}
    if not by_value:
        return {}
    others = set(labels) - {*levels, *apart}
    return {label: by_value[found] for label in others if (found := _value(label)) in by_value}


def _value(label: str) -> Decimal | None:
    """A decimal, since floats would make long codes equal."""
    return Decimal(label.replace(",", ".")) if _NUMBER.fullmatch(label) else _TRUTHS.get(label.lower())
