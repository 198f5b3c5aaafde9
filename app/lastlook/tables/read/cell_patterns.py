"""How missing values, numbers and dates are written. Every pattern suits both `re` and polars."""

import re

import polars as pl

PADDING = " \t\r\n\0\u00a0\u2009\u200b\u202f\u3000\ufeff"

_SHEET_ERRORS = ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"]
# Never a label that someone chose. "NA" can be one, and is decided by column.
MISSING_AMONG_LABELS = ["?", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "\\N", *_SHEET_ERRORS]
MISSING_AMONG_VALUES = sorted(
    {marker.lower() for marker in MISSING_AMONG_LABELS}
    | {"na", "n.a.", "nat", "none", "nil", "missing", "unknown", "(null)", "(blank)"}
    | {".", "..", "...", "-", "--", "---", "–", "—", "−", "??"}
)

TOTAL = re.compile("((grand )?totals?|sum):?", re.IGNORECASE)
UNIT = "[$€£¥₹%]"
_NUMBER = rf"[-+−(]?{UNIT}? ?[-+−]?[.,]?\d[\d.,'’ ]*([eE][-+]?\d+)?{UNIT}?[-)]?|[-+]?inf(inity)?"

_MONTH = "(?P<month>(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6})"
_DAY = "(?P<day>[0-9]{1,2})(?:st|nd|rd|th)?"
_YEAR = "(?P<year>[0-9]{4}|[0-9]{2})"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_TIME = (
    r"(?:(?:t|,? +)(?P<hour>[0-9]{1,2})[:.](?P<minute>[0-9]{2})"
    r"(?:[:.](?P<second>[0-9]{2}(?:[.,][0-9]+)?))? ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt)?(?:(?P<zone_hours>[-+][0-9]{2}):?(?P<zone_minutes>[0-9]{2})?)?)?"
)
# For lower-case text. Where both "first" and "then" are found, either may be the day.
DATE_PATTERNS = [
    f"^{_WEEKDAY}{date}{_TIME}$"
    for date in [
        "(?P<year>[0-9]{4})[-/.年](?P<month>[0-9]{1,2})[-/.月](?P<day>[0-9]{1,2})日?",
        f"(?P<first>[0-9]{{1,2}})[-/](?P<then>[0-9]{{1,2}})[-/]{_YEAR}",
        # With points and a short year, only full width tells a date from a version such as 1.2.10.
        r"(?P<first>[0-9]{1,2})\. ?(?P<then>[0-9]{1,2})\. ?(?P<year>[0-9]{4})",
        r"(?P<first>[0-9]{2})\.(?P<then>[0-9]{2})\.(?P<year>[0-9]{2})",
        f"{_DAY}[-/. ]*{_MONTH}[-/., ]*{_YEAR}",
        f"{_MONTH}[-/. ]+{_DAY}[-/, ]+{_YEAR}",
        f"(?P<year>[0-9]{{4}})[-/ ]{_MONTH}[-/ ]{_DAY}",
        "(?P<year>(?:19|20)[0-9]{2})[-/](?P<month>[0-9]{2})",
        f"{_MONTH}[-. ]+(?P<year>[0-9]{{4}})",
    ]
]
_DATES = [re.compile(pattern) for pattern in DATE_PATTERNS]
_NUMBER_LIKE = re.compile(_NUMBER.replace("’ ]", "’ \u00a0\u2009\u202f]"), re.IGNORECASE)


def like_number(cell: str) -> bool:
    return len(cell) < 400 and _NUMBER_LIKE.fullmatch(cell) is not None


def like_date(cell: str) -> bool:
    lower = cell.lower()
    return any(pattern.match(lower) for pattern in _DATES)


def tidy(text: pl.Series, markers: list[str]) -> pl.Series:
    """Without padding, and with one spelling for what looks the same. Empty cells and `markers` are null."""
    text = text.str.strip_chars(PADDING)
    if text.str.contains(r"[^\x00-\x7f]").any():
        text = text.str.normalize("NFC").str.replace_all("[\u00a0\u2009\u202f]", " ")
    return without(text, text.is_in(["", *markers]))


def is_missing(text: pl.Series) -> pl.Series:
    """Which cells mean "missing" among numbers or dates."""
    return text.str.to_lowercase().is_in(MISSING_AMONG_VALUES).fill_null(True)


def without(values: pl.Series, unwanted: pl.Series) -> pl.Series:
    return values.set(unwanted.fill_null(False), None) if unwanted.any() else values


def quoted(value: str) -> str:
    """A cell for a message, cut short: when a file is split wrongly, one cell can be a whole row."""
    return f"'{value}'" if len(value) <= 24 else f"'{value[:20]}…'"
