"""Runs declared together: from a grid and ranges, or as recommended."""

from collections.abc import Iterator
from functools import partial

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from lastlook.actions.lookups import find_experiment, find_search, fold_count, shape_of
from lastlook.actions.training import blends, launching, nested, recommended, runs
from lastlook.errors import ConflictError, OverBudgetError
from lastlook.families.candidates import Candidate
from lastlook.families.family import Shape
from lastlook.families.registry import FAMILIES, family_of
from lastlook.schemas.requests import SearchRequest
from lastlook.schemas.responses import SearchPreview, SearchView
from lastlook.schemas.search import describe, differing
from lastlook.store.files import Files
from lastlook.store.models import Run, Search
from lastlook.store.progress import overall_status
from lastlook.store.workspace import Workspace


def _candidates(request: SearchRequest, shape: Shape) -> list[Candidate]:
    """Each run is named after what sets it apart."""
    family = FAMILIES[request.model]
    seeds = family.declared_seeds(request.seeds)
    resolved = (family.resolve(point, shape) for point in request.points())
    distinct = list({settings.model_dump_json(): settings for settings in resolved}.values())
    varied = differing(distinct)
    return [
        Candidate(settings, seeds, f"{family.label}: {describe(settings, varied)}"[:200] if varied else None)
        for settings in distinct
    ]


def preview(workspace: Workspace, experiment_id: int, request: SearchRequest | None) -> SearchPreview:
    """Without a request, of the recommended search."""
    with workspace.read() as session:
        experiment = find_experiment(session, experiment_id)
        if request is None:
            candidates = [*recommended.next_round(session, experiment).candidates, blends.candidate([])]
        else:
            candidates = _candidates(request, shape_of(experiment))
        refusal, needed = None, {}
        try:
            launching.check(session, workspace.files, experiment, candidates)
        except ConflictError as conflict:
            refusal = str(conflict)
            needed = conflict.needed if isinstance(conflict, OverBudgetError) else {}
    fits = launching.fits_by_model(candidates, fold_count(experiment))
    names = [each.name or family_of(each.settings).label for each in candidates]
    return SearchPreview(
        runs=len(names), fits=fits.total(), fits_by_model=fits, names=names, refusal=refusal, needed=needed
    )


def launch(workspace: Workspace, experiment_id: int, request: SearchRequest) -> SearchView:
    with workspace.write() as session:
        experiment = find_experiment(session, experiment_id)
        candidates = _candidates(request, shape_of(experiment))
        launching.check(session, workspace.files, experiment, candidates)
        earlier = session.scalar(select(func.count()).where(Search.experiment_id == experiment_id)) or 0
        search = _add(session, experiment_id, request.name or f"Search {earlier + 1}")
        launching.launch(session, workspace, experiment, candidates, search_id=search.id)
    return get(workspace, search.id)


def launch_recommended(workspace: Workspace, experiment_id: int) -> SearchView:
    with workspace.write() as session:
        experiment = find_experiment(session, experiment_id)
        round = recommended.next_round(session, experiment)
        launching.check(session, workspace.files, experiment, [*round.candidates, blends.candidate([])])
        search = _add(session, experiment_id, round.name)
        launch_its = partial(launching.launch, session, workspace, experiment, search_id=search.id)
        members = [*round.earlier, *(run.id for run in launch_its(round.candidates, in_order=True))]
        launch_its([blends.candidate(members, f"Blend of {len(members)} runs")])
    return get(workspace, search.id)


def _add(session: Session, experiment_id: int, name: str) -> Search:
    session.add(search := Search(experiment_id=experiment_id, name=name))
    session.flush()
    return search


def get(workspace: Workspace, search_id: int) -> SearchView:
    with workspace.read() as session:
        return _view(session, workspace.files, find_search(session, search_id))


def list_all(workspace: Workspace, experiment_id: int) -> list[SearchView]:
    with workspace.read() as session:
        find_experiment(session, experiment_id)
        searches = session.scalars(select(Search).filter_by(experiment_id=experiment_id).order_by(Search.id))
        return [_view(session, workspace.files, search) for search in searches.all()]


def stop(workspace: Workspace, search_id: int) -> SearchView:
    with workspace.write() as session:
        find_search(session, search_id)
        runs.stop_runs(session, session.scalars(select(Run).filter_by(search_id=search_id)).all())
    return get(workspace, search_id)


def resume(workspace: Workspace, search_id: int) -> SearchView:
    with workspace.write() as session:
        search = find_search(session, search_id)
        if not (resumable := list(_resumable(session, search_id))):
            raise ConflictError(f"“{search.name}” has no stopped run that can be resumed.")
        runs.resume_runs(session, workspace, find_experiment(session, search.experiment_id), resumable)
    return get(workspace, search_id)


def can_resume(workspace: Workspace, search_id: int) -> bool:
    with workspace.read() as session:
        return any(_resumable(session, search_id))


def _resumable(session: Session, search_id: int) -> Iterator[Run]:
    own = select(Run).filter_by(search_id=search_id, role="candidate").order_by(Run.id)
    ended_early = session.scalars(own.where(Run.status.in_(("stopped", "failed")))).all()
    return (run for run in ended_early if not runs.resume_obstacle(session, run))


def _view(session: Session, files: Files, search: Search) -> SearchView:
    query = select(Run.id, Run.status, Run.fit_count).filter_by(search_id=search.id, role="candidate")
    members = session.execute(query.order_by(Run.id)).all()
    run_ids = [run.id for run in members]
    return SearchView(
        id=search.id,
        experiment_id=search.experiment_id,
        name=search.name,
        created_at=search.created_at,
        status=overall_status([run.status for run in members]),
        run_ids=run_ids,
        fits=sum(run.fit_count for run in members),
        nested=nested.view(session, files, search),
    )
