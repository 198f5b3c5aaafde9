"""Text as dates, with the day first and with the month first."""

from datetime import datetime

import polars as pl

from lastlook.tables.read.cell_patterns import DATE_PATTERNS, without
from lastlook.tables.read.parsed import Parsed

DATE = pl.Datetime("us")

_EXCEL_1970 = 25_569
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_DATE_PARTS = ["year", "month", "day", "first", "then"]
_TIME_PARTS = ["hour", "minute", "second", "half", "zone_hours", "zone_minutes"]


def parse_dates(text: pl.Series, *, from_numbers: bool = False) -> Parsed:
    """Keyed by whether the day is first. `from_numbers` also takes 2024, 20240131 and serial numbers."""
    iso = _iso_dates(text)
    if iso is not None:
        return Parsed("date", text, {True: iso, False: iso})

    spellings = text.drop_nulls().unique()
    lower = spellings.str.to_lowercase()
    if from_numbers:
        lower = lower.str.replace("^((?:19|20)[0-9]{2})$", "${1}01").str.replace(
            "^([0-9]{4})([0-9]{2})$", "$1-$2"
        )
        lower = lower.str.replace(
            "^([0-9]{4})([0-9]{2})([0-9]{2})([0-9]{6})?$", "$1-$2-$3 $4"
        ).str.strip_chars()
    parts = _parts(lower)
    readings = {}
    for day_first in (True, False):
        moments = parts.select(_day(day_first) + _time_in_utc()).to_series()
        if from_numbers:
            moments = moments.fill_null(_from_numbers(lower))
        readings[day_first] = text.replace_strict(
            spellings, in_range(moments), default=None, return_dtype=DATE
        )
    zoned = parts["zone_hours"].is_not_null().any()
    return Parsed("date", text, readings, "Times with a zone were converted to UTC" if zoned else None)


def _iso_dates(text: pl.Series) -> pl.Series | None:
    """The commonest spelling, read many times faster than by pattern."""
    if not text.str.contains(r"^[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?$").all():
        return None
    spaced = text.str.replace("T", " ", literal=True)
    return in_range(spaced.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False))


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
    by_name |= {"q1": "1", "q2": "4", "q3": "7", "q4": "10"}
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
    hour = pl.when(pl.col("half").is_null()).then(hour).otherwise(hour % 12 + 12 * (pl.col("half") == "p"))
    zone_sign = pl.when(pl.col("zone_hours").str.starts_with("-")).then(-1).otherwise(1)
    minutes = (hour - zone_hours) * 60 + minute - zone_sign * zone_minutes
    return pl.when(valid).then(
        pl.duration(minutes=minutes, microseconds=(second * 1e6).round().cast(pl.Int64))
    )


def _from_numbers(text: pl.Series) -> pl.Series:
    """Excel's days, of five digits, or Unix times in any unit from seconds to nanoseconds."""
    number = pl.lit(
        without(text, ~text.str.contains(r"^([0-9]{5}|[0-9]{9,19})(\.[0-9]+)?$")).cast(pl.Float64)
    )
    in_seconds = number / pl.lit(1000.0).pow(((number / 1e8).log(1000)).floor())
    seconds = pl.when(number < 1e5).then(((number - _EXCEL_1970) * 86_400).round()).otherwise(in_seconds)
    return pl.select((seconds * 1e6).round().cast(pl.Int64, strict=False).cast(DATE)).to_series()


def in_range(moments: pl.Series) -> pl.Series:
    return without(moments, ~moments.is_between(datetime.min, datetime.max))
