"""Text as numbers or dates, in each way that it can be read."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

import polars as pl

from lastlook.tables.read.cell_patterns import DATE_PATTERNS, UNIT, is_missing, without

EXACT_INTEGERS = 2**53
DATE = pl.Datetime("us")

ONE_GROUP = "^[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}$"  # The only form that both decimal marks can read.

_ODD_SIGNS = {"−": "-", "’": "'"} | {chr(ord(sign) + 0xFEE0): sign for sign in "0123456789.,-"}
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_DATE_PARTS = ["year", "month", "day", "first", "then"]
_TIME_PARTS = ["hour", "minute", "second", "half", "zone_hours", "zone_minutes"]


@dataclass
class Parsed:
    """`readings` holds the values under each decimal mark or day order that explains the most cells."""

    kind: Literal["number", "date"]
    text: pl.Series
    readings: dict[Any, pl.Series]
    remark: str | None = None

    def __post_init__(self) -> None:
        fewest = min(values.null_count() for values in self.readings.values())
        self.readings = {
            way: values for way, values in self.readings.items() if values.null_count() == fewest
        }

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
        return None if other is self.values else _first(self.values.ne_missing(other))

    def strays(self) -> pl.Series:
        """The rows whose cell is neither a value nor missing."""
        if self.values.null_count() == self.text.null_count():
            return pl.Series(dtype=pl.UInt32)
        unread = self.values.is_null().arg_true()
        return unread.filter(~is_missing(self.text.gather(unread)))

    def holds_codes(self) -> bool:
        """Whether whole numbers would lose something as floats: leading zeros, or digits."""
        if self.kind != "number" or self.proves:
            return False
        too_long = self.text.filter(self.values.abs() >= EXACT_INTEGERS).str.contains("^[-+]?[0-9]+$")
        return bool(too_long.any() or self.text.str.contains("^0[0-9]+$").any())


def parse_numbers(text: pl.Series) -> Parsed:
    plain = text.cast(pl.Float64, strict=False)
    if plain.null_count() == text.null_count() or is_missing(text.filter(plain.is_null())).all():
        plain = plain.fill_nan(None)
        with_point = text.filter(plain.is_not_null() & text.str.contains(".", literal=True))
        if with_point.is_empty():
            return Parsed("number", text, {".": plain, ",": plain})
        if not with_point.str.contains(ONE_GROUP).all():
            return Parsed("number", text, {".": plain})

    bare, remark = text.str.replace_many(_ODD_SIGNS), None
    if bare.str.contains(f"{UNIT}|^\\(|[0-9]-$").any():
        # Accountants' negatives: (1.50) and 1.50-. Without a mark or unit they are more likely labels.
        bare = bare.str.replace(r"^\((.*[.,$€£].*)\)$|^(.*[.,].*)-$", "-$1$2")
        units = bare.str.extract(f"({UNIT})").drop_nulls().unique()
        if len(units) == 1:  # Dollars and euros in one column are not one quantity.
            bare = bare.str.replace(f"^([-+]?){UNIT} ?| ?{UNIT}$", "$1")
            remark = f"The sign {units[0]} was left off the numbers"
    return Parsed("number", text, {".": _numbers(bare, ".", ","), ",": _numbers(bare, ",", ".")}, remark)


def _numbers(text: pl.Series, decimal: str, thousands: str) -> pl.Series:
    gap = f"[{thousands}' ]"
    grouped = f"[1-9][0-9]{{0,2}}({gap}[0-9]{{3}})+|[1-9][0-9]?(,[0-9]{{2}})+,[0-9]{{3}}"  # Also 12,34,567.
    pattern = f"^[-+]?(({grouped}|[0-9]*)([{decimal}][0-9]*)?([eE][-+]?[0-9]+)?|(?i:inf|infinity))$"
    valid = without(text, ~text.str.contains(pattern))
    return valid.str.replace_many({thousands: "", "'": "", " ": "", decimal: "."}).cast(
        pl.Float64, strict=False
    )


def parse_dates(text: pl.Series, *, from_numbers: bool = False) -> Parsed:
    """Keyed by whether the day is first. `from_numbers` also takes 20240131 and Excel's day numbers."""
    iso = _iso_dates(text)
    if iso is not None:
        return Parsed("date", text, {True: iso, False: iso})

    spellings = text.drop_nulls().unique()
    lower = spellings.str.to_lowercase()
    if from_numbers:
        lower = lower.str.replace("^([0-9]{4})([0-9]{2})([0-9]{2})$", "$1-$2-$3")
    parts = _parts(lower)
    readings = {}
    for day_first in (True, False):
        moments = parts.select(_day(day_first) + _time_in_utc()).to_series()
        if from_numbers:
            moments = moments.fill_null(_from_day_numbers(lower))
        readings[day_first] = text.replace_strict(
            spellings, _in_range(moments), default=None, return_dtype=DATE
        )
    zoned = parts["zone_hours"].is_not_null().any()
    return Parsed("date", text, readings, "Times with a zone were converted to UTC" if zoned else None)


