"""Runs against the baseline and each other, on the same validation rows."""

from collections.abc import Hashable, Sequence
from threading import Condition

from cachetools import LRUCache, cached
from sqlalchemy import func
from sqlalchemy.orm import Session

from lastlook.actions.lookups import find_baseline, find_experiment, find_run, find_scored_run
from lastlook.actions.training import validation
from lastlook.actions.training.ranking import best_first, visible_runs
from lastlook.protocol.comparison import lead_is_noise, stands, verdict
from lastlook.protocol.formatting import show_estimate, show_number
from lastlook.protocol.intervals import Estimate, difference
from lastlook.protocol.metrics import METRICS
from lastlook.protocol.task import ACTIVE
from lastlook.schemas.responses import Comparison, RunView, Standing, Versus
from lastlook.schemas.search import differing
from lastlook.store.files import Files
from lastlook.store.models import Run
from lastlook.store.workspace import Workspace


def _identity(session: Session, files: Files, run: Run, other: Run) -> Hashable:
    # A resumed run has other predictions, and then another score.
    return run.folds_file, run.id, run.score, other.id, other.score


@cached(LRUCache(4096), key=_identity, condition=Condition())
def _difference(session: Session, files: Files, run: Run, other: Run) -> Estimate | None:
    truth = validation.truth(files, run.experiment)
    first, second = (
        [validation.predictions(session, each, seed) for seed in each.seeds] for each in (run, other)
    )
    return difference(run.experiment.schema.metric, truth.y, first, second, truth.units)


def _versus(session: Session, files: Files, run: Run, other: Run) -> Versus:
    metric = run.experiment.schema.metric
    estimate = _difference(session, files, run, other)
    standing = verdict(metric, estimate)
    rival = "the baseline" if other.baseline else f"“{other.name}”"
    message = f"“{run.name}” {stands(standing)} {rival}"
    if estimate:
        message += f": the difference in validation {METRICS[metric].label} is {show_estimate(estimate)}"
    message += "."
    suggested = run if standing == "ahead" else other
    if standing == "tie":
        suggested, harder = sorted((other, run), key=lambda each: each.family.complexity)
        message += (
            f" Prefer the simpler “{suggested.name}”: a fit takes {_fit_time(suggested)}, "
            f"against {_fit_time(harder)}."
        )
    return Versus(
        run_id=run.id,
        other_id=other.id,
        metric=metric,
        difference=estimate,
        verdict=standing,
        suggested_id=suggested.id,
        message=message,
    )


def _fit_time(run: Run) -> str:
    return f"{show_number(run.seconds / run.fit_count, 2)}\N{NO-BREAK SPACE}s"


def compare(
    workspace: Workspace, experiment_id: int, run_ids: Sequence[int], baseline_id: int | None = None
) -> Comparison:
    with workspace.read() as session:
        experiment = find_experiment(session, experiment_id)
        runs = [find_run(session, id, experiment) for id in dict.fromkeys(run_ids)]
        if baseline_id is None:
            baseline = find_baseline(session, experiment_id)
        else:
            baseline = find_scored_run(session, baseline_id, experiment)
        scored = [run for run in runs if None not in (run.score, baseline.score) and run is not baseline]
        return Comparison(
            runs=[RunView.model_validate(run) for run in runs],
            baseline=RunView.model_validate(baseline),
            differing=differing([run.settings for run in runs]),
            versus=[_versus(session, workspace.files, run, baseline) for run in scored],
        )


def standing(workspace: Workspace, experiment_id: int) -> Standing:
    """The experiment's headline: its best run against its baseline."""
    with workspace.read() as session:
        experiment = find_experiment(session, experiment_id)
        baseline = find_baseline(session, experiment_id)
        candidates = visible_runs(experiment_id).filter_by(role="candidate")
        scored = candidates.where(Run.score.is_not(None))
        unfinished = visible_runs(experiment_id).where(Run.status.in_(ACTIVE))
        tries, active = (
            session.scalar(runs.with_only_columns(func.count())) or 0 for runs in (scored, unfinished)
        )
        best = scored.filter_by(archived=False).order_by(best_first(experiment), Run.id).limit(2)
        top = session.scalars(best).all()
        versus = (
            _versus(session, workspace.files, top[0], baseline)
            if top and baseline.score is not None
            else None
        )
        return Standing(
            baseline=RunView.model_validate(baseline),
            leader=RunView.model_validate(top[0]) if top else None,
            versus=versus,
            tries=tries,
            active=active,
            caution=_caution(session, workspace.files, top, versus, tries),
        )


def _caution(
    session: Session, files: Files, top: Sequence[Run], versus: Versus | None, tries: int
) -> str | None:
    if len(top) < 2 or versus is None or versus.difference is None:
        return None
    schema, sets = top[0].experiment.schema, top[0].experiment.rows
    rows = sets["validation"] + (sets["train"] if schema.folds > 1 else 0)
    setting = f"The best of {tries:,} tries on {rows:,} validation rows"
    leads = (versus.difference.value > 0) == METRICS[schema.metric].higher_is_better
    if leads and lead_is_noise(schema.metric, versus.difference, tries):
        return f"{setting} can lead the baseline by this much through luck: the lead is within the noise."
    if verdict(schema.metric, _difference(session, files, top[0], top[1])) == "tie":
        return f"{setting} leads the next, “{top[1].name}”, only within the noise. Either would do."
    return None
