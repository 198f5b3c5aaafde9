"""A bundle that predicts, with no server and no torch."""

from pathlib import Path
from typing import Any

import polars as pl

from lastlook.errors import LastlookError
from lastlook.export import bundle_file
from lastlook.export.domain import Domain
from lastlook.export.predicting import Answerer, beside_input
from lastlook.export.warned import with_warning
from lastlook.tables.read.options import ReadOptions
from lastlook.tables.read.reader import DETECT, read_like


class LoadedModel:
    """`card` describes it: `card.design` has the target, classes and features, and `card.test` the result."""

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise LastlookError(f"There is no file {path}. Check its path.")
        bundle = bundle_file.load(path)
        self.card = card = bundle.card
        domain = card.domain or Domain.of_models(bundle.predictor, card.design)
        self.answerer = Answerer(card.design, bundle.predictor, domain, card.threshold, card.margin)

    def predict(self, table: Any, **options: Any) -> pl.DataFrame:
        """For a file's path, or a pandas or polars frame: its columns, and the predictions beside them.

        `options`, such as `encoding`, say how a file is read. Unusual rows raise one PredictionWarning.
        """
        return with_warning(self.table(table, ReadOptions(**options)), stacklevel=2)

    def table(self, table: Any, options: ReadOptions = DETECT) -> pl.DataFrame:
        read = read_like(table, self.card.design.features, self.card.reading, options)
        return beside_input(self.answerer.answer(read.frame), read.written)
