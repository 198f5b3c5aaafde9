"""How the workspace's rows were used, by fingerprint. Every experiment is an entry, deleted or not."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import Session

from lastlook.protocol.plan import Freshness, Reuse
from lastlook.protocol.splits import NEW, TEST, TRAIN, UNUSED, VALIDATION
from lastlook.protocol.task import Array
from lastlook.store.files import Files, sha256_of
from lastlook.store.models import Experiment, Final


def save_entry(files: Files, fingerprints: Array, sets: Array) -> str:
    """Rows marked NEW are left out of the entry."""
    order = np.argsort(fingerprints)
    order = order[sets[order] != NEW]
    return files.put_arrays({"fingerprints": fingerprints[order], "sets": sets[order].astype(np.int8)})


def _look_up(files: Files, entry_file: str, fingerprints: Array) -> Array:
    """Each fingerprint's set in an entry, or NEW. Much the fastest on ascending fingerprints."""
    entry = files.arrays(entry_file)
    places = np.searchsorted(entry["fingerprints"], fingerprints).clip(max=len(entry["sets"]) - 1)
    return np.where(entry["fingerprints"][places] == fingerprints, entry["sets"][places], NEW).astype(np.int8)


@dataclass(frozen=True)
class Precedent:
    """An earlier experiment on some of the same rows, and the set that it gave to each row."""

    experiment: Experiment
    sets: Array

    @property
    def known_rows(self) -> int:
        return int(np.count_nonzero(self.sets != NEW))

    @property
    def is_same_table(self) -> bool:
        """Grown or cut, as opposed to another table that has a few rows in common."""
        return 2 * self.known_rows >= min(len(self.sets), sum(self.experiment.rows.values()))


def precedents(session: Session, files: Files, fingerprints: Array) -> list[Precedent]:
    """By the rows that they know; then living before deleted, other splits before random, old before new."""
    order = np.argsort(fingerprints)
    ascending, back = fingerprints[order], np.argsort(order)
    by_content: dict[str, Array | None] = {}
    found = []
    for experiment in session.scalars(select(Experiment).order_by(Experiment.id)).all():
        content = sha256_of(experiment.ledger_file)
        if content not in by_content:
            sets = _look_up(files, experiment.ledger_file, ascending)
            by_content[content] = sets[back] if (sets != NEW).any() else None
        if (known := by_content[content]) is not None:
            found.append(Precedent(experiment, known))
    return sorted(found, key=_precedence)


def _precedence(precedent: Precedent) -> tuple[int, bool, bool]:
    experiment = precedent.experiment
    return -precedent.known_rows, bool(experiment.deleted_at), experiment.schema.split.method == "random"


@lru_cache(maxsize=8)
def _test_fingerprints(files: Files, entry_file: str) -> Array:
    entry = files.arrays(entry_file)
    return entry["fingerprints"][entry["sets"] == TEST]


@lru_cache(maxsize=16_384)
def _uses(files: Files, entry_file: str, other_file: str) -> tuple[int, int]:
    """Which of an entry's test rows another entry develops on, and which it tests on, a bit a row."""
    sets = _look_up(files, other_file, _test_fingerprints(files, entry_file))
    developed, tested = np.isin(sets, (TRAIN, VALIDATION)), sets == TEST
    return int.from_bytes(np.packbits(developed)), int.from_bytes(np.packbits(tested))


def freshness(session: Session, files: Files, entry_file: str, own_id: int) -> Freshness:
    """What every other experiment, earlier or later, has done with an entry's test rows."""
    unlocked = set(session.scalars(select(Final.experiment_id).where(Final.stage != "withdrawn")))
    entries = select(Experiment.id, Experiment.name, Experiment.ledger_file).where(Experiment.id != own_id)
    all_developed = all_opened = 0
    others = []
    for id, name, other_file in session.execute(entries.order_by(Experiment.id)).all():
        developed, tested = _uses(files, entry_file, other_file)
        opened = tested if id in unlocked else 0
        if developed or opened:
            all_developed |= developed
            all_opened |= opened
            others.append(
                Reuse(experiment_id=id, name=name, developed=developed.bit_count(), opened=opened.bit_count())
            )
    return Freshness(
        rows=len(_test_fingerprints(files, entry_file)),
        developed=all_developed.bit_count(),
        opened=all_opened.bit_count(),
        others=others,
    )


def sets_to_record(sets: Array, earlier: Array | None, *, fresh_test: bool) -> Array:
    """Rows unused for want of a target stay free for other experiments; retired test rows stay retired."""
    retired = np.isin(NEW if earlier is None else earlier, (UNUSED, TEST) if fresh_test else (UNUSED,))
    return np.where((sets == UNUSED) & ~retired, NEW, sets)
