"""Rows stay the same rows through an analyst's edits, and strangers stay strangers."""

from functools import cache, partial
from itertools import permutations

import numpy as np
import polars as pl
import pytest

from lastlook.tables import chem
from lastlook.tables.identity.linkage import link
from lastlook.tables.identity.sketch import Sketch
from lastlook.tables.read.reader import read_table
from testbed.edits import edited, halves
from testbed.server import make_table

FILES = ["penguins.csv", "titanic_train.csv", "german.data", "day.csv", "ENB2012_data.xlsx"]
read = cache(partial(read_table, ask=False))


def linkage(old, new, kinds):
    return link(Sketch.from_arrays(Sketch.of(old, kinds).as_arrays()), Sketch.of(new, kinds))


CHAINS = [(FILES[seed % len(FILES)], seed) for seed in range(25)]
HARD_CHAINS = [
    pytest.param("german.data", 10_829, id="scaled flags"),
    pytest.param("BBBP.csv", 10_823, id="only derived columns"),
    pytest.param("AirQualityUCI.csv", 20_244, id="rows of gaps filled"),
    pytest.param("penguins.csv", 20_491, id="only labels and derived columns"),
]


@pytest.mark.parametrize(("file", "seed"), CHAINS + HARD_CHAINS)
def test_edited_rows_are_linked_to_themselves(data, file, seed):
    table = read(data / file)
    new, origins, edits = edited(table.frame, seed)
    found = linkage(table.frame, new, table.reading.kinds)
    assert found.in_doubt or (found.rows == origins).mean() > 0.95, edits


@pytest.mark.parametrize("file", FILES)
def test_disjoint_halves_are_strangers(data, file):
    table = read(data / file)
    found = linkage(*halves(table.frame, seed=0), table.reading.kinds)
    assert (found.rows.max(), found.in_doubt) == (-1, False)


def test_unrelated_tables_raise_no_question(data):
    for old, new in permutations((read(data / file) for file in FILES), 2):
        found = linkage(old.frame, new.frame, old.reading.kinds | new.reading.kinds)
        assert (found.rows.max(), found.in_doubt) == (-1, False)


@pytest.mark.parametrize(("rows", "edit"), [(100, pl.col("c")), (300, pl.col("c") * 1000)])
def test_strangers_raise_no_question_in_a_small_or_partly_rescaled_table(rows, edit):
    found = linkage(make_table(rows), make_table(rows).with_columns(edit), {})
    assert (found.rows.max(), found.in_doubt) == (-1, False)


@pytest.mark.parametrize("seed", range(20))
def test_near_values_in_one_column_link_no_strangers(seed):
    narrow = make_table(120, seed=100 + seed).select(
        x="a", is_high=pl.col("a") > 0, turn=pl.int_range(120) % 7
    )
    found = linkage(make_table(seed=seed), narrow, {})
    assert (found.rows.max(), found.in_doubt) == (-1, False)


def test_a_few_columns_of_unrelated_tables_link_no_rows(data):
    """One finely graded column has a place for any stranger, and coarse ones agree often by chance."""
    random = np.random.default_rng(1)

    def cut(file):
        table = read(data / file).frame
        return table.sample(random.choice([40, 80]), seed=0)[:, random.permutation(table.width)[:3].tolist()]

    files = ["day.csv", "delaney-processed.csv", "parkinsons_updrs.data", "german.data"]
    for old, new in 2 * [*permutations(files, 2)]:
        assert linkage(cut(old), cut(new), {}).rows.max() == -1, (old, new)


def test_a_base_and_its_salts_are_one_molecule():
    pytest.importorskip("rdkit")
    forms = pl.Series(["NCc1ccncc1", "[NH3+]Cc1ccncc1.[Cl-]", "NCc1ccncc1.Cc1ccc(cc1)S(=O)(=O)O"])
    assert set(chem.parents(forms)) == {"NCc1ccncc1"}
    assert set(chem.scaffolds(forms)) == {"c1ccncc1"}
