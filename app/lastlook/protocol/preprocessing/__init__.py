"""Feature columns in, a float32 matrix out. Everything here is learned from training rows.

The fitted form is plain data: one record a column, in the order of the matrix. The matrix is finite, but
for the gaps of the native encoding.
"""

from collections.abc import Callable, Collection
from functools import cached_property
from itertools import accumulate
from typing import Annotated, Self

import numpy as np
import polars as pl
from pydantic import BaseModel, Field

from lastlook.protocol.preprocessing.categories import CategoryColumn, CategoryWriter, fit_categories
from lastlook.protocol.preprocessing.encoding import PLAIN, Encoding
from lastlook.protocol.preprocessing.inputs import Block, blocks_of
from lastlook.protocol.preprocessing.numbers import DateColumn, NumberColumn, NumberWriter, fit_numbers
from lastlook.protocol.preprocessing.words import TextColumn, fit_texts, write_text
from lastlook.protocol.task import Array

__all__ = ["PLAIN", "Column", "Encoding", "Preprocessing"]

Column = NumberColumn | DateColumn | CategoryColumn | TextColumn


class Preprocessing(BaseModel):
    columns: list[Annotated[Column, Field(discriminator="kind")]]

    @classmethod
    def fit(cls, features: pl.DataFrame, encoding: Encoding = PLAIN, texts: Collection[str] = ()) -> Self:
        """Strings are categories unless named in `texts`, datetimes are dates, and the rest are numbers."""
        strings = [series for series in features if series.dtype == pl.String]
        columns: list[Column] = [
            *fit_numbers([series for series in features if series.dtype != pl.String], encoding),
            *fit_categories([series for series in strings if series.name not in texts], encoding),
            *fit_texts([series for series in strings if series.name in texts]),
        ]
        fitted = {column.name: column for column in columns}
        return cls(columns=[fitted[name] for name in features.columns])

    @cached_property
    def width(self) -> int:
        return sum(column.width for column in self.columns)

    def spans(self) -> dict[str, slice]:
        """The matrix columns that each input column fills."""
        ends = accumulate(column.width for column in self.columns)
        return {c.name: slice(end - c.width, end) for c, end in zip(self.columns, ends, strict=True)}

    def code_counts(self) -> dict[int, int]:
        """The matrix columns that hold category codes, each with its number of codes."""
        spans = self.spans()
        coded = (column for column in self.columns if column.kind == "category" and column.coded)
        return {spans[column.name].start: len(column.levels) + column.other for column in coded}

    @cached_property
    def kinds(self) -> dict[str, str]:
        return {column.name: column.kind for column in self.columns}

    def transform(self, features: pl.DataFrame) -> Array:
        matrix, start = np.zeros((features.height, self.width), np.float32), 0
        for block in blocks_of(features, self.kinds):
            self._write(matrix[start : start + block.rows], block)
            start += block.rows
        return matrix

    def matrix(self, block: Block) -> Array:
        self._write(matrix := np.zeros((block.rows, self.width), np.float32), block)
        return matrix

    @cached_property
    def _write(self) -> Callable[[Array, Block], None]:
        spans = self.spans()
        numbers = [column for column in self.columns if isinstance(column, NumberColumn | DateColumn)]
        number_writer = NumberWriter(numbers, np.array([spans[each.name].start for each in numbers]))
        categories = {each.name: CategoryWriter(each) for each in self.columns if each.kind == "category"}
        texts = [column for column in self.columns if column.kind == "text"]

        def write(matrix: Array, block: Block) -> None:
            if numbers:
                number_writer.write(matrix, block.numbers)
            for name, writer in categories.items():
                writer.write(matrix[:, spans[name]], *block.categories[name])
            for column in texts:
                write_text(matrix[:, spans[column.name]], column, block.words[column.name])

        return write
