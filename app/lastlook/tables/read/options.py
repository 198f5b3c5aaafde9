"""How a file is to be read, and how it was read."""

import codecs
from typing import Annotated, Literal, TypeAlias

from pydantic import AfterValidator, BaseModel, Field

from lastlook.protocol.fields import Strict, setting
from lastlook.protocol.task import Kind

Separator: TypeAlias = Literal[",", ";", "\t", "|", " "]
DecimalMark: TypeAlias = Literal[".", ","]
Format: TypeAlias = Literal["csv", "xlsx", "xls", "parquet", "arff", "sav", "dta", "sas7bdat", "xport"]
Markers: TypeAlias = Annotated[list[Annotated[str, Field(max_length=100)]], Field(max_length=100)]

MARK_NAMES = {",": "comma", ";": "semicolon", "\t": "tab", "|": "bar", " ": "spaces", ".": "point"}
NO_HEADER = 0
LAST_HEADER_LINE = 1000
# Those that a question offers, in its order. Any other of Python's may be named.
ENCODINGS = {
    "windows-1252": "Windows-1252, Western European",
    "utf-16": "UTF-16",
    "windows-1250": "Windows-1250, Central European",
    "windows-1251": "Windows-1251, Cyrillic",
    "windows-1253": "Windows-1253, Greek",
    "windows-1254": "Windows-1254, Turkish",
    "windows-1255": "Windows-1255, Hebrew",
    "windows-1256": "Windows-1256, Arabic",
    "macintosh": "Mac Roman",
    "gb18030": "GBK, simplified Chinese",
    "cp950": "Big5, traditional Chinese",
    "cp932": "Shift JIS, Japanese",
    "cp949": "EUC-KR, Korean",
}


def _character_set(name: str) -> str:
    try:
        "".encode(name)
        if codecs.lookup(name).name not in ("idna", "punycode", "unicode-escape", "raw-unicode-escape"):
            return name
    except (LookupError, ValueError):
        pass
    raise ValueError("There is no such encoding. Give a name such as utf-8, windows-1252 or utf-16")


class ReadOptions(Strict):
    """Corrections to how a file is read. Whatever is left out is detected."""

    sheet: str | None = setting(
        None, "Sheet", "The sheet of a workbook that holds the table.", max_length=200
    )
    member: str | None = setting(
        None, "File in the zip", "The file of a zip archive that holds the table.", max_length=500
    )
    encoding: Annotated[str, Field(max_length=40), AfterValidator(_character_set)] | None = setting(
        None,
        "Encoding",
        "How a text file spells its letters, such as windows-1252. UTF-8 by default.",
        examples=["utf-8", *ENCODINGS],
    )
    header: int | None = setting(
        None,
        "Header line",
        "The line that holds the column names, counted from 1. Give 0 if there is none.",
        ge=NO_HEADER,
        le=LAST_HEADER_LINE,
    )
    separator: Separator | None = setting(None, "Separator", "The mark between two cells of a text file.")
    short_rows: bool | None = setting(
        None, "Short rows", "Whether a line may omit its last cells, which are then empty."
    )
    decimal: DecimalMark | None = setting(
        None, "Decimal mark", "Settles numbers such as 1.234 or 1,234, which can be read two ways."
    )
    day_first: bool | None = setting(
        None, "Day first", "Settles dates such as 01/02/2024: 1 February if the day is first, else 2 January."
    )
    bounds: Literal["limit", "half", "missing"] | None = setting(
        None,
        "Bounds",
        "Settles cells such as <0.5: the limit itself, half of it after <, or missing.",
    )
    kinds: dict[str, Kind] | None = setting(
        None, "Column kinds", "Read a column as number, category, date, text or smiles."
    )
    missing: Markers | None = setting(
        None, "Missing markers", "Further values that mean “missing” in any column, such as -200."
    )
    missing_in: dict[str, Markers] | None = setting(
        None,
        "Missing markers by column",
        "One column's markers. Among labels they replace the usual ones, so an empty list keeps NA.",
    )


class Column(BaseModel):
    name: str
    kind: Kind
    missing: int
    distinct: int
    examples: list[str]
    markers: dict[str, int] = {}
    """Each marker that was read as missing here, with its number of cells."""


class Reading(BaseModel):
    """`options` holds what was given or detected; reading the file with them gives the same table again."""

    format: Format
    options: ReadOptions
    sheets: list[str] = []
    notes: list[str] = []
    # For reading prediction uploads alike. The width counts empty columns too.
    width: int = 0
    kinds: dict[str, Kind] = {}
    region_columns: list[str] = []
    has_units: bool = False
    # Of each number. A reading of format 0001 has none on record.
    units: dict[str, str] = {}
