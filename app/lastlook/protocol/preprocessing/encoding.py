"""All that preprocessing takes from a model's settings."""

from typing import NamedTuple


class Encoding(NamedTuple):
    """`robust` tames heavy tails. `native` has NaN gaps and category codes."""

    bins: int = 0
    robust: bool = False
    native: bool = False


PLAIN = Encoding()
