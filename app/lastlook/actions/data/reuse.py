"""What a user is told, and asked, about a dataset whose rows may have been used before."""

import numpy as np

from lastlook.actions.data import datasets
from lastlook.actions.data.earlier_splits import History
from lastlook.actions.lookups import column_kinds, find_dataset
from lastlook.errors import ConflictError, LastlookError
from lastlook.protocol.experiment import ExperimentSpec
from lastlook.protocol.splits import TEST
from lastlook.protocol.task import Array
from lastlook.schemas.requests import AnswerRequest
from lastlook.schemas.responses import DoubtView, EarlierUse
from lastlook.store.identities import identities_of
from lastlook.store.ledger import Doubt, Ledger
from lastlook.store.ledger_entries import EVERY_SET
from lastlook.store.models import Answer, Dataset
from lastlook.store.workspace import Workspace
from lastlook.tables.design.designer import preview_sets
from lastlook.tables.design.roles import TypedColumns, has_value
from lastlook.tables.design.suggestions import proposed_split, suggest


def history(workspace: Workspace, dataset_id: int) -> History:
    with workspace.read() as session:
        return History(session, workspace.files, find_dataset(session, dataset_id))


def earlier_use(workspace: Workspace, past: History, target: str | None) -> EarlierUse | None:
    """Tries both splits that the form offers, so that it says of each only what would happen."""
    if (leading := past.leading) is None:
        return None
    kinds = column_kinds(past.dataset)
    with datasets.whole_table(workspace, past.dataset) as frame:
        if target is None:
            before = leading.experiment.schema.target
            target = before if before in kinds else suggest(frame, kinds).target
        table = TypedColumns(frame, kinds)
        usable = has_value(table.column(target, field="target"))

        def test_rows(fresh_test: bool) -> Array:
            spec = ExperimentSpec(target=target, fresh_test=fresh_test)
            inherited = past.inherit(spec, lambda: proposed_split(table, target)[0])
            try:
                return (
                    preview_sets(table, spec.model_copy(update={"split": inherited.split}), inherited.sets)
                    == TEST
                )
            except LastlookError:
                return np.zeros(frame.height, bool)

        known, usual = past.rows_in(EVERY_SET), test_rows(False)
        fresh = test_rows(True) if (usable & ~known).any() else usual[:0]
    opened = int(np.count_nonzero(usual & past.opened))
    return EarlierUse(
        experiment_id=leading.entry.id,
        name=leading.entry.name,
        split=leading.split,
        known_rows=int(known.sum()),
        new_rows=int(np.count_nonzero(usable & ~known)),
        test_rows=int(usual.sum()),
        new_test_rows=int(np.count_nonzero(usual & ~known)),
        opened_rows=opened,
        opened=bool(opened),
        fresh_test_rows=int(fresh.sum()),
        fits_spent=past.fits_spent,
    )


def doubts(workspace: Workspace, dataset_id: int) -> list[DoubtView]:
    """Those that bear on its rows, because an experiment has used the rows on the other side."""
    with workspace.read() as session:
        dataset = find_dataset(session, dataset_id)
        ledger = Ledger(session, workspace.files, dataset.lineage)
        identities = identities_of(workspace.files, dataset) if ledger.doubts else None
        return [
            _view(doubt, [user.name for user in users])
            for doubt in ledger.doubts
            for side in (0, 1)
            if identities and len(identities.rows_among(doubt.sides[side]))
            if (users := ledger.users_of(doubt, 1 - side))
        ]


def _view(doubt: Doubt, experiments: list[str]) -> DoubtView:
    return DoubtView(
        dataset_id=doubt.dataset.id,
        dataset_name=doubt.dataset.name,
        rows=len(doubt.sides[0]),
        resembles=list(dict.fromkeys(other.name for other in doubt.others)),
        experiments=experiments,
        same_rows=doubt.same_rows,
    )


def answer(workspace: Workspace, dataset_id: int, request: AnswerRequest) -> None:
    with workspace.write() as session:
        # A deleted dataset's question lives on in the later versions of its table.
        dataset = session.get(Dataset, dataset_id) or find_dataset(session, dataset_id)
        if not dataset.resembles:
            raise ConflictError(f"There is no question about the rows of {dataset.name}.")
        session.add(Answer(dataset_id=dataset_id, same_rows=request.same_rows))
