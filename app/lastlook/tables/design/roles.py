"""What a column seems to be for, judged from its name and from the rows that may be looked at."""

import re

import numpy as np
import polars as pl

from lastlook.errors import LastlookError
from lastlook.protocol.experiment import Finding, SplitSpec
from lastlook.protocol.formatting import listed
from lastlook.protocol.splits import NEW, TEST, TRAIN, VALIDATION
from lastlook.protocol.task import Array, Kind, Task
from lastlook.tables.design.prose import is_prose
from lastlook.tables.limits import MAX_CLASSES
from lastlook.tables.read.cell_patterns import BOUND
from lastlook.tables.read.text_kinds import FEW_LABELS
from lastlook.tables.value_text import labels, words

GLANCE_ROWS = 2000
MIN_ROWS = 20  # Fewer values than this can look like row numbers by chance.
MOST_NUMBERED_CLASSES = 10

SET_NAMES = {
    **dict.fromkeys(["train", "training"], TRAIN),
    **dict.fromkeys(["validation", "validate", "valid", "val", "dev"], VALIDATION),
    **dict.fromkeys(["test", "testing", "holdout"], TEST),
}
NEGATIVE_LABEL = re.compile(
    r"(0|-1)(\.0*)?|n|false|none|nil|benign|absent|normal|healthy|control"
    r"|(no|not|non|never|without)([-_ ].*)?|(.*[-_ ])?neg(ative)?|.*[-−]"
)

CLASS_NAME = re.compile(r"(.* )?(label|class|category|cluster|digit|letter|species|type|genre|topic)( id)?")
PLAIN_TARGET_NAME = re.compile(r"y|target|outcome|output|column [0-9]+")
_STUDIED = "subject|subj|patient|participant"
_PERSON = f"{_STUDIED}|person|individual|user|customer|client|speaker|donor"
_THING = "row|record|sample|serial|case|order|invoice|account|ticket|item|obs|observation|entry"
_REGISTERED = (
    "employee|emp|staff|student|member|policy|claim|loan|contract|application|booking|transaction|receipt"
    "|reference|ref|registration|tracking|card|phone|passport|licen[cs]e|badge|roll|accession|admission"
)
_NUMBER = "id|no|nr|num|number|code|key|#"
# These match a name's words, in lower case and joined by spaces.
SUBJECT_NAME = re.compile(
    rf"{_PERSON}|(.* )?({_PERSON}|animal|family|household|group) ?(id|no|nr|number|#)|id"
)
IDENTIFIER_NAME = re.compile(
    rf"(.* )?(id|uuid|guid)|id .*|(.* )?({_PERSON}|{_THING}) ?({_NUMBER})|row ?names?|#|unnamed 0"
)
# These also name counts and measurements, so they mark an identifier only if hardly a value repeats.
SERIAL_NAME = re.compile(rf"(.* )?(({_REGISTERED}) ?({_NUMBER})|mrn|ssn|[cpsu]id)|index|idx|row|no")
TIME_NAME = re.compile(r"(.* )?(time ?stamp|date ?time|date|ts|unix ?time)|time|year")
TIME_WORDS = {"year", "yr", "month", "week", "day", "hour", "minute", "second", "seconds", "time", "epoch"}
UNIX_SECONDS = 6e8, 2.2e9  # From 1989 to 2039.


class TypedColumns:
    """Columns by name. They are held nameless, as polars reads a name such as ^a$ as a pattern."""

    def __init__(self, frame: pl.DataFrame, kinds: dict[str, Kind]) -> None:
        self.columns = {series.name: series.alias("") for series in frame.get_columns()}
        self.kinds = kinds
        self.height = frame.height

    def column(self, name: str, field: str) -> pl.Series:
        """The column that the setting `field` names."""
        if name not in self.columns:
            raise LastlookError(f"There is no column '{name}'. The table has {listed(self.columns)}.", field)
        return self.columns[name]


def glance(rows: Array, most: int = GLANCE_ROWS) -> Array:
    """At most `most` of these rows, from all over the table and in order."""
    if len(rows) <= most:
        return rows
    return rows[np.sort(np.random.default_rng(0).choice(len(rows), most, replace=False))]


def has_value(series: pl.Series) -> Array:
    present = series.is_finite().fill_null(False) if series.dtype.is_float() else series.is_not_null()
    return present.to_numpy(writable=True)


def named_sets(series: pl.Series) -> Array:
    """The set that each cell names, or NEW where it names none."""
    names = labels(series).str.strip_chars().str.to_lowercase()
    return names.replace_strict(SET_NAMES, default=NEW, return_dtype=pl.Int8).fill_null(NEW).to_numpy()


