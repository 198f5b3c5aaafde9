"""Files in, typed columns out."""

import os
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from lastlook import meter
from lastlook.errors import LastlookError
from lastlook.protocol.formatting import counted, listed
from lastlook.protocol.task import Kind
from lastlook.tables.read import questions
from lastlook.tables.read.cell_patterns import without
from lastlook.tables.read.frames import plain
from lastlook.tables.read.grid import spelled
from lastlook.tables.read.kinds import Typed
from lastlook.tables.read.layout import folded, repair_names
from lastlook.tables.read.numbers import FRACTION, NO_UNIT
from lastlook.tables.read.options import NO_HEADER, Column, Reading, ReadOptions
from lastlook.tables.read.sources import Source, of_frame, open_source
from lastlook.tables.read.summary import summarise

DETECT = ReadOptions()
MOST_NOTES = 30
THREADED_ROWS = 5_000


@dataclass
class Table:
    frame: pl.DataFrame
    reading: Reading
    markers: dict[str, Counter[str]]
    written: pl.DataFrame = field(default_factory=pl.DataFrame)
    """Of a file to predict on: its cells under its own names, as text unless the format has types."""

    @property
    def columns(self) -> list[Column]:
        return summarise({each.name: each.alias("") for each in self.frame}, self.reading.kinds, self.markers)


def read_table(
    path: Path,
    options: ReadOptions = DETECT,
    former: Sequence[str] = (),
    *,
    ask: bool = True,
    units: dict[str, str] | None = None,
) -> Table:
    """Reads a file of any supported format. Raises AmbiguousError where only the user can know.

    `former` holds the names under which `options` may know the columns, from a reading with another header.
    Without `ask`, numbers such as -999 are taken as they stand. Numbers are put in the `units` given.
    """
    with meter.part(0, 0.75):
        source = open_source(path, options, None)
    names, notes = repair_names(source.names)
    source.notes += notes
    options = _renamed(options, former, names, source.notes)
    columns = _typed(source, names, options, None, units or {})
    questions.ask_about_strays(columns, options)
    settled = _settle(source, columns, options, None)
    if ask:
        questions.ask_about_stand_ins(columns, options)
    return _table(source, columns, options, settled)


def read_again(path: Path, reading: Reading, units: dict[str, str] | None = None, **changes: Any) -> Table:
    """Reads a file as it was read before, also by a release that detected other kinds."""
    known = {"kinds": reading.kinds or reading.options.kinds, "bounds": reading.options.bounds or "missing"}
    return read_table(
        path, reading.options.model_copy(update=known | changes), list(reading.kinds), ask=False, units=units
    )


def read_like(table: Any, kinds: dict[str, Kind], trained: Reading, answers: ReadOptions = DETECT) -> Table:
    """Reads a file or data frame as the training file was read, but keeping every row.

    Columns beyond `kinds` never stop it: they get their training kind if they fit it, and else stay text.
    """
    inherited = trained.options.model_dump(include={"missing", "missing_in", "bounds", "short_rows"})
    options = ReadOptions(**inherited | answers.model_dump(exclude_none=True) | {"kinds": kinds})
    is_file = isinstance(table, str | os.PathLike)
    if is_file and not Path(table).is_file():
        raise LastlookError(f"There is no file {table}. Check its path.")
    with meter.part(0, 0.75):
        source = open_source(Path(table), options, trained) if is_file else of_frame(table)
    names, _ = repair_names(source.names)
    is_declared = source.lines is None
    written = pl.DataFrame(
        dict(zip(names, source.columns if is_declared else map(spelled, source.columns), strict=True))
    )
    if is_declared:
        source.columns = [_plain_or_empty(column) for column in source.columns]
    if source.skipped is not None:
        source.columns = [without(column, pl.Series(source.skipped)) for column in source.columns]
    names = _as_trained(names, kinds) if any(source.names) else _by_position(names, kinds, trained)
    columns = _typed(source, names, options, trained, trained.units)
    _settle(source, columns, options, trained)
    reading = trained.model_copy(update={"kinds": {each.name: each.kind for each in columns}})
    markers = {each.name: each.marked for each in columns}
    return Table(pl.DataFrame({each.name: each.values for each in columns}), reading, markers, written)


def _plain_or_empty(column: pl.Series) -> pl.Series:
    values = plain(column)
    return pl.Series(dtype=pl.String).extend_constant(None, len(column)) if values is None else values


def _typed(
    source: Source, names: list[str], options: ReadOptions, trained: Reading | None, units: dict[str, str]
) -> list[Typed]:
    kinds = (trained.kinds if trained else {}) | (options.kinds or {})

    def read(place: int) -> Typed:
        name, cells = names[place], source.columns[place].alias("")
        source.columns[place] = cells.clear()  # Text is let go as its numbers are made.
        unknown: Kind | None = "text" if trained else "category" if place in source.categories else None
        column = Typed(
            name,
            kinds.get(name, unknown),
            markers=[marker.strip() for marker in options.missing or []],
            own_markers=(options.missing_in or {}).get(name),
            is_declared=source.lines is None and not trained,
            lines=source.lines,
            keeps_na=name in trained.region_columns if trained else None,
            unit=FRACTION if place in source.percents else None,
            trained_unit=units.get(name),
        )
        column.read(cells)
        return column

    has_points = source.format == "csv" and any(column.dtype == pl.Float64 for column in source.columns)
    source.found |= {"decimal": "."} if has_points else {}
    if len(source.columns[0]) < THREADED_ROWS:
        return list(map(read, range(len(names))))
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        columns = []
        for column in pool.map(read, range(len(names))):
            columns.append(column)
            meter.reach(0.75 + 0.25 * len(columns) / len(names))
        return columns


