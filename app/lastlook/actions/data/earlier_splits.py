"""What a new experiment inherits from earlier ones on the same rows."""

import numpy as np
from sqlalchemy.orm import Session

from lastlook.actions.data.datasets import column_kinds
from lastlook.actions.lookups import find_dataset, find_final
from lastlook.actions.training.budgets import fits_spent
from lastlook.protocol.experiment import ExperimentSpec, SplitSpec
from lastlook.protocol.splits import NEW, UNUSED
from lastlook.protocol.task import Array
from lastlook.schemas.responses import EarlierUse
from lastlook.store import ledger
from lastlook.store.files import Files
from lastlook.store.models import Dataset
from lastlook.store.workspace import Workspace


def row_fingerprints(files: Files, dataset: Dataset) -> Array:
    return files.arrays(dataset.fingerprints_file)["fingerprints"]


def inherit(
    session: Session, files: Files, dataset: Dataset, spec: ExperimentSpec
) -> tuple[SplitSpec, Array | None]:
    """The split to use, and the sets that rows already have under it."""
    precedents = ledger.precedents(session, files, row_fingerprints(files, dataset))
    if not precedents:
        return spec.split or SplitSpec(), None
    columns = set(column_kinds(dataset)) - {spec.target}
    if spec.split is None and not precedents[0].is_same_table:
        split, followed = SplitSpec(), precedents
    elif spec.split is None:
        split = precedents[0].experiment.schema.split
        followed = [each for each in precedents if each.experiment.schema.split == split]
        if split.column is not None and split.column not in columns:
            # The column has been renamed or dropped. Known rows keep their sets all the same.
            split = SplitSpec(seed=split.seed)
    else:
        split = spec.split
        followed = [each for each in precedents if _continues(split, each, columns)]
    # A fresh test set must avoid every known row, under whichever split it was used.
    earlier = np.full(dataset.rows, NEW, np.int8)
    for each in followed + precedents if spec.fresh_test else followed:
        earlier = np.where(earlier == NEW, each.sets, earlier)
    return split, earlier if followed or spec.fresh_test else None


def _continues(split: SplitSpec, precedent: ledger.Precedent, columns: set[str]) -> bool:
    """Whether a requested split is the one that a precedent had."""
    theirs = precedent.experiment.schema.split
    if split.column is None or theirs.column not in columns:
        theirs = theirs.model_copy(update={"column": split.column})
    if split.in_order and not precedent.is_same_table:
        return False
    if split.method == "ordered":
        # Someone who sorts the file anew and asks for file order means the new order.
        known = precedent.sets[~np.isin(precedent.sets, (NEW, UNUSED))]
        return theirs == split and bool((np.diff(known) >= 0).all())
    return theirs == split


def earlier_use(workspace: Workspace, dataset_id: int) -> EarlierUse | None:
    with workspace.read() as session:
        dataset = find_dataset(session, dataset_id)
        precedents = ledger.precedents(session, workspace.files, row_fingerprints(workspace.files, dataset))
        if not precedents or not precedents[0].is_same_table:
            return None
        first = precedents[0].experiment
        known = np.zeros(dataset.rows, bool)
        for each in precedents:
            known |= each.sets != NEW
        return EarlierUse(
            experiment_id=first.id,
            name=first.name,
            split=first.schema.split,
            known_rows=int(known.sum()),
            new_rows=int((~known).sum()),
            opened=any(find_final(session, each.experiment.id) for each in precedents),
            fits_spent=sum(sum(fits_spent(session, each.experiment.id).values()) for each in precedents),
        )
