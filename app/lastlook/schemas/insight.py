"""What users get back about the development rows: their profile, and where a run goes wrong on them."""

from lastlook.protocol.task import Kind
from lastlook.schemas.responses import View


class Bar(View):
    label: str
    rows: int


class ColumnProfile(View):
    """`strength` is the share of the target's variance that the column explains alone.

    `ends` label the first and last bars.
    """

    name: str
    kind: Kind
    missing: int
    bars: list[Bar]
    ends: list[str]
    strength: float | None


class Profile(View):
    """Of up to 20,000 training rows. `columns` begins with the target, and `strongest` with the strongest."""

    rows: int
    columns: list[ColumnProfile]
    strongest: list[ColumnProfile]


class WorstRow(View):
    """`loss` is the row's log loss, or its absolute error on the target's scale."""

    row: int
    actual: str | float | None
    predicted: str | float
    probability_of_actual: float | None
    loss: float
    values: dict[str, str | None]
