"""Scoring an experiment's final models once on each later labelled file."""

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import Session

from lastlook.actions import consent
from lastlook.actions.data import datasets, experiments, separate_tests
from lastlook.actions.final import plans, unlocking
from lastlook.actions.lookups import find_cohort, find_dataset, find_experiment, find_final
from lastlook.errors import ConflictError
from lastlook.protocol.splits import NEW, TEST, UNUSED
from lastlook.schemas.requests import CohortRequest
from lastlook.schemas.results import CohortView
from lastlook.store import ledger, queue
from lastlook.store.files import sha256_of
from lastlook.store.identities import identities_of
from lastlook.store.ledger_entries import save_entry
from lastlook.store.models import Dataset, Experiment, Final
from lastlook.store.rows import Split, columns_of_test, load_split, save_split
from lastlook.store.workspace import Workspace, plain_storage_errors


def score(workspace: Workspace, experiment_id: int, request: CohortRequest) -> tuple[CohortView, bool]:
    """True if this call opened the cohort. The same table again gives the result that it has."""
    with workspace.read() as session:
        experiment, dataset = (
            find_experiment(session, experiment_id),
            find_dataset(session, request.dataset_id),
        )
        frozen = unlocking.find_scored_final(session, experiment_id)
        with plain_storage_errors():
            cohort = _earlier(session, experiment_id, dataset) or _draw_up(workspace, experiment, dataset)
    is_new = cohort.id is None
    try:
        with workspace.write() as session:
            if earlier := _earlier(session, find_experiment(session, experiment_id).id, dataset):
                _retry(session, earlier)
            else:
                _open(session, workspace, cohort, frozen, request.accept_reuse)
    except ConflictError:
        experiments.discard(workspace, *experiments.own_files(cohort) * is_new)
        raise
    return get(workspace, (earlier or cohort).id), earlier is None


def _cohorts(session: Session, experiment_id: int) -> list[Experiment]:
    return list(
        session.scalars(select(Experiment).filter_by(cohort_of=experiment_id).order_by(Experiment.id))
    )


def _earlier(session: Session, experiment_id: int, dataset: Dataset) -> Experiment | None:
    tables = {
        sha256_of(each.test_dataset.table_file): each
        for each in _cohorts(session, experiment_id)
        if each.test_dataset
    }
    return tables.get(sha256_of(dataset.table_file))


def _retry(session: Session, cohort: Experiment) -> None:
    if final := find_final(session, cohort.id):
        unlocking.retry(session, final)


def _draw_up(workspace: Workspace, experiment: Experiment, dataset: Dataset) -> Experiment:
    files, own_rows = workspace.files, experiment.dataset.rows
    whole = load_split(files, experiment)
    sets = np.where(whole.sets == TEST, UNUSED, whole.sets)
    split = Split(
        sets[:own_rows], whole.units[:own_rows], None if whole.strata is None else whole.strata[:own_rows]
    )
    with datasets.whole_table(workspace, experiment.dataset) as frame:
        attached = separate_tests.attach(files, experiment, frame, dataset, split)
    is_test = attached.split.sets == TEST
    tested = int(is_test.sum())
    return Experiment(
        name=f"{experiment.name[:100]}, on {dataset.name[:90]}",
        cohort_of=experiment.id,
        dataset_id=experiment.dataset_id,
        test_dataset_id=dataset.id,
        test_table_file=attached.table_file,
        schema=experiment.schema,
        findings=attached.findings,
        rows=experiment.rows | {"test": tested, "unused": dataset.rows - tested},
        width=experiment.width,
        floor=experiment.floor,
        split_file=save_split(files, attached.split),
        folds_file=experiment.folds_file,
        # The development rows are in the experiment's own entry.
        ledger_file=save_entry(
            files, identities_of(files, experiment.dataset, dataset), np.where(is_test, TEST, NEW)
        ),
    )


def _open(
    session: Session, workspace: Workspace, cohort: Experiment, frozen: Final, accept_reuse: bool
) -> None:
    """The plan has been scored before, so it needs no rehearsal, and the opening is recorded at once."""
    plans.refuse_unrepeated(session, frozen.plan)
    cohort.accept_reuse = accept_reuse
    separate_tests.join_lineages(session, cohort)
    session.add(cohort)
    session.flush()
    if not accept_reuse:
        consent.refuse_opening(session, workspace.files, cohort)
    freshness, files = ledger.freshness(session, workspace.files, cohort), workspace.files
    columns = columns_of_test(files, cohort)
    subgroups = [name for name in frozen.plan.subgroups if name in columns]
    plan = frozen.plan.model_copy(
        update={"subgroups": subgroups, "units": plans.count_test_units(files, cohort)}
    )
    final = Final(
        experiment_id=cohort.id, plan=plan, fit_ids=frozen.fit_ids, freshness=freshness, stage="opened"
    )
    session.add(final)
    session.flush()
    if not final.awaited:
        queue.enqueue(session, [unlocking.scoring_job(final)])


def get(workspace: Workspace, cohort_id: int) -> CohortView:
    with workspace.read() as session:
        return _view(session, find_cohort(session, cohort_id))


def list_all(workspace: Workspace, experiment_id: int) -> list[CohortView]:
    with workspace.read() as session:
        return [
            _view(session, each) for each in _cohorts(session, find_experiment(session, experiment_id).id)
        ]


def _view(session: Session, cohort: Experiment) -> CohortView:
    final, dataset = find_final(session, cohort.id), cohort.test_dataset
    assert final and dataset
    return CohortView(
        **dict(unlocking.view(session, cohort, final)),
        id=cohort.id,
        experiment_id=cohort.cohort_of,
        dataset_id=dataset.id,
        dataset_name=dataset.name,
        rows=cohort.rows["test"],
        findings=cohort.findings,
    )
