"""A column of text as numbers or dates, in each way that it can be read."""

from dataclasses import dataclass
from typing import Any, Literal

import polars as pl

from lastlook.tables.read.cell_patterns import is_missing


@dataclass
class Parsed:
    """`readings` holds the values under each decimal mark or day order that explains the most cells.

    `is_doubtful` says that few such values are more likely labels, as 36 months and 60 months are.
    """

    kind: Literal["number", "date"]
    text: pl.Series
    readings: dict[Any, pl.Series]
    remark: str | None = None
    unit: str | None = None
    is_doubtful: bool = False

    def __post_init__(self) -> None:
        fewest = min(values.null_count() for values in self.readings.values())
        self.readings = {way: each for way, each in self.readings.items() if each.null_count() == fewest}

    @property
    def values(self) -> pl.Series:
        return next(iter(self.readings.values()))

    @property
    def proves(self) -> Any:
        """The only mark or order that fits, if just one does."""
        return next(iter(self.readings)) if len(self.readings) == 1 else None

    def first_doubt(self) -> int | None:
        """The first row on which the readings disagree."""
        *_, other = self.readings.values()
        return None if other is self.values else next(iter(self.values.ne_missing(other).arg_true()), None)

    def strays(self) -> pl.Series:
        """The rows whose cell is neither a value nor missing."""
        if self.values.null_count() == self.text.null_count():
            return pl.Series(dtype=pl.UInt32)
        unread = self.values.is_null().arg_true()
        return unread.filter(~is_missing(self.text.gather(unread)))
