"""Drawing up a plan, and saying in words what it will do."""

import hashlib
from collections.abc import Mapping
from datetime import timedelta
from statistics import median_high
from typing import Any

from sqlalchemy.orm import Session

from lastlook.actions import consent
from lastlook.actions.final.checks import checks
from lastlook.actions.lookups import find_baseline, find_experiment, find_scored_run, fold_count
from lastlook.actions.training import validation
from lastlook.actions.training.runs import check_threshold
from lastlook.errors import ConflictError, LastlookError
from lastlook.families.family import Family
from lastlook.protocol.conformal import margin_of
from lastlook.protocol.formatting import counted, joined, listed
from lastlook.protocol.intervals import count_units, heaviness, resampling_units
from lastlook.protocol.plan import Entrant, Freshness, Plan, show_test_rows
from lastlook.schemas.requests import PlanRequest, SeedChoice
from lastlook.schemas.results import PlanView
from lastlook.store import ledger
from lastlook.store.columns import now
from lastlook.store.files import Files
from lastlook.store.models import Experiment, Run
from lastlook.store.rows import columns_of_test, load_split
from lastlook.store.workspace import Workspace

REPEAT_HOLDS = timedelta(hours=1)


def draw_up(session: Session, files: Files, experiment: Experiment, request: PlanRequest) -> Plan:
    """The request with every default decided."""
    chosen = find_scored_run(session, request.run_id, experiment)
    baseline_id = (
        find_baseline(session, experiment.id).id if request.baseline_id is None else request.baseline_id
    )
    baseline = find_scored_run(session, baseline_id, experiment)
    # In order, no fold trains on the latest rows, which say the most about the next ones.
    loops = [run for run in (chosen, baseline) if run.family.outside and run.family.iterative]
    refit = experiment.schema.split.in_order and not loops if request.refit is None else request.refit
    if refit and loops:
        raise LastlookError(f"“{loops[0].name}” is an outside loop, which cannot be refitted.", "refit")
    if request.epochs is not None and (not refit or not chosen.family.iterative):
        raise LastlookError(
            "An epoch count is only for refitting a model that has epochs. Leave it out.", "epochs"
        )
    if request.threshold is not None:
        check_threshold(experiment)
    columns = columns_of_test(files, experiment)
    if unknown := [name for name in request.subgroups if name not in columns]:
        raise LastlookError(f"The test rows have no column {listed(unknown)}.", "subgroups")
    y = validation.truth(files, experiment).y

    def entrant(run: Run, epochs: int | None) -> Entrant:
        made = _entrant(run, request.seeds, refit, epochs)
        prediction = validation.mean_prediction(session, run, made.seeds)
        made.heaviness = heaviness(experiment.schema.task, y, prediction)
        made.margin = margin_of(experiment.schema, y, prediction)
        return made

    return Plan(
        chosen=entrant(chosen, request.epochs),
        baseline=None if baseline is chosen else entrant(baseline, None),
        subgroups=[name for name in columns if name in request.subgroups],
        units=count_test_units(files, experiment),
        refit=refit,
        seeds=request.seeds,
        threshold=request.threshold or chosen.threshold,
    )


def subgroup_columns(workspace: Workspace, experiment_id: int) -> list[str]:
    with workspace.read() as session:
        experiment = find_experiment(session, experiment_id)
        return [
            name for name in columns_of_test(workspace.files, experiment) if name != experiment.schema.target
        ]


def count_test_units(files: Files, experiment: Experiment) -> int:
    split = load_split(files, experiment)
    return count_units(
        len(split.test), resampling_units(experiment.schema.split.method, split.units[split.test])
    )


def _entrant(run: Run, seeds: SeedChoice, refit: bool, epochs: int | None, weight: float = 1.0) -> Entrant:
    if run.member_ids:
        members = [_entrant(part, "all", refit, None, weight) for part, weight, _ in run.parts(seeds)]
        return Entrant(run_id=run.id, seeds=run.seeds, kept_epochs=[], refit_epochs=None, members=members)
    return Entrant(
        run_id=run.id,
        seeds=run.seeds if seeds == "all" else run.seeds[:1],
        kept_epochs=[fit.best_epoch or 1 for fit in run.fits_of(seeds)],
        refit_epochs=(epochs or median_high(fit.best_epoch or 1 for fit in run.fits)) if refit else None,
        outside=run.family.outside,
        weight=weight,
    )