def _settle(
    source: Source, columns: list[Typed], options: ReadOptions, trained: Reading | None
) -> dict[str, Any]:
    """Finishes the columns. Where the file does not show, it is as in training, and commas imply points."""
    before = trained.options if trained else DETECT
    by_commas = source.found.get("separator") == "," and not (before.separator == "," and before.decimal)
    settled: dict[str, Any] = {"decimal": "." if by_commas else before.decimal, "day_first": before.day_first}
    for kind, option in questions.OPTION.items():
        proofs = {each.parsed.proves for each in columns if each.parsed and each.parsed.kind == kind}
        if proved := (proofs | {source.found.get(option)}) - {None}:
            settled[option] = proved.pop() if len(proved) == 1 else None
    settled |= {"bounds": None} | options.model_dump(include={*settled, "bounds"}, exclude_none=True)
    for column in columns:
        try:
            if column.parsed:
                column.finish(questions.settle(column, column.parsed, settled, is_prediction=bool(trained)))
            column.values = questions.in_trained_unit(column)
        except LastlookError:
            if not trained or column.name in (options.kinds or {}) or not column.parsed:
                raise
            column.kind = "text"  # The model does not need it.
            column.as_words(column.parsed.text)
    return settled


def _table(source: Source, columns: list[Typed], options: ReadOptions, settled: dict[str, Any]) -> Table:
    kept = [each for each in columns if each.name in (options.kinds or {}) or each.values.count()]
    if not kept:
        raise LastlookError("The table has no values. Upload one with its data.")
    names, notes = {each.name for each in kept}, source.notes
    if dropped := len(columns) - len(kept):
        named = [
            c.name
            for c, written in zip(columns, source.names, strict=True)
            if written and c.name not in names
        ]
        notes.append(f"Left out {counted(dropped, 'empty column')}{': ' * bool(named)}{listed(named)}.")
    own_markers = {each.name: each.own_markers for each in columns if each.own_markers is not None}
    given = [marker.strip() for marker in options.missing or []]
    for marker in dict.fromkeys(given + [marker for each in own_markers.values() for marker in each]):
        cells = sum(each.marked[marker] for each in columns)
        notes.append(f"The marker {marker} matched {counted(cells, 'cell') if cells else 'no cell'}.")
    notes += [note for each in columns for note in each.notes]
    if len(notes) > MOST_NOTES:
        notes[MOST_NOTES:] = [f"{counted(len(notes) - MOST_NOTES, 'more note')} left out."]
    found = {"sheet": None, "member": None, "header": None, "separator": None} | source.found | settled
    reading = Reading(
        format=source.format,
        options=options.model_copy(update=found | {"missing_in": own_markers or None}),
        sheets=source.sheets,
        notes=notes,
        width=len(columns),
        kinds={each.name: each.kind or "text" for each in kept},
        region_columns=[each.name for each in kept if each.keeps_na],
        has_units=source.has_units,
        units={each.name: each.unit or NO_UNIT for each in kept if each.kind == "number"},
    )
    return Table(
        pl.DataFrame({each.name: each.values for each in kept}), reading, {c.name: c.marked for c in kept}
    )


def _renamed(options: ReadOptions, former: Sequence[str], names: list[str], notes: list[str]) -> ReadOptions:
    moved = dict(zip(former, names, strict=True)) if len(former) == len(names) else {}
    moved, changes = moved | {name: name for name in names}, {}
    for option in ("kinds", "missing_in"):
        given = getattr(options, option) or {}
        if unknown := sorted(given.keys() - moved.keys() - set(former)):
            raise LastlookError(
                f"A correction is set for {listed(unknown)}, but the file has no such column.", option
            )
        if lost := sorted(given.keys() - moved.keys()):
            notes.append(f"There is no longer a column for the correction of {listed(lost)}.")
        changes[option] = {moved[name]: value for name, value in given.items() if name in moved} or None
    return options.model_copy(update=changes)


def _as_trained(names: list[str], kinds: dict[str, Kind]) -> list[str]:
    """The training file's spelling for names that differ from it only in case or spacing."""
    absent = {folded(name): name for name in sorted(kinds.keys() - set(names))}
    return [name if name in kinds else absent.pop(folded(name), name) for name in names]


def _by_position(names: list[str], kinds: dict[str, Kind], trained: Reading) -> list[str]:
    """Without a header, a file that lacks the target has its later columns one place further left."""
    if trained.options.header != NO_HEADER or len(names) >= trained.width:
        return names
    everything, _ = repair_names([""] * trained.width)
    needed = [name for name in everything if name in kinds]
    if len(names) == len(needed):
        return needed
    if needed != everything[: len(needed)]:
        raise LastlookError(
            f"The file has no header and {counted(len(names), 'column')}, so they cannot be matched. "
            f"Give all {trained.width} as in training, or just the {len(needed)} that the model uses."
        )
    return names
