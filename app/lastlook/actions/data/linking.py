"""Gives an upload's rows the ids that the ledger knows them by."""

from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
from sqlalchemy import func, select, update
from sqlalchemy.orm import Session

from lastlook import meter
from lastlook.actions.lookups import column_kinds
from lastlook.errors import LastlookError
from lastlook.protocol.task import Array
from lastlook.store.files import Files, sha256_of
from lastlook.store.identities import Identities, identities_of
from lastlook.store.models import KEEPS_SKETCH, Dataset
from lastlook.store.table_file import scan_columns
from lastlook.store.workspace import Workspace, plain_storage_errors
from lastlook.tables.identity.hashing import positions
from lastlook.tables.identity.linkage import link
from lastlook.tables.identity.links import Linkage
from lastlook.tables.identity.sketch import SUMMARY, Sketch, Sketches

# Unchanged rows are looked for in every dataset. Record linkage takes longer, and tries the likeliest.
MOST_COMPARED = 12
MOST_COMPARED_ROWS = 4_000_000


@dataclass
class Links:
    """What is known so far of a table's rows."""

    is_linked: Array
    pairs: list[tuple[Array, Array]] = field(default_factory=list)
    lineages: set[int] = field(default_factory=set)
    resembles: list[Dataset] = field(default_factory=list)
    # The ids of datasets in which no further row is to be found.
    settled: list[Array] = field(default_factory=list)

    def add(
        self, dataset: Dataset, identities: Identities, rows: Array, old_rows: Array, *, settles: bool
    ) -> None:
        if len(rows):
            self.pairs.append(identities.passed_to(rows, old_rows))
            self.is_linked[rows] = True
            self.lineages.add(dataset.lineage)
            self.settled += [identities.ids] * settles

    def has_settled(self, identities: Identities) -> bool:
        return any(len(identities.rows_among(ids)) == len(identities.rows) for ids in self.settled)


def identify(
    workspace: Workspace, dataset: Dataset, own: Array, originals: Array, sketches: Sketches
) -> set[int]:
    """Stores a new dataset's ids and sketch, given its `fingerprints`. Returns the lineages it joins."""
    files, links = workspace.files, Links(np.zeros(dataset.rows, bool))
    with workspace.read() as session:
        earlier = session.execute(select(Dataset, KEEPS_SKETCH).order_by(Dataset.id.desc())).all()
    sound = [(other, kept) for other, kept in earlier if files.is_sound(other.fingerprints_file)]
    sketched = [
        other for other, kept in sound if kept and other.sketch_file and files.is_sound(other.sketch_file)
    ]
    _link_unchanged(files, dataset, own, [other for other, _ in sound], links)
    _link_changed(files, sketches, sketched, links)
    whole = {*sketched, *(other for other, _ in sound if not other.sketch_file)}
    damaged = [other for other, kept in earlier if kept and other not in whole]

    # A copy is the row that it copies, and has no id of its own.
    is_unlinked = originals == np.arange(dataset.rows)
    is_unlinked[originals[links.is_linked]] = False
    unlinked = np.flatnonzero(is_unlinked)
    firsts = Identities.of(
        [*((originals[rows], ids) for rows, ids in links.pairs), (unlinked, own[unlinked])]
    )
    copies = np.flatnonzero(originals != np.arange(dataset.rows))
    identities = Identities.of([(firsts.rows, firsts.ids), firsts.passed_to(copies, originals[copies])])

    open_doubts = [other for other in links.resembles if not links.has_settled(identities_of(files, other))]
    open_doubts += [
        other for other in damaged if len(unlinked) and _may_share_rows(files, other, own, sketches)
    ]
    resembles = open_doubts if len(unlinked) else []
    in_doubt = np.sort(own[unlinked]) if resembles else own[:0]
    dataset.resembles = [other.id for other in resembles]
    dataset.fingerprints_file = files.put_arrays(identities.as_arrays() | {"own": own, "in_doubt": in_doubt})
    dataset.sketch_file = files.put_arrays(sketches.own.as_arrays())
    return links.lineages | {other.lineage for other in resembles}


