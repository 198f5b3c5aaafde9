from datetime import datetime

import numpy as np
import polars as pl
import pytest

from lastlook.tables.identity.equal_rows import matching_rows
from lastlook.tables.identity.fingerprints import fingerprints as with_originals


def fingerprints(frame):
    return with_originals(frame)[0]


def measurements(seed, rows=300):
    random = np.random.default_rng(seed)
    columns = {name: random.normal(50, 9, rows).round(2) for name in ("a", "b", "c")}
    columns |= {"count": random.integers(0, 9, rows) * 1.0, "kind": random.choice(["p", "q"], rows)}
    return pl.DataFrame(columns).with_columns(pl.col("count").replace(8, None))


def survey(seed, rows=300, questions=12):
    return pl.DataFrame(np.random.default_rng(seed).integers(1, 6, (rows, questions)) * 1.0)


def numbered_survey(seed):
    return survey(seed, questions=3).with_columns(n=pl.int_range(pl.len()).cast(pl.Float64))


def flags(seed):
    return survey(seed, questions=3).select(pl.all() % 2)


TABLES = [measurements, survey, numbered_survey, flags]


@pytest.mark.parametrize("make", TABLES)
def test_rows_survive_shuffling_renaming_reordering_and_another_format(make):
    frame = make(0)
    order = np.random.default_rng(1).permutation(frame.height)
    narrow = frame[order].cast({pl.Float64: pl.Float32}).cast({pl.Float32: pl.Float64})
    columns = {f"new {i}": series for i, series in enumerate(reversed(narrow.get_columns()))}
    columns["new 1"] = columns["new 1"].cast(pl.String)
    before, after = fingerprints(frame), fingerprints(pl.DataFrame(columns).with_columns(empty=None))
    assert set(before) == set(after) and len(set(before)) == frame.height
    # Copies of a row may swap their fingerprints, but no other rows.
    rows = dict(zip(before, frame.rows(), strict=True))
    assert [rows[fingerprint] for fingerprint in after] == frame[order].rows()


@pytest.mark.parametrize("make", TABLES)
def test_lookalike_tables_share_no_row(make):
    assert not set(fingerprints(make(0))) & set(fingerprints(make(1)))


def test_appending_keeps_old_fingerprints_and_a_further_copy_names_its_original():
    old = measurements(0)
    after = fingerprints(pl.concat([old, measurements(1), old[:5]]))
    assert (after[:300] == fingerprints(old)).all()
    assert len(set(after)) == 605
    assert with_originals(pl.concat([old, old[:5]]))[1].tolist() == [*range(300), *range(5)]
    assert with_originals(flags(0))[1].tolist() == [*range(300)]


def test_one_detailed_column_is_enough_to_recognise_rows():
    frame = pl.DataFrame({"smiles": ["C" * (12 + i) for i in range(60)], "y": [0.0, 1.0] * 30})
    assert (fingerprints(frame)[:40] == fingerprints(frame[:40])).all()


def test_odd_column_names_are_only_names():
    frame = measurements(0)
    odd = frame.rename({"a": "", "b": "*", "kind": "^.*$"})
    assert (fingerprints(odd) == fingerprints(frame)).all()
    assert matching_rows(odd, odd[:60], odd[60:]).sum() == 60


def test_fingerprints_never_change():
    """Workspaces store them, so another value here would forget every opened test set."""
    few = pl.DataFrame({"n": [1.5, None], "s": ["é", "7"], "d": [datetime(2020, 1, 2), None]})
    many = pl.DataFrame({"x": [(i + 1) / 7 for i in range(20)], "s": ["a"] * 20})
    assert [*fingerprints(few).tolist(), fingerprints(many)[0]] == [
        7388098136420223461,
        10385299383711812413,
        6398011025996423066,
    ]


def test_locked_rows_match_on_the_shared_columns():
    frame = measurements(0)
    locked, development = frame[:60], frame[59:]
    upload = pl.concat([frame[[3, 59, 100]], measurements(1)]).drop("kind").with_columns(extra=1.0)
    upload = upload.cast({"a": pl.String})
    assert np.flatnonzero(matching_rows(upload, locked, development)).tolist() == [0]
    assert not matching_rows(pl.DataFrame({"other": [1.0]}), locked, development).any()


def test_coincidences_are_not_locked_rows_but_the_whole_test_set_is():
    frame, strangers = survey(0, questions=4), survey(1, questions=4)
    locked, development = frame[:60], frame[60:]
    secret = set(locked.rows()) - set(development.rows())
    assert secret & set(strangers.rows())
    assert not matching_rows(strangers, locked, development).any()
    assert matching_rows(locked, locked, development).tolist() == [row in secret for row in locked.rows()]


def test_true_is_one_however_it_is_spelt():
    values = np.random.default_rng(0).normal(size=50)
    flags = [pl.Series([yes, no] * 25) for yes, no in [("True", "False"), ("true", "false"), (1.0, 0.0)]]
    first, *others = (fingerprints(pl.DataFrame({"x": values, "flag": flag})).tolist() for flag in flags)
    assert others == [first, first]
