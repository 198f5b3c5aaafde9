"""Runs against the baseline and each other, on the same validation rows."""

from collections.abc import Hashable, Sequence
from threading import Condition

from cachetools import LRUCache, cached
from sqlalchemy import func
from sqlalchemy.orm import Session

from lastlook.actions.lookups import find_baseline, find_experiment, find_run, find_scored_run
from lastlook.actions.training import validation
from lastlook.actions.training.ranking import best_first, visible_runs
from lastlook.protocol.comparison import (
    Contender,
    advise,
    against,
    against_constant,
    is_undecidable,
    lead_is_noise,
    verdict,
)
from lastlook.protocol.formatting import show_number
from lastlook.protocol.intervals import Estimate, difference
from lastlook.protocol.metrics import METRICS
from lastlook.protocol.task import ACTIVE
from lastlook.schemas.responses import Comparison, RunView, Standing, Versus
from lastlook.schemas.search import differing
from lastlook.store.files import Files
from lastlook.store.models import Run
from lastlook.store.workspace import Workspace


def _identity(session: Session, files: Files, run: Run, other: Run | None) -> Hashable:
    # A resumed run has other predictions, and then another score.
    return run.folds_file, run.id, run.score, other and (other.id, other.score)


@cached(LRUCache(4096), key=_identity, condition=Condition())
def validation_difference(session: Session, files: Files, run: Run, other: Run | None) -> Estimate | None:
    """Without another run, from the constant guess."""
    truth = validation.truth(files, run.experiment)
    first, second = (
        [validation.predictions(session, each, seed) for seed in each.seeds] if each else [truth.constant]
        for each in (run, other)
    )
    return difference(run.experiment.schema.metric, truth.y, first, second, truth.units, folds=truth.folds)


def _versus(session: Session, files: Files, run: Run, other: Run) -> Versus:
    metric, floor = run.experiment.schema.metric, run.experiment.floor
    estimate = validation_difference(session, files, run, other)
    standing = verdict(metric, estimate)
    advice = advise(metric, (_contender(run), _contender(other)), standing, floor)
    doubt = against_constant(metric, run.name, validation_difference(session, files, run, None), floor)
    rival = "the baseline" if other.baseline else f"“{other.name}”"
    sentence = against(metric, rival, estimate, f" in validation {METRICS[metric].label}")
    constant = "" if doubt or floor is None else f" A constant guess has {show_number(floor)}."
    label = doubt.partition(":")[0] or ("No verdict" if is_undecidable(metric, estimate) else "")
    return Versus(
        run_id=run.id,
        other_id=other.id,
        metric=metric,
        difference=estimate,
        verdict=standing,
        floor=floor,
        caveat=label or None,
        suggested_id=(run, other)[advice.choice].id,
        learned=advice.learned,
        message=f"{doubt}{'It' if doubt else f'“{run.name}”'} {sentence}{constant} {advice.reason}".strip(),
    )


def _contender(run: Run) -> Contender:
    return Contender(
        run.name, run.score or 0, run.family.complexity, (run.spread or 0) / len(run.seeds) ** 0.5
    )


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


def standing(workspace: Workspace, experiment_id: int, search_id: int | None = None) -> Standing:
    """The headline of an experiment, or of one of its searches: the best run against the baseline."""
    with workspace.read() as session:
        experiment = find_experiment(session, experiment_id)
        baseline = find_baseline(session, experiment_id)
        among = visible_runs(experiment_id)
        if search_id is not None:
            among = among.filter_by(search_id=search_id)
        candidates = among.filter_by(role="candidate")
        scored = candidates.where(Run.score.is_not(None))
        unfinished = among.where(Run.status.in_(ACTIVE))
        untried = candidates.filter_by(status="stopped", score=None)
        launched, dropped, active = (
            session.scalar(runs.with_only_columns(func.count())) or 0
            for runs in (candidates, untried, unfinished)
        )
        tries = launched - dropped
        best = scored.filter_by(archived=False).order_by(best_first(experiment), Run.id)
        top = session.scalars(best.limit(2)).all()
        suggested, versus, caution = baseline, None, None
        if top and baseline.score is not None:
            blend = session.scalar(best.where(Run.weights.is_not(None)).limit(1))
            is_safer = blend is not None and _is_safer(session, workspace.files, blend, top[0], baseline)
            contender = blend if blend and is_safer else top[0]
            versus = _versus(session, workspace.files, contender, baseline)
            suggested = contender if versus.suggested_id == contender.id else baseline
            caution = _caution(session, workspace.files, top, versus, tries)
        elif not top and (archived := session.scalars(scored.with_only_columns(Run.name)).all()):
            caution = (
                f"The only run with a score, “{archived[0]}”, is archived."
                if len(archived) == 1
                else f"All {len(archived):,} runs with a score are archived."
            )
        return Standing(
            baseline=RunView.model_validate(baseline),
            leader=RunView.model_validate(top[0]) if top else None,
            suggested=RunView.model_validate(suggested),
            versus=versus,
            tries=tries,
            active=active,
            caution=caution,
        )


def _is_safer(session: Session, files: Files, blend: Run, leader: Run, baseline: Run) -> bool:
    """Over time, the winner of one period seldom wins the next."""
    schema = blend.experiment.schema
    if blend is leader or not schema.split.in_order:
        return False
    is_advised = _versus(session, files, blend, baseline).suggested_id == blend.id
    return (
        is_advised
        and verdict(schema.metric, validation_difference(session, files, blend, leader)) != "behind"
    )


def _caution(
    session: Session, files: Files, top: Sequence[Run], versus: Versus | None, tries: int
) -> str | None:
    if tries < 2 or versus is None or versus.difference is None:
        return None
    if versus.run_id != top[0].id:
        return (
            f"“{top[0].name}” ranks first, but only within the noise. With rows in order, "
            "one period's winner seldom wins the next, so the blend is the safer choice."
        )
    schema, sets = top[0].experiment.schema, top[0].experiment.rows
    rows = sets["validation"] + (sets["train"] if schema.folds > 1 else 0)
    setting = f"The best of {tries:,} tries on {rows:,} validation rows"
    leads = (versus.difference.value > 0) == METRICS[schema.metric].higher_is_better
    if leads and lead_is_noise(schema.metric, versus.difference, tries):
        return f"{setting} can lead the baseline by this much through luck: the lead is within the noise."
    if top[1:] and verdict(schema.metric, validation_difference(session, files, top[0], top[1])) == "tie":
        return f"{setting} leads the next, “{top[1].name}”, only within the noise. Either would do."
    return None
