"""No test set loses its freshness unless a user has accepted that."""

from sqlalchemy.orm import Session

from lastlook.errors import ConflictError
from lastlook.store.files import Files
from lastlook.store.ledger import Entry, Ledger, ledger_of
from lastlook.store.ledger_entries import overlap
from lastlook.store.models import Experiment


def refuse_reuse(session: Session, files: Files, experiment: Experiment, *, chose_split: bool) -> None:
    """For a new experiment, before its commit. `chose_split` says that it departs from the earlier split."""
    ledger = ledger_of(session, files, experiment)
    entry, freshness = ledger.entries[experiment.id], ledger.freshness(experiment.id)
    others = [other for other in ledger.in_force if other is not entry]
    harms, remedies = [], []
    if freshness.uncertain or _has_further_used_rows(ledger, entry, others):
        harms.append(f"{freshness.describe()} The result would be marked as not fresh.")
    if spoilt := [
        o.name for o in others if ledger.would_spoil(entry, o) and ledger.is_guarded(o, but_for=entry)
    ]:
        names = ", ".join(f"“{name}”" for name in spoilt[:3])
        harms.append(
            f"This split may train on locked test rows of {names}, whose result would then not be fresh."
        )
    if not harms:
        return
    if any(doubt.same_rows is None and ledger.users_of(doubt, 1) for doubt in ledger.doubts):
        remedies.append("say on the dataset's page whether its rows are those of the table that it resembles")
    if overlap(files, entry.file, entry.file).developed:
        remedies.append("split at random, which keeps a row and its copies together")
    elif chose_split:
        remedies.append("keep the split that these rows had before")
    advice = ", or ".join([*remedies, "accept the reuse"])
    raise ConflictError(f"{' '.join(harms)} To go on, {advice}.", "accept_reuse")


def refuse_opening(session: Session, files: Files, cohort: Experiment) -> None:
    """For a new cohort, before its commit."""
    ledger = ledger_of(session, files, cohort)
    entry, freshness = ledger.entries[cohort.id], ledger.freshness(cohort.id)
    harms = [] if freshness.fresh else [f"{freshness.describe()} The result would be marked as not fresh."]
    harms += [
        f"It holds locked test rows of “{other.name}”, whose result would then not be fresh."
        for other in ledger.in_force
        if other is not entry and overlap(files, other.file, entry.file).tested and ledger.is_guarded(other)
    ]
    if harms:
        raise ConflictError(f"{' '.join(harms[:3])} To go on, accept the reuse.", "accept_reuse")


def _has_further_used_rows(ledger: Ledger, entry: Entry, others: list[Entry]) -> bool:
    """Nothing more is lost where all its used test rows are test rows of one earlier experiment too."""
    overlaps = [overlap(ledger.files, entry.file, other.file) for other in (entry, *others)]
    used = 0
    for each in overlaps:
        used |= each.developed
    return bool(used) and all(used & ~each.tested for each in overlaps[1:])


def refuse_if_replaced(session: Session, files: Files, experiment: Experiment) -> None:
    """Going on with it would spoil the test rows of the experiment that took its place."""
    ledger = ledger_of(session, files, experiment)
    entry = ledger.entries[experiment.id]
    if entry.pursued or entry not in ledger.replacements:
        return
    for later in ledger.in_force:
        if not later.accept_reuse and ledger.would_spoil(entry, later) and ledger.is_guarded(later):
            raise ConflictError(
                f"“{entry.name}” was replaced by “{later.name}”, and would train on its locked test rows. "
                f"Work in “{later.name}”, or delete it first."
            )
