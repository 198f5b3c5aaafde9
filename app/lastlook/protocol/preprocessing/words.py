"""Free text as a bag of words, with a vocabulary from the training rows."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
import polars as pl
from pydantic import BaseModel

from lastlook.protocol.task import Array

MAX_WORDS = 1000  # For all text columns together.
WORD_CELLS = 100_000_000  # Long tables get fewer, so that the matrix fits in memory.
MOST_CHARACTERS = 10_000

# Scripts without spaces are read a character at a time. Currency signs and ! ? % count as words.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
WORD = rf"[{UNSPACED}\p{{Sc}}\p{{Extended_Pictographic}}!?%]|[\w--[{UNSPACED}]]{{1,40}}"


class TextColumn(BaseModel):
    """log(1 + the number of words) / 2, then a 0/1 for each of `words`."""

    kind: Literal["text"] = "text"
    name: str
    words: list[str]

    @property
    def width(self) -> int:
        return 1 + len(self.words)


def words_of(series: pl.Series) -> pl.Series:
    """A list for each row. All digits count as 0, so that a number is known by its length."""
    text = series.alias("word").cast(pl.String).fill_null("").str.head(MOST_CHARACTERS)
    return text.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\d", "0").str.extract_all(WORD)


def fit_texts(columns: list[pl.Series]) -> Iterator[TextColumn]:
    """The words that the most rows have. One that a single row has could only be memorised."""
    for series in columns:
        most = min(MAX_WORDS, WORD_CELLS // max(1, len(series))) // len(columns)
        counts = words_of(series).list.unique().explode().drop_nulls().value_counts()
        common = counts.filter(pl.col("count") > 1).top_k(most, by=["count", "word"], reverse=[False, True])
        yield TextColumn(name=series.name, words=sorted(common["word"]))


def write_text(block: Array, column: TextColumn, words: pl.Series) -> None:
    block[:, 0] = np.log1p(words.list.len().to_numpy()) / 2
    place = pl.col("word").cast(pl.Enum(column.words), strict=False).to_physical().cast(pl.Int64)
    found = words.to_frame().with_row_index("row").explode("word").select("row", place).drop_nulls()
    block[found["row"].to_numpy(), 1 + found["word"].to_numpy()] = 1