def guess_task(name: str, target: pl.Series) -> Task:
    """Numbers are classes if there are two of them, or whole ones that repeat and are few or only number."""
    if not target.dtype.is_numeric():
        return "classification"
    if target.head(GLANCE_ROWS).n_unique() > MAX_CLASSES // 2:
        return "regression"
    counts = target.unique_counts().to_numpy()
    if len(counts) <= 2:
        return "classification"
    if not _is_whole(target) or too_many_classes(target):
        return "regression"
    are_few = len(counts) <= MOST_NUMBERED_CLASSES and counts.min() > 1
    # A count thins out towards its ends, where numbered classes are about equally common.
    are_even = counts.min() >= max(5, counts.max() / 4) and (target.min(), target.max()) in [
        (0, len(counts) - 1),
        (1, len(counts)),
    ]
    are_named = CLASS_NAME.fullmatch(words(name)) and np.median(counts) >= 3
    are_classes = are_few or are_named or (are_even and PLAIN_TARGET_NAME.fullmatch(words(name)))
    return "classification" if are_classes else "regression"


def is_measurement(target: pl.Series) -> bool:
    """Whether its many values are amounts, also where bounds or units made labels of them."""
    if (count := target.n_unique()) <= FEW_LABELS:
        return False
    if target.dtype.is_numeric():
        return not _is_whole(target)
    distinct = labels(target.unique())
    amounts = distinct.str.contains(rf"^({BOUND})?-?[0-9]*[.,][0-9]+( ?\pL+)?$|^({BOUND})?[0-9]+ \pL{{1,3}}$")
    has_bounds = distinct.str.contains(f"^{BOUND}[0-9.]+$").any()
    are_numbers = distinct.str.contains(f"^({BOUND})?-?[0-9.,]+$").sum() >= 0.8 * count
    # Diagnoses such as 250.01 are classes if each has many rows.
    return (has_bounds and are_numbers) or (amounts.sum() >= 0.7 * count and len(target) < 20 * count)


def too_many_classes(target: pl.Series) -> bool:
    return target.n_unique() > min(MAX_CLASSES, max(2, len(target) / 2))


def class_labels(target: pl.Series) -> list[str]:
    return labels(target.unique().drop_nulls().sort()).to_list()


def likely_positive(classes: list[str], target: pl.Series) -> str:
    """Of two classes, the one opposite a word for no, or else the rarer."""
    affirmative = [
        label for label, other in (classes, classes[::-1]) if not _denies(label.lower(), other.lower())
    ]
    if len(affirmative) == 1:
        return affirmative[0]
    first = (labels(target) == classes[0]).sum()
    return classes[0] if first < len(target) - first else classes[1]


def _denies(label: str, other: str) -> bool:
    # F is false beside T, but female beside M.
    return bool(NEGATIVE_LABEL.fullmatch(label)) or label == f"non{other}" or (label, other) == ("f", "t")


def left_out(table: TypedColumns, names: list[str], rows: Array) -> dict[str, Finding]:
    """The columns that are no features by default, each with the reason."""
    reasons = {}
    some = glance(rows)
    for name in names:
        # A glance clears most columns; the others are judged on all the rows.
        if _flaw(table, name, some) and (flaw := _flaw(table, name, rows)):
            kind, reason = flaw
            reasons[name] = Finding(kind=kind, columns=[name], message=f"'{name}' is left out: {reason}.")
    return reasons


def free_texts(table: TypedColumns, names: list[str], rows: Array) -> list[str]:
    """Those of these columns that are to be read as words."""
    texts = [name for name in names if table.kinds[name] == "text"]
    return [name for name in texts if not left_out(table, [name], rows)]


def propose_split(table: TypedColumns, names: list[str], rows: Array) -> tuple[SplitSpec, str] | None:
    """The split that one of these columns calls for, and why."""
    some = glance(rows)
    for name in names:
        if table.kinds[name] == "category" and _names_sets(table.columns[name][some]):
            return SplitSpec(method="column", column=name), f"'{name}' seems to name each row's set."
    for name in names:
        if is_subject(table, name, rows):
            return SplitSpec(method="group", column=name), (
                f"'{name}' seems to name subjects with several rows each. Unless the split is by group, "
                "a model can score well by recognising them."
            )
    for name in names:
        if table.kinds[name] == "smiles":
            return SplitSpec(method="scaffold", column=name), (
                f"'{name}' holds molecules. A split by scaffold tests on unfamiliar ring systems, "
                "where a random one tests on close relatives of the training molecules."
            )
    for name in names:
        if _is_time(table, name, some):
            return SplitSpec(method="time", column=name), (
                f"'{name}' seems to give each row's time. Unless the split is by time, "
                "a model learns from rows later than those it is scored on."
            )
    return None


