"""What a column leaves open, other columns settle, or else the user."""

from typing import Any

import polars as pl

from lastlook.errors import AmbiguousError, LastlookError
from lastlook.protocol.formatting import counted, joined, listed
from lastlook.tables.read import stand_ins
from lastlook.tables.read.cell_patterns import quoted, without
from lastlook.tables.read.kinds import Typed
from lastlook.tables.read.numbers import FRACTION, HOURS_FIRST, MINUTES_FIRST, NO_UNIT
from lastlook.tables.read.options import ReadOptions
from lastlook.tables.read.parsed import Parsed
from lastlook.tables.value_text import labels

OPTION = {"number": "decimal", "date": "day_first"}
_SCALES = (FRACTION, "%", "‰", "k", "K", "M", "mn", "Mio", "B", "bn")


def ask_about_strays(columns: list[Typed], options: ReadOptions) -> None:
    forced = options.kinds or {}
    unsure = [(c, c.parsed) for c in columns if c.parsed and c.name not in forced and len(c.parsed.strays())]
    if not unsure:
        return
    (first, parsed), kinds = unsure[0], {column.name: parsed.kind for column, parsed in unsure}
    also = f" The same goes for {listed(list(kinds)[1:])}." * (len(kinds) > 1)
    raise AmbiguousError(
        f"{first.stray(parsed)}{also} Correct the file, add a missing marker, or set the kind: as a "
        f"{parsed.kind} such cells are missing; as a category each value is a label.",
        "kinds",
        [
            (forced | kinds, "Read those cells as missing"),
            (forced | dict.fromkeys(kinds, "category"), "Read every value as a label"),
        ],
    )


def ask_about_stand_ins(columns: list[Typed], options: ReadOptions) -> None:
    numbers = {c.name: c.values for c in columns if c.kind == "number" and c.own_markers is None}
    if not (found := stand_ins.find(numbers)):
        return
    values = joined(list(dict.fromkeys(value for each in found.values() for value in each))[:8])
    cells = sum(int(numbers[name].is_in([*map(float, each)]).sum()) for name, each in found.items())
    given = options.missing_in or {}
    raise AmbiguousError(
        f"In {listed(found)}, {counted(cells, 'cell')} with {values} {'lies' if cells == 1 else 'lie'} "
        "apart from all the other numbers. Does that mean “missing”?",
        "missing_in",
        [
            (given | found, f"Read {values} as missing"),
            (given | {name: [] for name in found}, "Keep as numbers"),
        ],
    )


def settle(column: Typed, parsed: Parsed, settled: dict[str, Any], *, is_prediction: bool) -> pl.Series:
    """The column's values, given the file's decimal mark, day order and way with bounds."""
    if strays := len(parsed.strays()):
        if is_prediction:
            raise LastlookError(f"{column.stray(parsed)} The model needs a {parsed.kind} or an empty cell.")
        if not parsed.values.count():
            raise LastlookError(
                f"Column '{column.name}' holds no {parsed.kind}s. Choose another kind.", "kinds"
            )
        column.notes.append(f"{column.stray(parsed)} {counted(strays, 'cell')} became missing.")
    if parsed.remark:
        column.notes.append(f"{parsed.remark} in '{column.name}'.")
    column.unit, values = parsed.unit or column.unit, parsed.values
    if (row := parsed.first_doubt()) is not None:
        if (way := settled[OPTION[parsed.kind]]) is None:
            raise _which_way(column, parsed, row)
        values, cell = parsed.readings[way], parsed.text[row]
        if parsed.kind == "date" or (way == ".") == ("," in cell):
            column.notes.append(f"In '{column.name}', {quoted(cell)} was read as {_spelled(values, row)}.")
    return (
        values
        if column.bounds is None
        else _bounded(column, parsed, values, column.bounds, settled["bounds"])
    )


def _bounded(
    column: Typed, parsed: Parsed, values: pl.Series, signs: pl.Series, way: str | None
) -> pl.Series:
    rows = signs.is_not_null().arg_true()
    if way is None:
        raise AmbiguousError(
            f"{column.cell(parsed, rows[0])}, a bound rather than a value, and "
            f"{counted(len(rows), 'such cell')} in all. Which number stands for it? If this is the target, "
            "missing would leave out the lowest or highest results.",
            "bounds",
            [
                ("limit", "The limit: <0.5 is 0.5"),
                ("half", "Half of a lower limit: <0.5 is 0.25"),
                ("missing", "Read bounds as missing"),
            ],
        )
    outcome = {"limit": "the limit", "half": "the limit, halved after <", "missing": "missing"}[way]
    column.notes.append(f"In '{column.name}', {counted(len(rows), 'bound')} became {outcome}.")
    if way == "half":
        return (values / 2).zip_with(signs.str.contains("[<≤]").fill_null(False), values)
    return without(values, signs.is_not_null()) if way == "missing" else values


def in_trained_unit(column: Typed) -> pl.Series:
    """A sheet's cell that shows 45% holds 0.45, and the text 45% is 45."""
    units = (column.unit, column.trained_unit)
    if set(units) == {FRACTION, "%"}:
        return (column.values * (100 if column.unit == FRACTION else 0.01)).round_sig_figs(15)
    if column.trained_unit == NO_UNIT and column.unit in _SCALES:
        unit = "%" if column.unit == FRACTION else column.unit
        raise LastlookError(
            f"Column '{column.name}' is in {unit}, and the model learned it as plain "
            "numbers, which may be on another scale. Write it as in training."
        )
    if all(units) and len(set(units) - {HOURS_FIRST, MINUTES_FIRST}) > 1:
        raise LastlookError(
            f"Column '{column.name}' is in {column.unit}, and the model learned it in "
            f"{column.trained_unit}. Convert it."
        )
    return column.values


def _which_way(column: Typed, parsed: Parsed, row: int) -> AmbiguousError:
    one, other = (_spelled(values, row) for values in parsed.readings.values())
    if parsed.kind == "date":
        ways = ["Day first", "Month first"]
        advice = "Say whether the day or the month comes first, or write dates as 2024-01-31."
    else:
        ways = ["Decimal point", "Decimal comma"]
        advice = "Say which is the decimal mark, or write numbers without thousands marks."
    return AmbiguousError(
        f"{column.cell(parsed, row)}, which can be {one} or {other}, "
        f"and the file does not show which. {advice}",
        OPTION[parsed.kind],
        list(zip(parsed.readings, [f"{ways[0]}: {one}", f"{ways[1]}: {other}"], strict=True)),
    )


def _spelled(values: pl.Series, row: int) -> str:
    cell = values.slice(row, 1)
    return (cell.dt.to_string("%-d %B %Y") if cell.dtype == pl.Datetime else labels(cell))[0] or "missing"
