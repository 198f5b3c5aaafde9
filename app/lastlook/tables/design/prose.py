"""Free text that says something, as opposed to names, addresses and codes."""

import re

import polars as pl

from lastlook.protocol.preprocessing.words import UNSPACED

FEWEST_WORDS = 2
FEWEST_UNSPACED = 6  # Characters, in a script that has no spaces.
# Values this long are prose, whatever their header and their capitals.
SENTENCE_WORDS = 9
NAMING_HEADER = re.compile(
    r"(.* )?((sur|first|last|full|user|nick)?names?|authors?|address|street|e ?mail|phone|url|path|id)( .*)?"
)


def is_prose(header_words: str, series: pl.Series) -> bool:
    values = series.drop_nulls()
    if values.is_empty():
        return False
    words = values.str.count_matches(r"\S+").to_numpy()
    unspaced = values.str.count_matches(f"[{UNSPACED}]").to_numpy().mean()
    if words.mean() + unspaced / 3 >= SENTENCE_WORDS:
        return True
    if NAMING_HEADER.fullmatch(header_words):
        return False
    if unspaced >= FEWEST_UNSPACED:
        return True
    # Names have capitals and codes have digits. Any sentence starts with a capital, so that one is skipped.
    marked = values.str.count_matches(r"\s(\W?\p{Lu}|\S*\d)").to_numpy()
    return bool(words.mean() >= FEWEST_WORDS and marked.sum() < 0.6 * (words - 1).sum())
