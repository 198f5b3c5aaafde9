"""The plan's predictions for the opened test rows."""

import polars as pl

from lastlook.actions.final.unlocking import find_scored_final
from lastlook.actions.lookups import find_tested
from lastlook.actions.training.validation import telling_columns
from lastlook.export.prediction_table import in_user_terms, prediction_table
from lastlook.store.files import unpack
from lastlook.store.handout import read_test_features
from lastlook.store.models import Experiment, FinalPredictions
from lastlook.store.rows import columns_of_test
from lastlook.store.workspace import Workspace
from lastlook.tables.value_text import labels


def table(workspace: Workspace, experiment_id: int) -> pl.DataFrame:
    files = workspace.files
    with workspace.read() as session:
        final, tested = find_scored_final(session, experiment_id), find_tested(session, experiment_id)
        plan, schema = final.plan, tested.schema
        stored = unpack(session.get_one(FinalPredictions, experiment_id).content)
        own = pl.DataFrame({"actual": in_user_terms(schema, stored["actual"])})
        own = own.hstack(
            prediction_table(schema, stored["chosen"], plan.threshold, plan.chosen.margin, with_bounds=True)
        )
        if plan.baseline:
            baseline = prediction_table(schema, stored["baseline"], plan.threshold)
            own = own.hstack(baseline.rename(lambda name: f"baseline_{name}"))
        usable = set(columns_of_test(files, tested)) - {"row", *own.columns}
        names = [
            name
            for name in telling_columns(session.get_one(Experiment, tested.cohort_of or tested.id))
            if name in usable
        ]
        ids = read_test_features(files, tested, final, names)[1] if names else pl.DataFrame()
        return pl.DataFrame([pl.Series("row", stored["rows"] - tested.test_offset), *map(labels, ids), *own])