def _iso_dates(text: pl.Series) -> pl.Series | None:
    """The commonest spelling, read many times faster than by pattern."""
    if not text.str.contains(r"^[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?$").all():
        return None
    spaced = text.str.replace("T", " ", literal=True)
    return _in_range(spaced.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False))


def _parts(lower: pl.Series) -> pl.DataFrame:
    """Each cell's year, month and so on, by the first pattern that it fits."""
    found = [pl.DataFrame(schema=dict.fromkeys(_DATE_PARTS + _TIME_PARTS, pl.String) | {"row": pl.UInt32})]
    left = lower.to_frame("text").with_row_index("row")
    rows = left.select("row")
    for pattern in DATE_PATTERNS:
        fits = left["text"].str.contains(pattern)
        if fits.any():
            found.append(
                left.filter(fits).select("row", pl.col("text").str.extract_groups(pattern).struct.unnest())
            )
            left = left.filter(~fits)
        if left.is_empty():
            break
    return rows.join(pl.concat(found, how="diagonal"), on="row", how="left", maintain_order="left")


def _day(day_first: bool) -> pl.Expr:
    day, month = ("first", "then") if day_first else ("then", "first")
    century = pl.when(pl.col("year") < "69").then(pl.lit("20")).otherwise(pl.lit("19"))
    by_name = {name: str(number) for number, name in enumerate(_MONTHS, 1)}
    spelled = pl.concat_str(
        (century + pl.col("year")).str.tail(4),
        pl.coalesce(month, "month").str.head(3).replace(by_name),
        pl.coalesce(day, "day", pl.lit("1")),
        separator="-",
    )
    return spelled.str.to_date("%Y-%m-%d", strict=False).cast(DATE)


def _time_in_utc() -> pl.Expr:
    hour, minute, zone_hours, zone_minutes = (
        pl.col(part).cast(pl.Int64).fill_null(0) for part in ("hour", "minute", "zone_hours", "zone_minutes")
    )
    second = pl.col("second").str.replace(",", ".", literal=True).cast(pl.Float64).fill_null(0)
    valid = (hour <= 24) & (minute < 60) & (second < 61)
    hour = pl.when(pl.col("half").is_null()).then(hour).otherwise(hour % 12 + 12 * (pl.col("half") == "pm"))
    zone_sign = pl.when(pl.col("zone_hours").str.starts_with("-")).then(-1).otherwise(1)
    minutes = (hour - zone_hours) * 60 + minute - zone_sign * zone_minutes
    return pl.when(valid).then(
        pl.duration(minutes=minutes, microseconds=(second * 1e6).round().cast(pl.Int64))
    )


def _from_day_numbers(text: pl.Series) -> pl.Series:
    # Five digits span 1927 to 2173, and leave a bare year alone.
    days = without(text, ~text.str.contains(r"^[0-9]{5}(\.[0-9]+)?$")).cast(pl.Float64)
    seconds = (days * 86_400).round().cast(pl.Int64)
    return pl.select(pl.lit(datetime(1899, 12, 30), DATE) + pl.duration(seconds=pl.lit(seconds))).to_series()


def _in_range(moments: pl.Series) -> pl.Series:
    return without(moments, ~moments.is_between(datetime.min, datetime.max))


def _first(mask: pl.Series) -> int | None:
    rows = mask.arg_true()
    return rows[0] if len(rows) else None
