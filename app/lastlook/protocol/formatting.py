"""Numbers and names in sentences."""

import math
from collections.abc import Container, Iterable
from itertools import chain, count
from typing import Any

from lastlook.protocol.intervals import Estimate


def counted(count: int, noun: str = "row") -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Iterable[str], most: int = 8) -> str:
    """Such as 'a', 'b' and 'c'."""
    shown = [f"'{name[:80]}'" for name in names]
    if len(shown) > most:
        shown[most:] = [f"{len(shown) - most:,} more"]
    return joined(shown) if shown else ""


def show_number(value: float, digits: int = 3) -> str:
    """Significant digits, without an exponent at everyday sizes."""
    if value == 0 or not 1e-6 <= abs(value) < 1e12:
        return f"{value:.{digits}g}".replace("-", "−")
    decimals = max(0, digits - 1 - math.floor(math.log10(abs(value))))
    return f"{value:,.{decimals}f}".replace("-", "−")


def show_interval(estimate: Estimate) -> str:
    if estimate.low is None:
        return (
            "these rows allow no interval"
            if estimate.high is None
            else f"at most {show_number(estimate.high)}, with no lower end"
        )
    low = show_number(estimate.low)
    return (
        f"at least {low}, with no upper end"
        if estimate.high is None
        else f"{low} to {show_number(estimate.high)}"
    )


def show_estimate(estimate: Estimate) -> str:
    has_ends = estimate.low is not None or estimate.high is not None
    return f"{show_number(estimate.value)} ({'95% interval ' * has_ends}{show_interval(estimate)})"


def show_value(value: Any) -> str:
    if isinstance(value, list):
        return " × ".join(map(str, value)) or "none"
    return "off" if value is None else f"{value:g}" if isinstance(value, float) else str(value)


def numbered(name: str, taken: Container[str]) -> str:
    """The name itself if it is free, or else such as "Trial 2"."""
    candidates = chain([name], (f"{name[:190]} {number}" for number in count(2)))
    return next(each for each in candidates if each not in taken)


def joined(parts: Iterable[object]) -> str:
    *first, last = map(str, parts)
    return f"{', '.join(first)} and {last}" if first else last