def digest(plan: Plan, freshness: Freshness) -> str:
    shown = f"{plan.model_dump_json()} {freshness.developed} {freshness.opened} {freshness.uncertain}"
    return hashlib.sha256(shown.encode()).hexdigest()[:32]


def unrepeated(session: Session, plan: Plan) -> list[Run]:
    runs = [session.get_one(Run, entrant.run_id) for entrant in plan.entrants if entrant.outside]
    return [run for run in runs if run.repeated_at is None or now() - run.repeated_at > REPEAT_HOLDS]


def refuse_unrepeated(session: Session, plan: Plan) -> None:
    if runs := unrepeated(session, plan):
        raise ConflictError(
            f"“{runs[0].name}” was trained outside. Its model must first repeat its validation predictions, "
            "in the script that holds it or with a file on the page. Nothing was opened."
        )


def preview(workspace: Workspace, experiment_id: int, request: PlanRequest) -> PlanView:
    with workspace.read() as session:
        experiment = find_experiment(session, experiment_id)
        plan = draw_up(session, workspace.files, experiment, request)
        consent.refuse_if_replaced(session, workspace.files, experiment)
        freshness = ledger.freshness(session, workspace.files, experiment)
        return PlanView(
            plan=plan,
            steps=steps(session, experiment, plan),
            checks=list(checks(session, workspace.files, experiment, plan)),
            freshness=freshness,
            fresh=freshness.fresh,
            digest=digest(plan, freshness),
            unrepeated=[run.id for run in unrepeated(session, plan)],
        )


def steps(session: Session, experiment: Experiment, plan: Plan) -> list[str]:
    lines = [f"Score {_describe(session, experiment, plan.chosen)}."]
    if plan.baseline:
        lines.append(f"Compare it with {_describe(session, experiment, plan.baseline)}.")
    if len(classes := experiment.schema.classes) == 2:
        lines.append(f"Call a row “{classes[1]}” when its probability is above {plan.threshold:g}.")
    if plan.subgroups:
        lines.append(f"Also score the rows by {joined(f'“{name}”' for name in plan.subgroups)}.")
    rows = show_test_rows(experiment.schema.split, experiment.rows["test"], plan.units)
    lines.append(f"Open the {rows} once. No other model is ever scored on them.")
    if any(entrant.outside for entrant in plan.entrants):
        lines.append("Hand out their features, without the target, and score the first complete answer.")
    return lines


def _describe(session: Session, experiment: Experiment, entrant: Entrant) -> str:
    run = session.get_one(Run, entrant.run_id)
    if members := entrant.members:
        weighted = (f"{each.weight:.0%} “{session.get_one(Run, each.run_id).name}”" for each in members)
        made = how_blended(entrant, experiment.rows, fold_count(experiment))
        return f"“{run.name}”, which is {joined(weighted)}, {made}"
    made = how_made(entrant, run.family, experiment.rows, fold_count(experiment))
    return f"“{run.name}”, {'trained outside Lastlook and ' * entrant.outside}{made}"


def how_blended(entrant: Entrant, rows: Mapping[str, int], folds: int) -> str:
    made = _rows_used(entrant.members[0], rows, folds)
    return f"each {made}" + ", with all its seeds" * any(len(each.seeds) > 1 for each in entrant.members)


def _rows_used(entrant: Entrant, rows: Mapping[str, int], folds: int) -> str:
    if entrant.refit_epochs:
        return f"refitted on all {rows['train'] + rows['validation']:,} training and validation rows"
    if folds > 1:
        return f"taken as the average of its {folds} cross-validation models"
    return f"kept as fitted on the {rows['train']:,} training rows"


def how_made(entrant: Entrant, family: Family[Any], rows: Mapping[str, int], folds: int) -> str:
    """How a final model comes from its run, for the plan and the methods paragraph alike."""
    made = _rows_used(entrant, rows, folds)
    if family.iterative and entrant.refit_epochs:
        made += f" for {counted(entrant.refit_epochs, family.epoch)}, without early stopping"
    elif family.iterative and len(entrant.kept_epochs) == 1:
        made += f" and restored to {family.epoch} {entrant.kept_epochs[0]:,}"
    if len(entrant.seeds) > 1:
        return f"{made}, with predictions averaged over {len(entrant.seeds)} seeds declared in advance"
    return (
        f"{made}, with its first declared seed ({entrant.seeds[0]})"
        if family.seeded and not entrant.outside
        else made
    )