def _flaw(table: TypedColumns, name: str, rows: Array) -> tuple[str, str] | None:
    series, kind = table.columns[name][rows], table.kinds[name]
    distinct = series.n_unique()
    if distinct <= 1:
        return "constant", "it is empty" if series.has_nulls() else "it has only one value"
    if kind == "text":
        is_text = is_prose(words(name), series)
        return None if is_text else ("text", "it looks like names or codes, which a model can only memorise")
    if kind in ("date", "smiles") or (kind == "number" and not _is_whole(series)):
        return None
    if kind == "category" and _names_sets(series):
        return "identifier", "it names each row's set"
    if kind == "number" and _counts_rows(series, distinct, table.height) and not _counts_time(name, series):
        return "identifier", "it looks like a row number, which says nothing about new rows"
    is_named = bool(IDENTIFIER_NAME.fullmatch(words(name))) and distinct > max(2, len(rows) / 5)
    # In capitals, NO is nitric oxide.
    is_serial = _hardly_repeats(series, distinct) and name != "NO" and SERIAL_NAME.fullmatch(words(name))
    is_unique = kind == "category" and len(rows) >= MIN_ROWS and distinct > len(rows) / 2
    if is_named or is_serial or is_unique or is_subject(table, name, rows):
        return "identifier", "it looks like an identifier, which a model can only memorise"
    return None


def _is_whole(series: pl.Series) -> bool:
    values = series.to_numpy()  # Nulls are NaN here, which is many times quicker than dropping them.
    return bool(
        np.count_nonzero(np.isfinite(values) & (values == np.floor(values)))
        == len(series) - series.null_count()
    )


def _hardly_repeats(series: pl.Series, distinct: int) -> bool:
    return len(series) >= MIN_ROWS and distinct >= 0.95 * len(series)


def _counts_time(name: str, series: pl.Series) -> bool:
    """Regular times rise as row numbers do. A name tells them apart, or spaced-out Unix times of any unit."""
    if TIME_NAME.fullmatch(words(name)) or not TIME_WORDS.isdisjoint(words(name).split()):
        return True
    values, (first, last) = series.drop_nulls().to_numpy(), UNIX_SECONDS
    in_era = any(first <= values.min() / unit and values.max() / unit <= last for unit in (1, 1e3, 1e6))
    return in_era and bool(np.ptp(values) >= 5 * len(values))


def _counts_rows(series: pl.Series, distinct: int, height: int) -> bool:
    """Whole numbers, nearly all different, that lie close together or only ever rise."""
    if not _hardly_repeats(series, distinct):
        return False
    values = series.drop_nulls().to_numpy()
    steps = np.diff(values)
    # Steps that vary widely belong to a table sorted by a measurement.
    return bool(np.ptp(values) < 2 * height or (steps.min() > 0 and np.median(steps) == steps.min()))


def _names_sets(series: pl.Series) -> bool:
    sets = named_sets(series.drop_nulls().unique())
    return bool(len(sets) > 1 and TRAIN in sets and NEW not in sets)


def is_subject(table: TypedColumns, name: str, rows: Array) -> bool:
    if not SUBJECT_NAME.fullmatch(words(name)) or table.kinds[name] in ("date", "smiles"):
        return False
    series = table.columns[name][rows].drop_nulls()
    # Under a bare name, a few levels are sorts of customer or school subjects. A study numbers its subjects.
    are_numbered = re.fullmatch(_STUDIED, words(name)) and labels(series.unique()).str.contains("[0-9]").all()
    fewest = 10 if re.fullmatch(_PERSON, words(name)) and not are_numbered else 5
    return fewest <= series.n_unique() <= 0.9 * len(rows) and (
        table.kinds[name] != "number" or _is_whole(series)
    )


def _is_time(table: TypedColumns, name: str, rows: Array) -> bool:
    kind = table.kinds[name]
    if kind != "date" and not (kind == "number" and TIME_NAME.fullmatch(words(name))):
        return False
    series = table.columns[name][rows]
    if "birth" in words(name) or series.null_count() > len(rows) / 10 or series.n_unique() < 10:
        return False
    return kind == "date" or series.drop_nulls().is_sorted()  # Unsorted, "time" is likelier a duration.
