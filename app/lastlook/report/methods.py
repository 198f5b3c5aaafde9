"""The methods paragraph: what was done, in sentences that a paper can take as they are."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from lastlook.actions.final.plans import how_blended, how_made
from lastlook.families.registry import BASELINE_FAMILY, FAMILIES, encoding_of
from lastlook.protocol.formatting import counted, joined, show_estimate, show_number, show_value
from lastlook.protocol.metrics import METRICS
from lastlook.protocol.plan import Entrant
from lastlook.protocol.preprocessing.words import MAX_WORDS
from lastlook.protocol.settings import Settings, StoppingSettings
from lastlook.protocol.task import Task
from lastlook.schemas.report import ReportData, TriedRun
from lastlook.schemas.responses import ExperimentView
from lastlook.schemas.results import FinalView
from lastlook.tables import chem

KIND_WORDS = {
    "number": "numeric",
    "category": "categorical",
    "text": "categorical",
    "date": "date",
    "smiles": "SMILES",
}
PACKAGES = {
    "lastlook": "Lastlook",
    "python": "Python",
    "torch": "PyTorch",
    "scikit-learn": "scikit-learn",
    "rdkit": "RDKit",
}


def methods(record: ReportData) -> str:
    sentences = [_data(record), *_split(record), *_preprocessing(record), *_development(record)]
    if record.final:
        sentences += [*_plan(record, record.final), *_test(record, record.final)]
    else:
        sentences.append("The test rows have not been opened, and no test result is reported.")
    return " ".join([*sentences, *_disclosures(record), *_software(record)])


def titled_settings(settings: Settings, task: Task) -> dict[str, str]:
    """The settings that affect this task, under the titles of their declarations."""
    fields = type(settings).model_fields
    shown = {
        fields[name].title or name: show_value(getattr(settings, name)) for name in settings.names_for(task)
    }
    return {title: value for title, value in shown.items() if value}


def show_settings(titled: Iterable[tuple[str, str]]) -> str:
    # A title such as "C" or "L2 penalty" keeps its capital.
    return ", ".join(
        f"{title[0].lower() + title[1:] if title[1:2].islower() else title} {value}"
        for title, value in titled
    )


def show_split(experiment: ExperimentView) -> str:
    split, column = experiment.split, f"“{experiment.split.column}”"
    randomly = f"at random (seed {split.seed})"
    roughly = " and stratified by class as far as that allowed" if experiment.classes else ""
    how = {
        "random": f"{randomly}{', stratified by class' if experiment.classes else ''}",
        "ordered": "in file order, with the last rows for testing",
        "group": f"{randomly}, with each value of {column} kept in one set{roughly}",
        "time": f"in order of {column}, with the latest rows for testing",
        "scaffold": f"{randomly}, with each Bemis–Murcko scaffold kept in one set{roughly}",
        "column": f"with the test rows marked in the column {column}",
    }[split.method]
    if experiment.test_dataset_name is None:
        return how
    others = f"as the column {column} says" if split.method == "column" else how.partition(", with the l")[0]
    return f"with {experiment.test_dataset_name} as the test set, and the other rows divided {others}"


def _times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")


def _data(record: ReportData) -> str:
    experiment = record.experiment
    kinds = Counter(
        "free-text" if name in experiment.texts else KIND_WORDS[kind]
        for name, kind in experiment.kinds.items()
    )
    features = f"{joined(f'{n:,} {kind}' for kind, n in kinds.items())} feature{'s' * (kinds.total() > 1)}"
    aim = f"{len(experiment.classes)} classes" if experiment.classes else "regression"
    if experiment.positive_class is not None:
        aim += f", with “{experiment.positive_class}” as positive"
    source, unused = record.source, experiment.rows["unused"]
    total, files = source.rows + source.test_rows, joined(filter(None, [source.name, source.test_name]))
    rows = f"{total - unused:,} of the " * bool(unused) + f"{total:,} rows"
    return f"We predicted “{experiment.target}” ({aim}) from {features}, using {rows} of {files}."


def _development_rows(experiment: ExperimentView) -> int:
    return experiment.rows["train"] + experiment.rows["validation"]


def _split(record: ReportData) -> Iterator[str]:
    experiment, rows = record.experiment, record.experiment.rows
    if experiment.folds == 1:
        parts = f"{rows['train']:,} training, {rows['validation']:,} validation"
    else:
        parts = f"{_development_rows(experiment):,} development"
    yield f"They were split into {parts} and {rows['test']:,} test rows, {show_split(experiment)}."
    if kept := [
        each.same_set
        for each in record.related
        if each.earlier and not each.abandoned and each.same_set == each.shared_rows
    ]:
        yield f"Of these rows, {max(kept):,} kept the sets that an earlier experiment had given them."
    if experiment.folds > 1:
        how = f"{experiment.folds}-fold {'forward-chaining ' * experiment.split.in_order}cross-validation"
        repeats = f", repeated {_times(experiment.repeats)}" if experiment.repeats > 1 else ""
        yield f"Models were validated by {how} on the development rows{repeats}."


def _preprocessing(record: ReportData) -> Iterator[str]:
    experiment, has_outside = record.experiment, any(FAMILIES[run.model].outside for run in record.runs)
    kinds = {"words" if name in experiment.texts else kind for name, kind in experiment.kinds.items()}
    if "smiles" in kinds:
        descriptors = f"{len(chem.DESCRIPTORS)} RDKit descriptors"
        bits = f"Morgan fingerprints (radius {chem.MORGAN_RADIUS}, {chem.MORGAN_BITS:,} bits)"
        forms = {"descriptors": descriptors, "morgan": bits, "both": f"{descriptors} and {bits}"}
        yield f"Molecules were represented by {forms[experiment.molecules]}."
        kinds |= set() if experiment.molecules == "morgan" else {"number"}
    steps = [
        step
        for step, needs in [
            ("median imputation", {"number", "date"}),
            ("clipping and scaling of numbers", {"number", "date"}),
            ("encoding of dates", {"date"}),
            ("one-hot encoding of categories", {"category", "text"}),
            (f"a bag of at most {MAX_WORDS:,} words", {"words"}),
        ]
        if kinds & needs
    ]
    if steps := steps + ["scaling of the target"] * (experiment.task == "regression"):
        whose = "each built-in model's" if has_outside else "each model's"
        yield f"Preprocessing ({', '.join(steps)}) was fitted on {whose} own training rows."
    if any(encoding_of(run.settings).native for run in record.runs):
        yield "Trees with native categories took missing values and categories as they were."
    if experiment.target_scale == "log":
        yield "Models learned log(1 + target), and predictions were transformed back."
    if experiment.non_negative:
        yield "Negative predictions were raised to zero."


def _development(record: ReportData) -> Iterator[str]:
    # By time, since a run that is resumed after the unlock counts as after the test, yet was tried before.
    unlocked_at = record.final.created_at if record.final else datetime.max.replace(tzinfo=UTC)
    runs = [run for run in record.runs if run.created_at < unlocked_at]
    families = Counter(run.model for run in runs)
    tried = joined(f"{count:,} {FAMILIES[model].label.lower()}" for model, count in families.items())
    fits = counted(sum(run.fit_count for run in runs), "fit")
    yield (
        f"Counting the {BASELINE_FAMILY.label.lower()} baseline, we tried "
        f"{counted(len(runs), 'configuration')} ({tried}; {fits} in all), "
        f"scored by validation {METRICS[record.experiment.metric].label}."
    )
    raises = [entry for budget in record.budgets for entry in budget.history[1:]]
    if early := [each for each in raises if each.created_at < unlocked_at]:
        yield f"A declared budget of fits was raised {_times(len(early))}."


def _model(run: TriedRun, task: Task) -> str:
    name = FAMILIES[run.model].method(task)
    settings = show_settings(titled_settings(run.settings, task).items())
    return f"{name} ({settings})" if settings else name


def _plan(record: ReportData, final: FinalView) -> Iterator[str]:
    plan, experiment = final.plan, record.experiment
    roles = ("We chose {}.", "It was compared with {}.")
    for entrant, role in zip(plan.entrants, roles, strict=False):
        run = record.run(entrant.run_id)
        if entrant.members:
            yield from _blend(record, entrant, role)
        else:
            yield role.format(_model(run, experiment.task))
            yield from _making(experiment, run, entrant)
    if experiment.positive_class is not None:
        yield f"A row was called positive when its probability exceeded {plan.threshold:g}."


def _blend(record: ReportData, entrant: Entrant, role: str) -> Iterator[str]:
    experiment = record.experiment
    members = (
        f"{each.weight:.0%} {_model(record.run(each.run_id), experiment.task)}" for each in entrant.members
    )
    yield role.format(f"a blend of {joined(members)}")
    yield (
        "Its weights came from greedy ensemble selection (Caruana et al. 2004) on validation predictions. "
        "Its validation score used weights chosen without the rows that they scored."
    )
    made = how_blended(entrant, experiment.rows, experiment.folds * experiment.repeats)
    yield f"For the test, its members were {made}."


def _making(experiment: ExperimentView, run: TriedRun, entrant: Entrant) -> Iterator[str]:
    """How an entrant's final model came from its run."""
    family = FAMILIES[run.model]
    if isinstance(run.settings, StoppingSettings):
        epoch, metric = family.epoch, run.settings.monitored_metric
        watched = METRICS[metric].label if metric else "loss"
        epochs = run.kept_epochs or entrant.kept_epochs
        least, greatest = min(epochs), max(epochs)
        kept = f"{epoch} {least:,}" if least == greatest else f"{epoch}s {least:,} to {greatest:,}"
        stopped = "; training was stopped by hand" if run.status == "stopped" else ""
        yield (
            f"Each of its fits kept the last {epoch} that improved the validation {watched} "
            f"by more than {run.settings.min_delta:g} ({kept}){stopped}."
        )
    made = how_made(entrant, family, experiment.rows, experiment.folds * experiment.repeats)
    yield f"For the test, it was {made}."
    if entrant.outside:
        yield (
            "It repeated its validation predictions before the test rows were opened, "
            "and then received their features without the target."
        )