def join_lineages(session: Session, dataset: Dataset, lineages: set[int]) -> None:
    dataset.lineage = min(lineages, default=(session.scalar(select(func.max(Dataset.lineage))) or 0) + 1)
    session.execute(update(Dataset).where(Dataset.lineage.in_(lineages)).values(lineage=dataset.lineage))


def _link_unchanged(files: Files, dataset: Dataset, own: Array, earlier: list[Dataset], links: Links) -> None:
    order = np.argsort(own)
    for other in {(sha256_of(each.fingerprints_file), _origin(each)): each for each in earlier}.values():
        stored = files.arrays(other.fingerprints_file)
        # A correction changes how cells are read, not which rows these are.
        rows = (
            np.arange(len(own))
            if _origin(other) == _origin(dataset)
            else positions(stored["own"], own, order)
        )
        if len(old_rows := np.flatnonzero(rows >= 0)):
            settles = len(old_rows) == dataset.rows
            links.add(other, Identities.stored(stored), rows[old_rows], old_rows, settles=settles)


def _origin(dataset: Dataset) -> tuple[str, int, str | None]:
    return sha256_of(dataset.original_file), dataset.rows, dataset.reading.get("options", {}).get("sheet")


def _link_changed(files: Files, sketches: Sketches, earlier: list[Dataset], links: Links) -> None:
    distinct = {sha256_of(str(each.sketch_file)): each for each in earlier}.values()
    likeness = sketches.own.likeness([files.arrays(str(each.sketch_file), SUMMARY) for each in distinct])
    compared = rows = 0
    for _, other in sorted(zip(likeness, distinct, strict=True), key=lambda each: -each[0]):
        if compared == MOST_COMPARED or rows >= MOST_COMPARED_ROWS:
            break
        if links.has_settled(identities := identities_of(files, other)):
            continue
        found = link_to(files, other, sketches)
        linked = np.flatnonzero(found.rows >= 0)
        links.add(other, identities, linked, found.rows[linked], settles=not found.in_doubt)
        links.resembles += [other] * found.in_doubt
        compared, rows = compared + 1, rows + other.rows
        meter.reach(0.85 + 0.12 * rows / MOST_COMPARED_ROWS)


def _may_share_rows(files: Files, damaged: Dataset, own: Array, sketches: Sketches) -> bool:
    """Most of a damaged file is still right, which is enough to clear a stranger but not to link a row."""
    hints = []
    with suppress(Exception):  # Damaged arrays can fail in any way.
        hints.append(np.isin(own, files.arrays(damaged.fingerprints_file, checked=False)["own"]).any())
    if damaged.sketch_file is None:
        return not hints or any(hints)
    with suppress(Exception):
        old = Sketch.from_arrays(files.arrays(damaged.sketch_file, checked=False))
        found = link(old, sketches.to_match(old))
        return any(hints) or found.in_doubt or bool((found.rows >= 0).any())
    return True


def link_to(files: Files, dataset: Dataset, sketches: Sketches) -> Linkage:
    old = _load_sketch(files, dataset)
    return link(old, sketches.to_match(old))


def _load_sketch(files: Files, dataset: Dataset) -> Sketch:
    if dataset.sketch_file is None:
        kinds = column_kinds(dataset)
        return Sketch.of(scan_columns(files, dataset.table_file, list(kinds)).collect(), kinds)
    return Sketch.from_arrays(files.arrays(dataset.sketch_file))


def add_missing_sketches(workspace: Workspace) -> None:
    """For datasets of format 0001. One that is damaged, or finds the disk full, waits for the next start."""
    with workspace.read() as session:
        lacking = session.scalars(select(Dataset).filter_by(sketch_file=None, deleted_at=None)).all()
    for dataset in lacking:
        with suppress(LastlookError), plain_storage_errors():
            name = workspace.files.put_arrays(_load_sketch(workspace.files, dataset).as_arrays())
            with workspace.write() as session:
                session.get_one(Dataset, dataset.id).sketch_file = name
