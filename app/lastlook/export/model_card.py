"""A bundle's README: what the model is for, how good it is, and where it stops being so."""

from collections.abc import Iterator

from lastlook.export.bundle import Card
from lastlook.families.registry import family_of
from lastlook.protocol.formatting import counted, joined, listed, show_estimate, show_number
from lastlook.protocol.metrics import METRICS
from lastlook.tables.read.numbers import FRACTION, HOURS_FIRST, MINUTES_FIRST

UNIT_WORDS = {HOURS_FIRST: "seconds", MINUTES_FIRST: "seconds", FRACTION: "fractions of 1"}
USE = """\
    lastlook predict THIS.zip NEW_ROWS.csv -o predictions.csv
    lastlook serve-model THIS.zip
    lastlook reproduce THIS.zip ORIGINAL_TABLE.csv
    python -c "import lastlook; print(lastlook.load('THIS.zip').predict('NEW_ROWS.csv'))"
"""
FILES = """\
    manifest.json      The format's version, and the SHA-256 of every other file.
    model.json         Features and their ranges, classes, settings, seeds, scores, package versions.
    rows.safetensors   The row numbers of each set and fold, counting data rows from 0.
    preprocessing/     What was learned about the columns from each fold's training rows.
    weights/           The kept weights of each fit. The model is the mean of their predictions.
    checkpoints/       For a stopped fit only: its last weights and optimiser state.
    members/           For a blend: those folders for each of its runs. model.json gives their weights.

Nothing here is pickled, and no code in it is run.
"""


def model_card(card: Card) -> str:
    sections = {
        f"Model card: {card.run!r} of {card.experiment!r}": _model(card),
        "Columns, with their training ranges": _columns(card),
        "Test result": _result(card),
        "Limits": _limits(card),
        "Use": USE.splitlines(),
        "Files": FILES.splitlines(),
    }
    return "\n".join(
        f"{title}\n{'=' * len(title)}\n\n" + "".join(f"{line}\n" for line in lines)
        for title, lines in sections.items()
    )


def _model(card: Card) -> Iterator[str]:
    design = card.design
    outcome = f"one of {listed(design.classes, 30)}" if design.classes else "a number"
    yield f"Target: {design.target!r}, {outcome}."
    if len(design.classes) == 2:
        yield f"A row is called {design.classes[1]!r} when its probability is above {card.threshold:g}."
    methods = dict.fromkeys(family_of(part.settings).method(design.task) for part in card.parts.values())
    averaged = f", averaged over {len(card.entries):,} fits" * (len(card.entries) > 1)
    yield f"Method: {joined(methods)}{averaged}."
    yield f"Data: {card.source.name!r}, {counted(card.source.rows)}. Split: {design.split.method}."
    if card.validation_score is not None:
        score = f"{METRICS[design.metric].label} {show_number(card.validation_score)}"
        yield f"Validation {score}. That score chose the model, so it flatters it."


def _columns(card: Card) -> Iterator[str]:
    return (f"    {name!r}: {described(card, name)}" for name in card.design.features)


def described(card: Card, name: str) -> str:
    """A feature's kind and unit, and what training saw of it."""
    unit = card.reading.units.get(name)
    parts: list[str] = [card.design.features[name], f"in {UNIT_WORDS.get(unit, unit)}" if unit else ""]
    if card.domain and (seen := card.domain.columns.get(name)):
        parts.append(seen.span if seen.ends else listed(seen.levels or [], 20))
        parts.append(f"up to {seen.most_atoms} atoms" * bool(seen.most_atoms))
        parts.append(f"{seen.missing:.1%} missing" * bool(seen.missing))
    return ", ".join(filter(None, parts))


def _result(card: Card) -> Iterator[str]:
    if card.test is None:
        yield "None. This is not an experiment's final model, so no test result belongs to it."
        return
    yield f"On {card.tested_on or 'the test rows'}:\n"
    yield from (f"    {METRICS[name].label}: {show_estimate(each)}" for name, each in card.test.items())
    if card.coverage:
        yield f"    coverage of the 90% prediction intervals: {show_estimate(card.coverage)}"
    if card.freshness:
        verdict = "The test was fresh." if card.freshness.fresh else "Not a fresh test."
        yield f"\n{verdict} {card.freshness.describe()}"


def _limits(card: Card) -> Iterator[str]:
    yield from (f"- {note}" for note in card.notes)
    yield "- Scores hold for rows from the same source as the table. Other places and times may do worse."
    yield "- A row with an unseen category or a value far outside its range gets a `warning`. Each column is"
    yield "  checked alone, so a new combination of ordinary values gets none."
    if card.margin is not None:
        yield "- `low` to `high` holds the true value for about 90% of all rows, not of each kind of row."
    yield "- The model has learned associations. It does not say what changing a column would cause."
