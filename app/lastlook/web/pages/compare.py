"""Selected runs side by side. The address holds the selection."""

from statistics import fmean
from typing import Any

from fastapi import APIRouter, Request, Response

from lastlook.actions.data import experiments
from lastlook.actions.training import comparison
from lastlook.errors import LastlookError
from lastlook.families.registry import FAMILIES
from lastlook.protocol.settings import Settings
from lastlook.schemas.requests import MAX_COMPARED, Id
from lastlook.schemas.responses import RunView
from lastlook.web.dependencies import RunIds, Space
from lastlook.web.fields import fields_of
from lastlook.web.rendering import render

router = APIRouter()


@router.get("/experiments/{id}/compare")
def compare_page(
    request: Request, workspace: Space, id: Id, runs: RunIds, baseline_id: Id | None = None
) -> Response:
    with workspace.snapshot() as now:
        experiment, compared = experiments.get(now, id), comparison.compare(now, id, runs, baseline_id)
        own_baseline = comparison.compare(now, id, []).baseline
    if len({*runs, own_baseline.id}) > MAX_COMPARED:
        raise LastlookError(
            f"The baseline and {MAX_COMPARED - 1} runs can be compared at once. Select fewer."
        )
    families: list[type[Settings]] = [FAMILIES[run.model].settings for run in reversed(compared.runs)]
    return render(
        request,
        "compare.html",
        experiment=experiment,
        compared=compared,
        rivals={
            run.id: run for run in (own_baseline, compared.baseline, *compared.runs) if run.score is not None
        },
        own_baseline=own_baseline,
        versus={each.run_id: each for each in compared.versus},
        titles={name: field.title for family in families for name, field in fields_of(family).items()},
        seed_scores=[_seed_scores(run) for run in compared.runs if run.score is not None],
    )


def _seed_scores(run: RunView) -> dict[str, Any]:
    """Under cross-validation, a seed's score is the mean over its folds."""
    scores = [fmean(fit.score or 0 for fit in run.fits if fit.seed == seed) for seed in run.seeds]
    return run.model_dump(include={"id", "name", "baseline", "score", "seeds"}) | {"scores": scores}
