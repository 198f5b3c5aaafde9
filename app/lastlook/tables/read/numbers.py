"""Text as numbers: with thousands marks, a currency or a unit, or as durations and times of day."""

import re
from collections.abc import Sequence

import polars as pl

from lastlook.tables.read.cell_patterns import BOUND, CLOCK, SIGN, is_missing, like_number, without
from lastlook.tables.read.parsed import Parsed

EXACT_INTEGERS = 2**53
ONE_GROUP = "^[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}$"  # The only form that both decimal marks can read.
# Units of our own: how a clock's two parts were read, and a sheet's 0.45 that shows as 45%.
HOURS_FIRST, MINUTES_FIRST, FRACTION = "h:mm", "m:ss", "fraction"
NO_UNIT = ""

_ODD_SIGNS = {"−": "-", "’": "'"} | {chr(ord(sign) + 0xFEE0): sign for sign in "0123456789.,-"}
_AMOUNT = (
    rf"^(?P<sign>[-+]?)(?P<before>{SIGN})? ?"
    r"(?P<digits>[-+]?[.,]?[0-9](?:[0-9.,' ]*[0-9.])?(?:[eE][-+]?[0-9]+)?)"
    rf" ?(?P<after>{SIGN}|[A-Za-zµμΩ°][A-Za-z°/²³]{{0,7}}[23]?)?$"
)
_SPANS = {"d(?:ays?)?": 86_400, "h(?:ours?|rs?)?": 3600, "m(?:in(?:ute)?s?)?": 60, "s(?:ec(?:ond)?s?)?": 1}
_DURATION = "".join(rf"(?:t?(?P<of{each}>[0-9]+(?:\.[0-9]+)?) ?{word},? ?)?" for word, each in _SPANS.items())
_DURATION = f"^p?{_DURATION}(?:{CLOCK})?$"


def like_quantity(cell: str) -> bool:
    """Wider than `like_number`, which must not take a name such as 24h for a value."""
    return like_number(cell) or bool(re.match(rf"(?:{BOUND}|-|PT?)?[0-9]", cell))


def whole_numbers(text: pl.Series) -> pl.Series | None:
    """The commonest case, found many times faster than by `parse_numbers`."""
    values = text.cast(pl.Int64, strict=False)
    if values.null_count() > text.null_count() or not values.count():
        return None
    return values.cast(pl.Float64) if text.str.len_bytes().max() == 1 or not holds_codes(text) else None


def are_decimals(cells: Sequence[str]) -> bool:
    """Whether these are plain numbers, one of which proves that a point is the decimal mark."""
    is_proved = any("." in cell and not re.match(ONE_GROUP, cell) for cell in cells)
    return is_proved and all(re.fullmatch(r"(-?[0-9]*\.?[0-9]+([eE][-+]?[0-9]+)?)?", cell) for cell in cells)


def plain_decimals(text: pl.Series) -> Parsed | None:
    """The next commonest, which need no tidying."""
    if not are_decimals(text.head(20).drop_nulls().to_list()):
        return None
    values = text.cast(pl.Float64, strict=False)
    return Parsed("number", text, {".": values}) if values.null_count() == text.null_count() else None


def holds_codes(text: pl.Series) -> bool:
    """Whether whole numbers would lose something as floats: leading zeros, or digits."""
    suspect = text.filter(text.str.starts_with("0") | (text.str.len_bytes() > 15))
    suspect = suspect.filter(suspect.str.contains("^[-+]?[0-9]{2,}$"))
    return bool((suspect.str.starts_with("0") | (suspect.cast(pl.Float64).abs() >= EXACT_INTEGERS)).any())


def parse_numbers(text: pl.Series, unit: str | None = None) -> Parsed:
    """`unit` is the one that the column had in training."""
    plain = text.cast(pl.Float64, strict=False)
    if plain.null_count() == text.null_count() or is_missing(text.filter(plain.is_null())).all():
        plain = plain.fill_nan(None)
        with_point = text.filter(plain.is_not_null() & text.str.contains(".", literal=True))
        if with_point.is_empty():
            return Parsed("number", text, {".": plain, ",": plain})
        if (
            not with_point.head(100).str.contains(ONE_GROUP).all()
            or not with_point.str.contains(ONE_GROUP).all()
        ):
            return Parsed("number", text, {".": plain})
    amounts, was_time = _amounts(text), unit in (HOURS_FIRST, MINUTES_FIRST)
    if amounts.strays().is_empty() and not was_time:
        return amounts
    seconds = _seconds(text, unit)
    return seconds if seconds.values.count() + was_time > amounts.values.count() else amounts


