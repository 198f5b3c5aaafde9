"""What a model's training rows held, by which new rows are respelled, warned about or refused."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from pydantic import BaseModel, ConfigDict

from lastlook.errors import LastlookError
from lastlook.families.predictor import Predictor
from lastlook.protocol.experiment import Schema
from lastlook.protocol.formatting import counted, listed
from lastlook.protocol.preprocessing.category_aliases import respellings
from lastlook.protocol.preprocessing.inputs import MICROSECONDS_A_DAY, as_number, coded
from lastlook.protocol.preprocessing.numbers import Scaled
from lastlook.protocol.task import Array, Kind
from lastlook.tables import chem
from lastlook.tables.read.layout import folded
from lastlook.tables.read.text_kinds import FEW_LABELS

MOST_LEVELS = 5_000
# A value is far out beyond this share of the training range. New extremes a little beyond it are ordinary.
REACH = 0.5
# A molecule is far from the others below this similarity, or below what one training molecule in 50 has.
USUAL_SIMILARITY, LONELY_SHARE = 0.3, 0.02
IMPLAUSIBLE = 0.002


class Remark(NamedTuple):
    rows: Array
    message: str
    withholds: bool = False


class Seen(BaseModel):
    """One feature. `missing` is a share of the rows, and a date's ends are in days since 1970."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    kind: Kind
    missing: float
    ends: tuple[float, float] | None = None
    levels: list[str] | None = None
    molecules: bytes = b""
    least_similarity: float = 0.0
    most_atoms: int | None = None

    @classmethod
    def of(cls, column: pl.Series, kind: Kind) -> Self:
        seen = cls(kind=kind, missing=column.null_count() / len(column))
        if kind in ("number", "date"):
            values = as_number(column).to_numpy()
            if len(values := values[np.isfinite(values)]):
                seen.ends = float(values.min()), float(values.max())
        elif kind == "category" and len(levels := column.drop_nulls().unique()) <= MOST_LEVELS:
            seen.levels = sorted(levels)
        elif kind == "smiles":
            known = np.unique(chem.sketches(column)[0], axis=0)
            known = known[known.any(axis=1)]
            nearest = chem.nearest(known[:: len(known) // 500 + 1], known, USUAL_SIMILARITY, rank=1)
            seen.least_similarity = min(
                USUAL_SIMILARITY, float(np.quantile(np.append(nearest, 1), LONELY_SHARE))
            )
            seen.molecules, seen.most_atoms = known.tobytes(), int(chem.atom_counts(column).max())
        return seen

    @cached_property
    def known(self) -> frozenset[str | None]:
        return frozenset([None, *(self.levels or [])])

    @property
    def span(self) -> str:
        low, high = ends = self.ends or (0, 0)
        if self.kind == "date":
            return " to ".join(str(np.datetime64(int(end * MICROSECONDS_A_DAY), "us"))[:10] for end in ends)
        # Ends that are near each other need more digits to differ.
        digits = 6 + int(np.log10(np.clip(abs(high) / (high - low or np.inf), 1, 1e9)))
        return f"{low:.{digits}g} to {high:.{digits}g}"

    def meant(self, labels: set[str]) -> dict[str, str]:
        """The one level that each label is another spelling of."""
        levels = self.levels or []
        counts = Counter(map(folded, levels))
        by_folded = {folded(level): level for level in levels if counts[folded(level)] == 1}
        alike = {label: by_folded[folded(label)] for label in labels if folded(label) in by_folded}
        return alike | respellings(labels, levels)


class Domain(BaseModel):
    """`is_exact` is false for a bundle that recorded only the wider bounds at which its model clips."""

    columns: dict[str, Seen]
    is_exact: bool = True

    @classmethod
    def of(cls, training: pl.DataFrame, schema: Schema) -> Self:
        features = schema.features.items()
        return cls(
            columns={name: Seen.of(training.get_column(name).alias(""), kind) for name, kind in features}
        )

    @classmethod
    def of_models(cls, predictor: Predictor, schema: Schema) -> Self:
        columns = {name: Seen(kind=kind, missing=0.1) for name, kind in schema.features.items()}
        for model in predictor.models:
            for fitted in model.preprocessing.columns:
                if (seen := columns.get(fitted.name)) and fitted.kind == "category" and not fitted.other:
                    seen.levels = sorted({*fitted.levels, *(seen.levels or [])})
                elif seen and isinstance(fitted, Scaled):
                    seen.ends = fitted.low, fitted.high
        return cls(columns=columns, is_exact=False)

    def respelled(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Labels that differ from a level only in case or spacing become that level."""
        changed = []
        for name, seen in self.columns.items():
            if seen.levels is not None:
                column = frame.get_column(name).alias("")
                if others := {label for label in coded(column)[0] if label and label not in seen.known}:
                    changed.append(column.replace(seen.meant(others)).alias(name))
        return frame.with_columns(changed) if changed else frame

    def remarks(self, frame: pl.DataFrame) -> Iterator[Remark]:
        """On a respelled frame. Raises for a column that the model can make nothing of."""
        columns = {name: frame.get_column(name).alias("") for name in self.columns}
        gaps = {name: column.is_null().to_numpy() for name, column in columns.items() if column.has_nulls()}
        is_empty = (
            np.logical_and.reduce([*gaps.values()])
            if len(gaps) == len(columns)
            else np.zeros(frame.height, bool)
        )
        rows = int(np.count_nonzero(~is_empty)) or frame.height
        yield Remark(
            is_empty, "The row has no value for any feature, or is a total or a note", withholds=True
        )
        for name, seen in self.columns.items():
            column = columns[name]
            if not column.count() and max(0.1, seen.missing) ** rows < IMPLAUSIBLE:
                raise LastlookError(
                    f"Column '{name}' is empty in all {counted(rows)}, and the model needs it. Fill it in."
                )
            if name in gaps and not seen.missing:
                yield Remark(gaps[name] & ~is_empty, f"'{name}' is missing, which it never was in training")
            if seen.ends:
                yield self._far_out(name, seen, as_number(column).to_numpy())
            elif seen.levels is not None:
                yield _unseen(name, seen, column)
            elif seen.kind == "smiles":
                yield from _strange_molecules(name, seen, column)

    def _far_out(self, name: str, seen: Seen, values: Array) -> Remark:
        low, high = seen.ends or (0, 0)
        reach = REACH * (high - low) * self.is_exact
        least = max(0, low - reach) if low >= 0 and seen.kind == "number" else low - reach
        message = f"'{name}' is far outside the training range" + f" of {seen.span}" * self.is_exact
        return Remark((values < least) | (values > high + reach), message)


def _unseen(name: str, seen: Seen, column: pl.Series) -> Remark:
    labels, places = coded(column)
    others = sorted({label for label in labels if label and label not in seen.known})
    is_unseen = np.array([label not in seen.known for label in labels])[places]
    # New places are ordinary. Another coding has about as many labels as the old, or is M for male.
    is_recoded = len(others) > 1 and len(seen.levels or []) <= min(FEW_LABELS, 2 * len(others))
    if len(others) == 1 and len(others[0]) == 1 and others[0].isalpha():
        is_recoded = any(folded(level).startswith(folded(others[0])) for level in seen.levels or [])
    if is_recoded and np.count_nonzero(is_unseen) == column.count():
        raise LastlookError(
            f"Column '{name}' has {listed(others)}, and the model knows only {listed(seen.levels or [])}. "
            "Spell its values as in training."
        )
    return Remark(is_unseen, f"'{name}' has a value that training did not have")


def _strange_molecules(name: str, seen: Seen, column: pl.Series) -> Iterator[Remark]:
    sketches, places = chem.sketches(column)
    is_read = np.count_nonzero(sketches, axis=1) > 0
    yield Remark(
        ~is_read[places] & column.is_not_null().to_numpy(), f"'{name}' is not a readable molecule", True
    )
    known = np.frombuffer(seen.molecules, np.uint8)
    known = known[: len(known) - len(known) % chem.SKETCH_BYTES].reshape(-1, chem.SKETCH_BYTES)
    is_far = chem.nearest(sketches, known, seen.least_similarity) < seen.least_similarity
    yield Remark((is_read & is_far)[places], f"'{name}' is unlike every training molecule")
    # A fingerprint cannot tell a long chain from a short one.
    if seen.most_atoms:
        is_larger = chem.atom_counts(column) > seen.most_atoms
        yield Remark(is_read[places] & is_larger, f"'{name}' is larger than every training molecule")
