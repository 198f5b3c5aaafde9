"""The one way from new rows to predictions: for the server, the commands, the loader and the model server."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from lastlook.export.domain import Domain
from lastlook.export.prediction_table import prediction_table
from lastlook.export.warned import SEPARATOR
from lastlook.families.predictor import Predictor
from lastlook.protocol.experiment import Schema
from lastlook.tables.design.features import feature_frame, select_features


@dataclass(frozen=True)
class Answerer:
    """`margin` is half the width of a number's interval."""

    schema: Schema
    predictor: Predictor
    domain: Domain
    threshold: float
    margin: float | None

    def answer(self, frame: pl.DataFrame) -> pl.DataFrame:
        """For each row its prediction, or none, and a `warning` unless it is ordinary."""
        frame = self.domain.respelled(select_features(frame, self.schema))
        remarks = [remark for remark in self.domain.remarks(frame) if remark.rows.any()]
        prediction = self.predictor.predict(feature_frame(frame, self.schema))
        table = prediction_table(self.schema, prediction, self.threshold, self.margin, with_bounds=True)
        if not remarks:
            return table.hstack([pl.Series("warning", dtype=pl.String).extend_constant(None, table.height)])
        if reasons := [remark.rows for remark in remarks if remark.withholds]:
            table = table.select(
                pl.when(pl.Series(~np.logical_or.reduce(reasons))).then(pl.all()).name.keep()
            )
        messages = [pl.when(pl.Series(remark.rows)).then(pl.lit(remark.message)) for remark in remarks]
        return table.with_columns(
            warning=pl.concat_str(messages, separator=SEPARATOR, ignore_nulls=True).replace("", None)
        )


def beside_input(answers: pl.DataFrame, written: pl.DataFrame) -> pl.DataFrame:
    """The user's own columns, and then the answers. One of theirs with a name of ours becomes name_input."""
    own, theirs = {*answers.columns, "withheld"}, written.get_columns()
    taken = {*own, *written.columns}
    for place, column in enumerate(theirs):
        if column.name in own:
            name = f"{column.name}_input"
            while name in taken:
                name += "_input"
            theirs[place] = column.alias(name)
    return pl.DataFrame([*theirs, *answers.get_columns()])
