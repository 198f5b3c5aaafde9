"""How the workspace's rows were used. Every experiment is an entry, deleted or not."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property, reduce
from operator import or_
from typing import Any, Self

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import Session

from lastlook.protocol.plan import Freshness, Reuse
from lastlook.protocol.splits import TEST
from lastlook.protocol.task import Array
from lastlook.store.files import Files, sha256_of
from lastlook.store.identities import NO_IDS, identities_of, ids_in_doubt
from lastlook.store.ledger_entries import DEVELOPMENT, EVERY_SET, as_bits, overlap, rows_of
from lastlook.store.models import IS_OPENED, IS_PURSUED, Answer, Dataset, Experiment


@dataclass(frozen=True, eq=False)
class Entry:
    id: int
    name: str
    dataset_id: int
    test_dataset_id: int | None
    file: str
    test_rows: int
    accept_reuse: bool
    deleted: bool
    opened: bool
    pursued: bool


@dataclass(frozen=True, eq=False)
class Doubt:
    """A dataset whose rows could not be told from those of the `others`. `sides` has the ids of both."""

    dataset: Dataset
    others: list[Dataset]
    sides: tuple[Array, Array]
    answers: list[Answer]

    @property
    def same_rows(self) -> bool | None:
        return self.answers[-1].same_rows if self.answers else None


_ENTRIES = (
    select(Dataset.lineage, Experiment.id, Experiment.name, Experiment.dataset_id, Experiment.test_dataset_id)
    .add_columns(Experiment.ledger_file, Experiment.rows["test"].as_integer(), Experiment.accept_reuse)
    .add_columns(Experiment.deleted_at.is_not(None), IS_OPENED, IS_PURSUED)
    .join(Experiment.dataset)
    .order_by(Experiment.id)
)


class Ledger:
    """The entries of one lineage of datasets, oldest first, as they stand now.

    An entry whose file is damaged counts as having used every row of its tables.
    """

    def __init__(
        self, session: Session, files: Files, lineage: int, rows: Sequence[Any] | None = None
    ) -> None:
        self._session, self.files, self._lineage = session, files, lineage
        rows = rows or session.execute(_ENTRIES.where(Dataset.lineage == lineage)).all()
        self.entries = {row[1]: Entry(*row[1:]) for row in rows}
        self._sound = [entry for entry in self.entries.values() if files.is_sound(entry.file)]
        self._suspected = cache(self._find_suspected)

    @classmethod
    def all(cls, session: Session, files: Files) -> dict[int, Self]:
        """By lineage, in two queries however many there are."""
        by_lineage = defaultdict(list)
        for row in session.execute(_ENTRIES):
            by_lineage[row[0]].append(row)
        ledgers = {lineage: cls(session, files, lineage, rows) for lineage, rows in by_lineage.items()}
        for lineage in ledgers.keys() - set(
            session.scalars(select(Dataset.lineage).where(Dataset.resembles != []))
        ):
            ledgers[lineage].doubts = []
        return ledgers

    @cached_property
    def damaged(self) -> set[Entry]:
        return set(self.entries.values()) - set(self._sound)

    @cached_property
    def replacements(self) -> dict[Entry, Entry]:
        """Experiments with nothing but their baseline, each with the later one that took its place."""
        replaced: dict[Entry, Entry] = {}
        # Most later ones have the same rows as each other, and one of those can stand for all.
        later: dict[tuple[str, int], Entry] = {}
        for entry in reversed(self._sound):
            if not entry.pursued and entry.deleted:
                continue
            rivals = (
                () if entry.pursued else (each for each in later.values() if self._displaces(each, entry))
            )
            if successor := next(iter(rivals), None):
                replaced[entry] = successor
            else:
                later[sha256_of(entry.file), entry.dataset_id] = entry
        return replaced

    def _displaces(self, later: Entry, entry: Entry) -> bool:
        tables, later_tables = ((each.dataset_id, each.test_dataset_id) for each in (entry, later))
        is_next_version = tables != later_tables and self.would_spoil(later, entry)
        return is_next_version or self.would_spoil(entry, later)

    def is_abandoned(self, entry: Entry) -> bool:
        """Such an experiment has cost its rows nothing."""
        return not entry.pursued and (entry.deleted or entry in self.replacements)

    @cached_property
    def in_force(self) -> list[Entry]:
        return [entry for entry in self._sound if not self.is_abandoned(entry)]

    def would_spoil(self, entry: Entry, other: Entry) -> bool:
        """Whether training in one experiment uses, or may use, test rows of the other."""
        return bool(overlap(self.files, other.file, entry.file).developed or self._uncertain(other, entry))

    def is_guarded(self, entry: Entry, but_for: Entry | None = None) -> bool:
        """Whether it has locked rows that are still worth something."""
        if entry.deleted or entry.opened or self.is_abandoned(entry):
            return False
        return all(but_for and use.experiment_id == but_for.id for use in self.freshness(entry.id).others)

    def sharing(self, entry: Entry) -> list[Entry]:
        """The other experiments that have any of its rows."""
        return [
            other
            for other in self._sound
            if other is not entry
            and entry not in self.damaged
            and overlap(self.files, entry.file, other.file).shared
        ]

    def freshness(self, id: int) -> Freshness:
        """What all experiments have done with one's test rows. It may itself train on copies of them."""
        entry, uses = self.entries[id], {}
        if entry in self.damaged:
            unknown = _counts(0, 0, 2**entry.test_rows - 1)
            own = Reuse(experiment_id=id, name=entry.name, **unknown)
            return Freshness(rows=entry.test_rows, **unknown, others=[own], damaged=[entry.name])
        for other in dict.fromkeys([*self.in_force, entry, *self._lost]):
            uses[other] = self._use(entry, other)
        dismissed = [doubt for doubt in self.doubts if doubt.same_rows is False]
        return Freshness(
            rows=entry.test_rows,
            **_counts(*(reduce(or_, bits) for bits in zip(*uses.values(), strict=True))),
            others=[
                Reuse(experiment_id=o.id, name=o.name, **_counts(*use)) for o, use in uses.items() if any(use)
            ],
            damaged=[other.name for other in self._lost if any(uses[other])],
            declared_unlike=[
                doubt.others[0].name for doubt in dismissed if self._suspected(entry, (TEST,), doubt, 0)
            ],
        )

    def is_fresh(self, id: int) -> bool:
        """What `freshness` would say, without going through entries that are alike."""
        entry = self.entries[id]
        others = (entry, *self._unalike, *self._lost)
        return entry not in self.damaged and not any(any(self._use(entry, other)) for other in others)

    @cached_property
    def _unalike(self) -> list[Entry]:
        alike = defaultdict(list)
        for entry in self.in_force:
            alike[sha256_of(entry.file), entry.opened].append(entry)
        return [
            entry for entries in alike.values() for entry in entries[:2]
        ]  # One may be the entry asked about.

    @cached_property
    def _lost(self) -> list[Entry]:
        return sorted((entry for entry in self.damaged if entry.pursued), key=lambda entry: entry.id)

    def _use(self, entry: Entry, other: Entry) -> tuple[int, int, int]:
        """The test rows of one that the other has developed on, has opened, or may have used, as bits."""
        if other in self.damaged:
            test = rows_of(self.files, entry.file, [TEST])
            ids = filter(None, (other.dataset_id, other.test_dataset_id))
            tables = [self._session.get_one(Dataset, id) for id in ids]
            if not all(self.files.is_sound(table.fingerprints_file) for table in tables):
                return 0, 0, as_bits(test.rows)
            used = np.sort(np.concatenate([self._ids_of(table) for table in tables]))
            doubts = [
                doubt.sides[0]
                for doubt in self.doubts
                if doubt.same_rows is not False and set(tables) & set(doubt.others)
            ]
            return 0, 0, as_bits(np.concatenate([test.rows_among(each) for each in (used, *doubts)]))
        _, developed, tested = overlap(self.files, entry.file, other.file)
        opened = tested if other.opened and other is not entry else 0
        return developed, opened, self._uncertain(entry, other) & ~(developed | opened)

    def _ids_of(self, dataset: Dataset) -> Array:
        """If its own file is damaged, those that its experiments have."""
        if self.files.is_sound(dataset.fingerprints_file):
            return identities_of(self.files, dataset).ids
        users = (entry for entry in self._sound if dataset.id in (entry.dataset_id, entry.test_dataset_id))
        return np.unique(np.concatenate([NO_IDS, *(rows_of(self.files, entry.file).ids for entry in users)]))

    @cached_property
    def doubts(self) -> list[Doubt]:
        session, found = self._session, []
        in_doubt = select(Dataset).where(Dataset.lineage == self._lineage, Dataset.resembles != [])
        for dataset in session.scalars(in_doubt).all():
            others = [session.get_one(Dataset, id) for id in dataset.resembles]
            theirs = np.sort(np.concatenate([self._ids_of(other) for other in others]))
            answers = session.scalars(select(Answer).filter_by(dataset_id=dataset.id).order_by(Answer.id))
            is_sound = self.files.is_sound(dataset.fingerprints_file)
            ours = ids_in_doubt(self.files, dataset) if is_sound else self._ids_of(dataset)
            found.append(Doubt(dataset, others, (ours, theirs), list(answers)))
        return found

    def users_of(self, doubt: Doubt, side: int) -> list[Entry]:
        return [entry for entry in self.in_force if self._suspected(entry, EVERY_SET, doubt, side)]

    def _uncertain(self, entry: Entry, other: Entry) -> int:
        """The test rows of one that may be rows that the other has used, as bits."""
        used, bits = EVERY_SET if other.opened else DEVELOPMENT, 0
        for doubt in self.doubts if other is not entry else ():
            for side in (0, 1) if doubt.same_rows is not False else ():
                if self._suspected(other, used, doubt, 1 - side):
                    bits |= self._suspected(entry, (TEST,), doubt, side)
        return bits

    def _find_suspected(self, entry: Entry, sets: tuple[int, ...], doubt: Doubt, side: int) -> int:
        return as_bits(rows_of(self.files, entry.file, sets).rows_among(doubt.sides[side]))


def _counts(developed: int, opened: int, uncertain: int) -> dict[str, int]:
    return {
        "developed": developed.bit_count(),
        "opened": opened.bit_count(),
        "uncertain": uncertain.bit_count(),
    }


def ledger_of(session: Session, files: Files, experiment: Experiment) -> Ledger:
    return Ledger(session, files, experiment.dataset.lineage)


def freshness(session: Session, files: Files, experiment: Experiment) -> Freshness:
    return ledger_of(session, files, experiment).freshness(experiment.id)
