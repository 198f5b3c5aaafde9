"""How missing values, numbers and dates are written. Every pattern suits both `re` and polars."""

import re
from functools import lru_cache

import polars as pl

PADDING = " \t\r\n\0\u00a0\u2009\u200b\u202f\u3000\ufeff"

_SHEET_ERRORS = ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"]
# Seldom a label that someone chose. "NA" often is, and is decided by column.
MISSING_AMONG_LABELS = ["?", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "\\N", *_SHEET_ERRORS]
MISSING_AMONG_VALUES = sorted(
    {marker.lower() for marker in MISSING_AMONG_LABELS}
    | {"na", "n.a.", "nat", "none", "nil", "missing", "unknown", "(null)", "(blank)"}
    | {".", "..", "...", "-", "--", "---", "–", "—", "−", "??"}
)

SUMMARY = re.compile(
    r"((grand |sub-?)?totals?|sums?|mean|average|avg|median|min(imum)?|max(imum)?|count|st\.? ?dev|sd)(:.*)?",
    re.I,
)
_CURRENCY_LETTERS = (
    "USD|EUR|GBP|CHF|JPY|CNY|RMB|INR|CAD|AUD|NZD|SEK|NOK|DKK|ISK|PLN|CZK|HUF|RON|BGN|RUB|UAH|TRY|BRL|MXN|ARS"
    "|CLP|COP|PEN|ZAR|NGN|KES|EGP|MAD|AED|SAR|QAR|ILS|KRW|HKD|TWD|SGD|MYR|THB|IDR|PHP|VND|PKR|BDT|LKR"
    r"|[kK]r\.?|zł|Kč|Ft|lei|Rs\.?|Rp|S?Fr\.|KSh"
)
_SIGN = r"[A-Z]{0,2}\$|[€£¥₹₩₽₺₪฿₫₴₦₱円元%]"
SIGN = f"{_SIGN}|{_CURRENCY_LETTERS}"
BOUND = "[<>≤≥]=? ?"
# Letters straight before a whole number are a code's, as in CAD001.
_BEFORE = rf"({_SIGN}) ?|({_CURRENCY_LETTERS})( |(?=\d+[.,'’]))"
_NUMBER = rf"({BOUND})?[-+−(]?({_BEFORE})?[-+−]?[.,]?\d[\d.,'’ ]*([eE][-+]?\d+)?({SIGN})?[-–)]?"
CLOCK = (
    r"(?P<lead>[0-9]{1,4})[:h](?P<next>[0-5][0-9](?:[.,][0-9]+)?)"
    r"(?::(?P<last>[0-5][0-9](?:[.,][0-9]+)?))? ?(?:(?P<half>[ap])\.?m\.?)?"
)

_MONTH = "(?P<month>(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6})"
_DAY = "(?P<day>[0-9]{1,2})(?:st|nd|rd|th)?"
_YEAR = "(?P<year>[0-9]{4}|[0-9]{2})"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_TIME = (
    r"(?:(?:[-t_:]|,? +(?:at |- )?)(?P<hour>[0-9]{1,2})(?:[-:._h]?(?P<minute>[0-9]{2})"
    r"(?:[-:._]?(?P<second>[0-9]{2}(?:[.,][0-9]+)?))?)? ?(?:(?P<half>[ap])\.?m\.?)?"
    r" ?(?:z|utc|gmt)?(?:(?P<zone_hours>[-+][0-9]{2}):?(?P<zone_minutes>[0-9]{2})?)?"
    r"(?: [a-z]{1,3}[tc]| ?\[[a-z_/]+\]| \([a-z ]+\))?)"
)
# For lower-case text. Where both "first" and "then" are found, either may be the day.
DATE_PATTERNS = [
    f"^{_WEEKDAY}{date}$"
    for date in [
        f"(?P<year>[0-9]{{4}})[-/.年](?P<month>[0-9]{{1,2}})[-/.月](?P<day>[0-9]{{1,2}})日?{_TIME}?",
        f"(?P<first>[0-9]{{1,2}})[-/](?P<then>[0-9]{{1,2}})[-/]{_YEAR}{_TIME}?",
        # With points and a short year, only full width tells a date from a version such as 1.2.10.
        rf"(?P<first>[0-9]{{1,2}})\. ?(?P<then>[0-9]{{1,2}})\. ?(?P<year>[0-9]{{4}}){_TIME}?",
        rf"(?P<first>[0-9]{{2}})\.(?P<then>[0-9]{{2}})\.(?P<year>[0-9]{{2}}){_TIME}?",
        f"{_DAY}[-/. ]*{_MONTH}[-/., ]*{_YEAR}{_TIME}?",
        f"{_MONTH}[-/. ]+{_DAY}{_TIME} (?P<year>[0-9]{{4}})",
        f"{_MONTH}[-/. ]+{_DAY}[-/, ]+{_YEAR}{_TIME}?",
        f"(?P<year>[0-9]{{4}})[-/ ]{_MONTH}[-/ ]{_DAY}{_TIME}?",
        f"(?P<year>(?:19|20)[0-9]{{2}})(?P<month>[01][0-9])(?P<day>[0-3][0-9]){_TIME}",
        "(?P<year>(?:19|20)[0-9]{2})[-/m](?P<month>[0-9]{2})",
        f"{_MONTH}[-. ]+(?P<year>[0-9]{{4}})",
        "(?P<year>(?:19|20)[0-9]{2})[- ]?(?P<month>q[1-4])",
        "(?P<month>q[1-4])[-/ ](?P<year>(?:19|20)[0-9]{2})",
    ]
]
_DATES = [re.compile(pattern) for pattern in DATE_PATTERNS]
_NUMBER_LIKE = re.compile(f"{_NUMBER}|(?i:[-+]?inf(inity)?|{CLOCK})")
_SPACES = str.maketrans("\u00a0\u2009\u202f", "   ")


def like_number(cell: str) -> bool:
    return len(cell) < 400 and _NUMBER_LIKE.fullmatch(cell.translate(_SPACES)) is not None


def like_date(cell: str) -> bool:
    lower = cell.lower()
    return any(pattern.match(lower) for pattern in _DATES)


@lru_cache(256)
def is_value(cell: str) -> bool:
    return like_number(cell) or like_date(cell)


def tidy(text: pl.Series) -> pl.Series:
    """Without padding, and with one spelling for what looks the same. Empty cells are null."""
    if not text.str.contains("^[^!-~]|[^ -~]| $|^$").any():
        return text
    text = text.str.strip_chars(PADDING).str.normalize("NFC").str.replace_all("[\u00a0\u2009\u202f]", " ")
    return without(text, text == "")


def is_missing(text: pl.Series) -> pl.Series:
    """Which cells mean "missing" among numbers or dates."""
    return text.str.to_lowercase().is_in(MISSING_AMONG_VALUES).fill_null(True)


def without(values: pl.Series, unwanted: pl.Series) -> pl.Series:
    return (
        pl.select(pl.when(~unwanted.fill_null(False)).then(values)).to_series() if unwanted.any() else values
    )


def quoted(value: str) -> str:
    """A cell for a message, cut short: when a file is split wrongly, one cell can be a whole row."""
    return f"'{value}'" if len(value) <= 24 else f"'{value[:20]}…'"
