"""What a new experiment inherits from earlier ones on the same rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sqlalchemy.orm import Session

from lastlook.actions.lookups import column_kinds
from lastlook.actions.training.budgets import fits_spent
from lastlook.protocol.experiment import ExperimentSpec, SplitSpec
from lastlook.protocol.splits import NEW, TEST, TRAIN, UNUSED, VALIDATION
from lastlook.protocol.task import Array
from lastlook.store.files import Files, sha256_of
from lastlook.store.identities import Identities, identities_of
from lastlook.store.ledger import Entry, Ledger
from lastlook.store.ledger_entries import sets_in
from lastlook.store.models import Dataset, Experiment


@dataclass(frozen=True, eq=False)
class Precedent:
    """An earlier experiment on some of the same rows, and the set that it gave to each row."""

    experiment: Experiment
    entry: Entry
    sets: Array
    is_guarded: bool

    @property
    def split(self) -> SplitSpec:
        return self.experiment.schema.split

    @property
    def known_rows(self) -> int:
        return int(np.count_nonzero(self.sets != NEW))

    @property
    def is_same_table(self) -> bool:
        """Grown or cut, as opposed to another table that has a few rows in common."""
        return 2 * self.known_rows >= min(len(self.sets), sum(self.experiment.rows.values()))


@dataclass(frozen=True)
class Inheritance:
    """The split to use, and the sets that rows already have under it. `departs` from the earlier split."""

    split: SplitSpec
    sets: Array | None
    departs: bool


def find_precedents(
    session: Session, ledger: Ledger, identities: Identities, entries: list[Entry]
) -> list[Precedent]:
    """By the rows that they know; then living before deleted, other splits before random, old before new."""
    distinct = {sha256_of(entry.file): entry.file for entry in entries}
    sets = {content: sets_in(ledger.files, file, identities) for content, file in distinct.items()}
    found = [
        Precedent(session.get_one(Experiment, entry.id), entry, its_sets, ledger.is_guarded(entry))
        for entry in entries
        if ((its_sets := sets[sha256_of(entry.file)]) != NEW).any()
    ]
    return sorted(
        found, key=lambda each: (-each.known_rows, each.entry.deleted, each.split.method == "random")
    )


class History:
    """What has been done with a dataset's rows. Abandoned experiments are no part of it."""

    def __init__(self, session: Session, files: Files, dataset: Dataset) -> None:
        ledger, identities = Ledger(session, files, dataset.lineage), identities_of(files, dataset)
        self.dataset, self.precedents = dataset, find_precedents(session, ledger, identities, ledger.in_force)
        self.fits_spent = sum(fits_spent(session, each.entry.id).total() for each in self.precedents)

    @property
    def leading(self) -> Precedent | None:
        """The experiment whose split a new one gets by default."""
        return next((each for each in self.precedents[:1] if each.is_same_table), None)

    def rows_in(self, sets: tuple[int, ...], of: Callable[[Precedent], bool] = lambda _: True) -> Array:
        rows = np.zeros(self.dataset.rows, bool)
        for each in filter(of, self.precedents):
            rows |= np.isin(each.sets, sets)
        return rows

    @property
    def opened(self) -> Array:
        return self.rows_in((TEST,), lambda each: each.entry.opened)

    def inherit(
        self, spec: ExperimentSpec, propose: Callable[[], SplitSpec], accept_reuse: bool = False
    ) -> Inheritance:
        columns = set(column_kinds(self.dataset)) - {spec.target}
        given = spec.split.model_dump(exclude_unset=True) if spec.split else {}
        usual = (
            self._usual_split(columns, propose) if not given.keys() & {"method", "column"} else SplitSpec()
        )
        split = usual.model_copy(update=given)
        if not given and self.leading:
            followed = [each for each in self.precedents if _fixes_same_test(each.split, self.leading.split)]
        else:
            followed = [each for each in self.precedents if not given or _continues(split, each, columns)]
        if followed and split.ungrouped is None and split.method == "group":
            split = split.model_copy(update={"ungrouped": followed[0].split.ungrouped})

        if not self.precedents or not (followed or spec.fresh_test):
            return Inheritance(split, None, departs=bool(self.precedents))
        if split.in_order:
            return Inheritance(split, self._uses(keep_locked=not accept_reuse), departs=False)
        # A fresh test set must avoid every known row, under whichever split it was used.
        sets = np.full(self.dataset.rows, NEW, np.int8)
        for each in followed + self.precedents if spec.fresh_test else followed:
            sets = np.where(sets == NEW, each.sets, sets)
        if followed and followed[0].split.validation_share != split.validation_share:
            sets[sets == VALIDATION] = TRAIN
        return Inheritance(split, sets, departs=False)

    def _usual_split(self, columns: set[str], propose: Callable[[], SplitSpec]) -> SplitSpec:
        if self.leading is None:
            return propose()
        split = self.leading.split
        if split.column is None or split.column in columns:
            return split
        # The column has been renamed or dropped. Known rows keep their sets all the same.
        found = proposed if (proposed := propose()).method == split.method else SplitSpec()
        return split.model_copy(update={"method": found.method, "column": found.column})

    def _uses(self, keep_locked: bool) -> Array:
        """As `later_splits.continue_in_order` takes them."""
        uses = np.full(self.dataset.rows, NEW, np.int8)
        uses[self.rows_in((TEST,), lambda each: keep_locked and each.is_guarded and each.entry.pursued)] = (
            TEST
        )
        uses[self.opened] = UNUSED
        uses[self.rows_in((TRAIN, VALIDATION), lambda each: each.entry.pursued)] = TRAIN
        return uses


def _fixes_same_test(one: SplitSpec, other: SplitSpec) -> bool:
    free = {"validation_share", *(["seed"] if one.in_order else [])}
    first, second = (
        each.model_dump(exclude=free) | {"ungrouped": each.ungrouped or "together"} for each in (one, other)
    )
    return first == second


def _continues(split: SplitSpec, precedent: Precedent, columns: set[str]) -> bool:
    """Whether a requested split is the one that a precedent had. What it leaves open does not count."""
    theirs = precedent.split
    if split.column is None or theirs.column not in columns:
        theirs = theirs.model_copy(update={"column": split.column})
    if split.ungrouped is None:
        theirs = theirs.model_copy(update={"ungrouped": None})
    return _fixes_same_test(split, theirs)


def sets_to_record(sets: Array, inheritance: Inheritance, *, fresh_test: bool) -> Array:
    """Rows unused for want of a target stay free for other experiments; retired test rows stay retired."""
    earlier = NEW if inheritance.sets is None else inheritance.sets
    retired = np.isin(earlier, (UNUSED, TEST) if fresh_test else (UNUSED,))
    return np.where((sets == UNUSED) & ~retired, NEW, sets)
