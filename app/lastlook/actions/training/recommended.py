"""What the recommended search would launch now. It repeats no run that the experiment has."""

from itertools import count
from typing import NamedTuple

from sqlalchemy.orm import Session

from lastlook.actions.lookups import shape_of
from lastlook.actions.training.ranking import visible_runs
from lastlook.families.blend import MAX_MEMBERS
from lastlook.families.candidates import Candidate, recommended_search
from lastlook.store.models import Experiment, Run


class Round(NamedTuple):
    """Its blend takes the new `candidates`, and the `earlier` runs that it would have repeated."""

    number: int
    candidates: list[Candidate]
    earlier: list[int]

    @property
    def name(self) -> str:
        return "Recommended search" + f", round {self.number}" * (self.number > 1)


def next_round(session: Session, experiment: Experiment) -> Round:
    earlier: list[int] = []
    for number in count(1):
        wanted = {
            each.settings.model_dump_json(): each for each in recommended_search(shape_of(experiment), number)
        }
        alike = visible_runs(experiment.id).where(
            Run.settings.in_([each.settings for each in wanted.values()])
        )
        for run in session.scalars(alike.order_by(Run.id)):
            # One that was stopped before it had a score has not been tried yet.
            is_tried = run.status != "stopped" or run.score is not None
            if is_tried and (key := run.settings.model_dump_json()) in wanted:
                del wanted[key]
                earlier += [] if run.archived else [run.id]
        if wanted:
            break
    return Round(number, list(wanted.values()), earlier[: MAX_MEMBERS - len(wanted)])
