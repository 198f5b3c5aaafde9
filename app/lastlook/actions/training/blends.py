"""Launching a blend. A worker chooses its weights once none of its members is training."""

from collections.abc import Iterable

from sqlalchemy import select
from sqlalchemy.orm import Session

from lastlook.actions.lookups import IS_VISIBLE, find_experiment, find_run, find_scored_run
from lastlook.actions.training import launching
from lastlook.errors import ConflictError, LastlookError
from lastlook.families.blend import MAX_MEMBERS, BlendSettings
from lastlook.families.candidates import Candidate
from lastlook.protocol.task import ACTIVE
from lastlook.schemas.requests import BlendRequest
from lastlook.schemas.responses import RunView
from lastlook.store.models import Run
from lastlook.store.workspace import Workspace


def candidate(member_ids: Iterable[int], name: str | None = None) -> Candidate:
    return Candidate(BlendSettings(members=sorted(member_ids)), [0], name)


def launch(workspace: Workspace, experiment_id: int, request: BlendRequest) -> RunView:
    with workspace.write() as session:
        experiment = find_experiment(session, experiment_id)
        chosen = [find_run(session, id, experiment) for id in request.run_ids]
        for run in chosen:
            if run.family.outside:
                raise ConflictError(
                    f"“{run.name}” was trained outside, so a blend could not predict with it."
                )
            if run.status not in ACTIVE:
                find_scored_run(session, run.id)
        members = {id for run in chosen for id in run.member_ids or [run.id]}
        if not 2 <= len(members) <= MAX_MEMBERS:
            raise LastlookError(f"A blend takes 2 to {MAX_MEMBERS} runs, and this has {len(members)}.")
        blend = candidate(members, request.name)
        launching.check(session, workspace.files, experiment, [blend])
        [run] = launching.launch(session, workspace, experiment, [blend])
        return RunView.model_validate(run)


def resting_on(session: Session, run: Run) -> Run | None:
    """A blend whose score and weights hold only for this run's models as they are."""
    weighted = select(Run).where(Run.experiment_id == run.experiment_id, IS_VISIBLE, Run.weights.is_not(None))
    blends = session.scalars(weighted).all()
    return next((each for each in blends if dict(each.members).get(run.id)), None)
