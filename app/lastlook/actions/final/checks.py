"""What a plan's one look can show, worked out from the development rows and the split alone."""

import math
from collections.abc import Iterator

import numpy as np
from sqlalchemy.orm import Session

from lastlook.actions.training import validation
from lastlook.actions.training.comparison import validation_difference
from lastlook.protocol.comparison import against_constant, verdict
from lastlook.protocol.formatting import joined, show_number
from lastlook.protocol.intervals import Estimate, count_units, estimates, is_unbounded, student
from lastlook.protocol.metrics import METRICS
from lastlook.protocol.plan import Plan, show_test_rows
from lastlook.schemas.results import Check
from lastlook.store.files import Files
from lastlook.store.models import Experiment, Run

FEW_UNITS = 20
# The least that Collins, Ogundimu and Altman (2016) advise for a validation.
FEW_EVENTS = 100


def checks(session: Session, files: Files, experiment: Experiment, plan: Plan) -> Iterator[Check]:
    schema, rows, units = experiment.schema, experiment.rows["test"], plan.units or 0
    truth, label = validation.truth(files, experiment), METRICS[schema.metric].label
    run, *baseline = (session.get_one(Run, entrant.run_id) for entrant in plan.entrants)

    message = f"The result will rest on {show_test_rows(schema.split, rows, units)}"
    message += (
        f", which count as {units:,} independent units." if units < rows else ", each an independent unit."
    )
    yield Check(
        kind="units", message=message + " That is few." * (units < FEW_UNITS), warning=units < FEW_UNITS
    )

    if schema.classes:
        expected = np.bincount(truth.y, minlength=len(schema.classes)) / len(truth.y) * rows
        rarest = int(expected.argmin())
        counted = sorted({rarest, 1}, reverse=True) if len(schema.classes) == 2 else [rarest]
        events = joined(f"{expected[c]:,.0f} of “{schema.classes[c]}”" for c in counted)
        message = f"Expect about {events} among them."
        is_few = bool(expected[rarest] < FEW_EVENTS)
        yield Check(
            kind="events",
            message=message + f" Under {FEW_EVENTS} of a class leaves its figures uncertain." * is_few,
            warning=is_few,
        )

    def margins_in_test(estimate: Estimate | None) -> tuple[float, float] | None:
        """Widths shrink with the root of the rows, and few units have a larger quantile."""
        if estimate is None or estimate.low is None or estimate.high is None or units < 2:
            return None
        quantiles = student(units - 1) / student(count_units(len(truth.y), truth.units) - 1)
        factor = math.sqrt(len(truth.y) / schema.repeats / rows) * quantiles
        return factor * (estimate.value - estimate.low), factor * (estimate.high - estimate.value)

    prediction = validation.mean_prediction(session, run, plan.chosen.seeds)
    own = estimates(schema.task, truth.y, prediction, truth.units, plan.threshold).get(schema.metric)
    is_open = is_unbounded(schema.metric, rows, plan.chosen.heaviness)
    if is_open:
        message = (
            f"A few very large errors decide the {label}, so its interval will have no end on the bad side."
        )
        yield Check(kind="width", message=message + " A log scale may give it both.", warning=True)
    elif own and (margins := margins_in_test(own)):
        width = show_number(sum(margins), 2)
        message = f"Expect an interval for the {label} about {width} wide."
        yield Check(kind="width", message=message, warning=False)
    else:
        yield Check(
            kind="width", message="There are too few independent units for an interval.", warning=True
        )

    for rival in baseline:
        lead = validation_difference(session, files, run, rival)
        if is_open or lead is None or (margins := margins_in_test(lead)) is None:
            message = f"The test cannot be expected to show a lead over “{rival.name}”, however large."
            yield Check(kind="difference", message=message, warning=True)
            continue
        least = margins[0] if lead.value > 0 else margins[1]
        outcome = "a tie" if abs(lead.value) <= least else "a verdict"
        message = (
            f"The smallest difference from “{rival.name}” that the test could show is about "
            f"{show_number(least, 2)}. On the validation rows they differ by "
            f"{show_number(abs(lead.value), 2)}, so expect {outcome}."
        )
        yield Check(kind="difference", message=message, warning=outcome == "a tie")

    over_floor, floor = validation_difference(session, files, run, None), experiment.floor
    if floor is not None and run.score is not None:
        doubt = against_constant(schema.metric, run.name, over_floor, floor).strip()
        verb = "beats" if verdict(schema.metric, over_floor) == "ahead" else "leads, without a verdict,"
        scores = f"{label} {show_number(run.score)} against {show_number(floor)}"
        yield Check(
            kind="constant",
            message=doubt or f"On the validation rows it {verb} a constant guess: {scores}.",
            warning=bool(doubt),
        )