def _test(record: ReportData, final: FinalView) -> Iterator[str]:
    experiment = record.experiment
    if not final.results:
        yield "This plan is frozen, and its test result is not available yet."
        return
    yield "This plan was frozen before the test rows were scored, which was done once."
    if final.units is not None and final.units < experiment.rows["test"]:
        yield f"The {final.test_rows} were treated as {counted(final.units, 'independent unit')}."
    yield "We used skew-corrected Student intervals on each independent unit's influence value."
    if final.plan.subgroups:
        yield f"The plan declared subgroups by {joined(f'“{name}”' for name in final.plan.subgroups)}."
    if estimate := final.results[0].metrics.get(experiment.metric):
        sentence = f"The test {METRICS[experiment.metric].label} was {show_estimate(estimate)}"
        if difference := final.differences.get(experiment.metric):
            sentence += (
                f", and the paired difference from the comparison model was {show_estimate(difference)}"
            )
        yield f"{sentence}."
    if floor := final.floor.get(experiment.metric):
        yield f"A constant guess had {show_number(floor.value)}."
    if (fit := final.results[0].calibration) and fit.slope and fit.intercept:
        yield (
            f"The calibration slope was {show_estimate(fit.slope)}, "
            f"and the intercept {show_estimate(fit.intercept)}."
        )
    for cohort in record.cohorts:
        if cohort.results and (estimate := cohort.results[0].metrics.get(experiment.metric)):
            used = "" if cohort.fresh else ", some of which had been used before"
            yield (
                f"On the {counted(cohort.rows)} of {cohort.dataset_name}{used}, the frozen model had "
                f"{METRICS[experiment.metric].label} {show_estimate(estimate)}."
            )


