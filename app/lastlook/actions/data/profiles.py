"""What the training rows look like, and which columns predict the target alone."""

from threading import Condition

import numpy as np
import polars as pl
from cachetools import LRUCache, cached

from lastlook.actions.lookups import column_kinds, find_experiment
from lastlook.protocol.evaluation.subgroups import levels_of, show_cell
from lastlook.protocol.splits import TRAIN
from lastlook.protocol.task import Array
from lastlook.schemas.insight import Bar, ColumnProfile, Profile
from lastlook.store.files import Files
from lastlook.store.models import Experiment
from lastlook.store.rows import load_split, read_development_rows
from lastlook.store.workspace import Workspace
from lastlook.tables.design.features import targets
from lastlook.tables.design.roles import glance
from lastlook.tables.design.strength import strength
from lastlook.tables.value_text import labels

MOST_ROWS, MOST_CELLS = 20_000, 4_000_000
MOST_DRAWN = 36
STRONGEST = 5
BARS = 12


def find(workspace: Workspace, experiment_id: int) -> Experiment:
    """With all that `of` needs, which is too slow for a snapshot."""
    with workspace.read() as session:
        experiment = find_experiment(session, experiment_id)
        assert experiment.dataset
        return experiment


@cached(LRUCache(64), key=lambda files, experiment: experiment.split_file, condition=Condition())
def of(files: Files, experiment: Experiment) -> Profile:
    schema, kinds = experiment.schema, column_kinds(experiment.dataset)
    names = [name for name, kind in schema.features.items() if kind not in ("text", "smiles")]
    split = load_split(files, experiment)
    training = split.development if schema.folds > 1 else np.flatnonzero(split.sets == TRAIN)
    rows = glance(training, min(MOST_ROWS, MOST_CELLS // (1 + len(names))))
    frame = read_development_rows(files, experiment, [schema.target, *names], among=rows)[1]
    y, (target, *features) = targets(frame, schema), frame.get_columns()
    strengths = {each.name: strength(each, y, bool(schema.classes), split.units[rows]) for each in features}

    def profile(column: pl.Series) -> ColumnProfile:
        bars = _bars(column.alias("").drop_nulls())
        if column.dtype == pl.String:
            ends = [bar.label for bar in bars[:1] + bars[1:][-1:]]
        else:
            ends = [show_cell(end) for end in (column.min(), column.max()) if bars]
        return ColumnProfile(
            name=column.name,
            kind=kinds[column.name],
            missing=column.null_count(),
            bars=bars,
            ends=ends,
            strength=strengths.get(column.name),
        )

    strongest = sorted(features, key=lambda each: -strengths[each.name])[:STRONGEST]
    return Profile(
        rows=len(rows),
        columns=[
            profile(each) for each in [labels(target) if schema.classes else target, *features][:MOST_DRAWN]
        ],
        strongest=[profile(each) for each in strongest if strengths[each.name] > 0],
    )


def _bars(column: pl.Series) -> list[Bar]:
    if column.dtype.is_float():
        column = column.filter(column.is_finite())
    if column.dtype == pl.String or column.n_unique() <= BARS:
        return [Bar(label=level, rows=int(inside.sum())) for level, inside in levels_of(column, column, BARS)]
    values: Array = column.to_physical().to_numpy().astype(np.float64)
    # Halved, so that the width of any finite range is finite.
    shares = (values / 2 - values.min() / 2) / (values.max() / 2 - values.min() / 2)
    places = pl.Series(np.minimum(shares * BARS, BARS - 1).astype(np.int64))
    parts = (column.filter(places == place) for place in range(BARS))
    return [
        Bar(label=f"{show_cell(part.min())} to {show_cell(part.max())}" if len(part) else "", rows=len(part))
        for part in parts
    ]
