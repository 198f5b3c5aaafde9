"""From candidates to queued stacks: checks, run and fit rows, jobs."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from lastlook import machine
from lastlook.actions import consent
from lastlook.actions.lookups import IS_VISIBLE, VISIBLE_ROLES, find_final, fold_count, shape_of
from lastlook.actions.training import budgets
from lastlook.errors import LastlookError
from lastlook.families.candidates import Candidate
from lastlook.families.family import Shape
from lastlook.families.registry import family_of
from lastlook.protocol.settings import Settings
from lastlook.store import queue
from lastlook.store.files import Files
from lastlook.store.models import Experiment, Fit, Job, Role, Run
from lastlook.store.workspace import Workspace

MAX_LAUNCH_FITS = 10_000
MAX_CHECKPOINT_BYTES = 400 * 2**20
# Below this, a second stack on another core costs more in overhead than it saves.
FEWEST_FITS_A_CORE = 4


@dataclass(frozen=True)
class Folds:
    """The rows that a launch trains on."""

    file: str
    count: int


def fits_by_model(candidates: Sequence[Candidate], folds: int) -> Counter[str]:
    fits = Counter[str]()
    for candidate in candidates:
        fits[candidate.settings.model] += len(candidate.seeds) * folds
    return fits


def check(session: Session, files: Files, experiment: Experiment, candidates: Sequence[Candidate]) -> None:
    """Whether a user may launch these."""
    consent.refuse_if_replaced(session, files, experiment)
    for candidate in candidates:
        candidate.settings.check(experiment.schema.task)
        check_memory(experiment, candidate.settings)
    wanted = fits_by_model(candidates, fold_count(experiment))
    _check_count(wanted.total())
    budgets.check(session, experiment, wanted)


def launch(
    session: Session,
    workspace: Workspace,
    experiment: Experiment,
    candidates: Sequence[Candidate],
    *,
    role: Role = "candidate",
    search_id: int | None = None,
    folds: Folds | None = None,
    in_order: bool = False,
) -> list[Run]:
    runs = add_runs(session, experiment, candidates, role=role, search_id=search_id, folds=folds)
    queue_fits(session, workspace, experiment, [fit for run in runs for fit in run.fits], in_order=in_order)
    return runs


def add_runs(
    session: Session,
    experiment: Experiment,
    candidates: Sequence[Candidate],
    *,
    role: Role,
    search_id: int | None = None,
    folds: Folds | None = None,
) -> list[Run]:
    folds = folds or Folds(experiment.folds_file, fold_count(experiment))
    _check_count(fits_by_model(candidates, folds.count).total())
    after_test = role in VISIBLE_ROLES and find_final(session, experiment.id) is not None
    earlier = session.scalar(select(func.count()).where(Run.experiment_id == experiment.id, IS_VISIBLE)) or 0
    runs = [
        Run(
            experiment_id=experiment.id,
            search_id=search_id,
            role=role,
            name=candidate.name or f"{family_of(candidate.settings).label} {number}",
            after_test=after_test,
            model=candidate.settings.model,
            settings=candidate.settings,
            seeds=candidate.seeds,
            folds_file=folds.file,
            fit_count=len(candidate.seeds) * folds.count,
            fixed_epochs=candidate.fixed_epochs,
            fits=[Fit(seed=seed, fold=fold) for seed in candidate.seeds for fold in range(folds.count)],
        )
        for number, candidate in enumerate(candidates, earlier)
    ]
    session.add_all(runs)
    return runs


def queue_fits(
    session: Session,
    workspace: Workspace,
    experiment: Experiment,
    fits: Sequence[Fit],
    then: Job | None = None,
    in_order: bool = False,
) -> None:
    """One job for each stack. `then` joins the launch and waits for them all.

    Stacks take turns, so that all curves grow at once, unless they are to finish `in_order`.
    """
    stacks = _stacks(experiment, fits, workers=len(workspace.heartbeats.alive()))
    jobs = [
        Job(kind="blend", experiment_id=experiment.id, payload={"after": members})
        if (members := stack[0].run.member_ids)
        else Job(kind="train", experiment_id=experiment.id, payload={"in_order": in_order})
        for stack in stacks
    ]
    queue.enqueue(session, [*jobs, then] if then else jobs)
    for job, stack in zip(jobs, stacks, strict=True):
        for fit in stack:
            fit.job = job
    session.flush()


def _stacks(experiment: Experiment, fits: Sequence[Fit], workers: int) -> list[list[Fit]]:
    groups = defaultdict(list)
    # By fold, so that the fits of a stack share their rows.
    for fit in sorted(fits, key=lambda fit: fit.fold):
        groups[fit.run if fit.run.member_ids else fit.run.family.stack_key(fit.run.settings)].append(fit)
    stacks = []
    for group in groups.values():
        if (run := group[0].run).member_ids:
            stacks.append(group)
            continue
        needed = math.ceil(len(group) / run.family.stack_size(run.settings, _size(experiment)))
        count = max(needed, min(workers // len(groups), len(group) // FEWEST_FITS_A_CORE))
        stacks += [group[len(group) * i // count : len(group) * (i + 1) // count] for i in range(count)]
    return stacks


def _size(experiment: Experiment) -> Shape:
    """With all the rows that a fold or refit can train on."""
    return replace(shape_of(experiment), rows=experiment.rows["train"] + experiment.rows["validation"])


def _check_count(fits: int) -> None:
    if fits > MAX_LAUNCH_FITS:
        raise LastlookError(
            f"This would launch {fits:,} fits, and the limit is {MAX_LAUNCH_FITS:,}. "
            "Use fewer runs, seeds or folds."
        )


def check_memory(experiment: Experiment, settings: Settings, *, is_baseline: bool = False) -> None:
    family, shape = family_of(settings), _size(experiment)
    limits = [
        ("of memory", family.memory_needed(settings, shape), machine.memory() // 2),
        ("for its checkpoint", family.checkpoint_bytes(settings, shape), MAX_CHECKPOINT_BYTES),
    ]
    for what, needed, allowed in limits:
        if needed > allowed:
            fit, advice = "One fit", "Choose a smaller model or fewer features."
            if is_baseline:
                fit = f"The columns become {shape.width:,} inputs, so even the baseline"
                advice = (
                    "Leave out columns, above all categories with many values, or use fewer rows or classes."
                )
            raise LastlookError(
                f"{fit} would need about {needed / 2**30:.1f} GB {what}, and {allowed / 2**30:.1f} GB is "
                f"the most that it can have here. {advice}",
                "exclude" if is_baseline else family.size_setting,
            )