def _disclosures(record: ReportData) -> Iterator[str]:
    if not record.experiment.test.fresh:
        yield f"The test set was not fresh. {record.experiment.test.message}"
    elif record.experiment.test.declared_unlike:
        yield record.experiment.test.message
    if abandoned := sum(other.abandoned for other in record.related):
        yield f"We abandoned {counted(abandoned, 'other split')} of these rows after only the baseline."
    if earlier := [other for other in record.related if other.earlier and not other.abandoned]:
        fits = counted(sum(other.fits_spent for other in earlier), "further fit")
        yield f"Rows of this table were also used in {counted(len(earlier), 'earlier experiment')} ({fits})."
    if record.rows_downloaded_at:
        yield "The development rows were downloaded, and Lastlook cannot count what was tried on them."
    if exports := record.exports_before_unlock:
        yield f"A model was exported {_times(len(exports))} while the test rows were locked."
    if late := sum(run.after_test for run in record.runs):
        yield f"We trained {counted(late, 'configuration')} after the unlock, without testing."


def _software(record: ReportData) -> Iterator[str]:
    unused = set() if "smiles" in record.experiment.kinds.values() else {"rdkit"}
    packages = [
        f"{name} {'/'.join(record.versions[package])}"
        for package, name in PACKAGES.items()
        if package in record.versions.keys() - unused
    ]
    if packages and record.devices:
        devices = joined(sorted({"the CPU" if device == "cpu" else "a GPU" for device in record.devices}))
        yield f"Models were trained on {devices}, with {joined(packages)}."
