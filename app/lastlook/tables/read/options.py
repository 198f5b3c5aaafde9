"""How a file is to be read, and how it was read."""

from typing import Annotated, Any, Literal, TypeAlias

from pydantic import BaseModel, Field

from lastlook.errors import LastlookError
from lastlook.protocol.fields import Strict, setting
from lastlook.protocol.task import Kind

Separator: TypeAlias = Literal[",", ";", "\t", "|", " "]
DecimalMark: TypeAlias = Literal[".", ","]
Format: TypeAlias = Literal["csv", "xlsx", "xls", "parquet"]

MARK_NAMES = {",": "comma", ";": "semicolon", "\t": "tab", "|": "bar", " ": "spaces", ".": "point"}
NO_HEADER = 0
LAST_HEADER_LINE = 1000


class ReadOptions(Strict):
    """Corrections to how a file is read. Whatever is left out is detected."""

    sheet: str | None = setting(
        None, "Sheet", "The sheet of a workbook that holds the table.", max_length=200
    )
    header: int | None = setting(
        None,
        "Header line",
        "The line that holds the column names, counted from 1. Give 0 if there is none.",
        ge=NO_HEADER,
        le=LAST_HEADER_LINE,
    )
    separator: Separator | None = setting(None, "Separator", "The mark between two cells of a text file.")
    decimal: DecimalMark | None = setting(
        None, "Decimal mark", "Settles numbers such as 1.234 or 1,234, which can be read two ways."
    )
    day_first: bool | None = setting(
        None, "Day first", "Settles dates such as 01/02/2024: 1 February if the day is first, else 2 January."
    )
    kinds: dict[str, Kind] | None = setting(
        None, "Column kinds", "Read a column as number, category, date, text or smiles."
    )
    missing: list[Annotated[str, Field(max_length=100)]] | None = setting(
        None,
        "Missing markers",
        "Further values that mean “missing” in any column, such as -200.",
        max_length=100,
    )


class Column(BaseModel):
    name: str
    kind: Kind
    missing: int
    distinct: int
    examples: list[str]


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


class AmbiguousError(LastlookError):
    """The file can be read in two ways. `choices` holds (value, label) pairs for the option `field`."""

    def __init__(self, message: str, field: str, choices: list[tuple[Any, str]]) -> None:
        super().__init__(message, field)
        self.choices = choices