def _amounts(text: pl.Series) -> Parsed:
    bare, unit = text, None
    if text.str.contains("[^-+0-9., ]|.-$").any():
        # 12.– is a round price. (1.50) and 1.50- are accountants' negatives; without a mark, they are labels.
        bare = text.str.replace_many(_ODD_SIGNS).str.replace("([0-9])[.,][-–]+$", "$1")
        bare = bare.str.replace(r"^\((.*[.,$€£].*)\)$|^(.*[.,].*)-$", "-$1$2")
        bare, unit = _without_unit(bare)
    readings = {".": _numbers(bare, ".", ","), ",": _numbers(bare, ",", ".")}
    remark = unit and f"The unit {unit} was left off the numbers"
    return Parsed("number", text, readings, remark, unit, bool(unit and not re.fullmatch(SIGN, unit)))


def _without_unit(text: pl.Series) -> tuple[pl.Series, str | None]:
    """Takes off the commonest unit. Dollars and euros are not one quantity, and nor are 5k and 300."""
    parts = text.str.extract_groups(_AMOUNT).struct.unnest()
    units = parts["before"].fill_null(parts["after"].str.replace("^(...+)s$", "$1"))
    if not units.count():
        return text, None
    unit = units.drop_nulls().mode().sort()[0]
    has_it = (units == unit).fill_null(False) & (parts["before"].is_null() | parts["after"].is_null())
    digits = parts["sign"] + parts["digits"]
    if re.fullmatch(SIGN, unit):
        return digits.zip_with(has_it, text), unit
    has_it &= ~digits.str.ends_with(".")  # 1. White is a numbered label.
    return (without(digits, ~has_it), unit) if has_it.sum() * 2 > digits.count() else (text, None)


def _numbers(text: pl.Series, decimal: str, thousands: str) -> pl.Series:
    gap = f"[{thousands}' ]"
    grouped = f"[1-9][0-9]{{0,2}}({gap}[0-9]{{3}})+|[1-9][0-9]?(,[0-9]{{2}})+,[0-9]{{3}}"  # Also 12,34,567.
    pattern = f"^[-+]?(({grouped}|[0-9]*)([{decimal}][0-9]*)?([eE][-+]?[0-9]+)?|(?i:inf|infinity))$"
    valid = without(text, ~text.str.contains(pattern))
    plain = valid.str.replace_many({thousands: "", "'": "", " ": "", decimal: "."})
    return plain.cast(pl.Float64, strict=False)


def _seconds(text: pl.Series, unit: str | None) -> Parsed:
    lower = text.str.to_lowercase().str.replace(r"^([0-2][0-9])\.([0-9]{2})\.([0-9]{2})$", "$1:$2:$3")
    parts = (
        lower.str.replace("^([0-9]{1,2})( ?[ap]m)$", "$1:00$2").str.extract_groups(_DURATION).struct.unnest()
    )
    parts = parts.with_columns(pl.exclude("half").str.replace(",", ".").cast(pl.Float64))
    lead, middle, last, half = map(pl.col, ("lead", "next", "last", "half"))
    clocks = parts.filter(lead.is_not_null())
    if unit not in (HOURS_FIRST, MINUTES_FIRST):
        # 20:31 is a time of day, and 4:12 a lap. Cells of three parts show the usual size.
        by_two_parts = (lead > 12).any() | (middle % 5 == 0).all()
        has_hours = (lead.filter(last.is_not_null()).median() >= 2).fill_null(by_two_parts)
        is_time = half.is_not_null().any() | (lead <= 24).all() & has_hours
        unit = HOURS_FIRST if clocks.select(is_time).item() else MINUTES_FIRST
    lead = pl.when(half.is_null()).then(lead).otherwise(lead % 12 + 12 * (half == "p"))
    clock = ((lead * 60 + middle) * 60 + last).fill_null(
        (lead * 60 + middle) * (60 if unit == HOURS_FIRST else 1)
    )
    terms = [clock, *(pl.col(f"of{each}") * each for each in _SPANS.values())]
    values = parts.select(
        pl.when(pl.coalesce(terms).is_not_null()).then(pl.sum_horizontal(terms))
    ).to_series()
    two_parts = f", taking two parts as {unit}," * clocks["last"].has_nulls()
    # Dilutions such as 1:10 and 1:20 all start alike.
    is_doubtful = clocks["lead"].n_unique() < 2 and not clocks["last"].count()
    return Parsed(
        "number",
        text,
        {".": values, ",": values},
        f"Times were read as seconds{two_parts}",
        unit,
        is_doubtful,
    )
