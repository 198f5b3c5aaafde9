import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import train_test_split

from lastlook.errors import LastlookError
from lastlook.protocol.experiment import Schema, SplitSpec
from lastlook.protocol.folds import make_folds, make_nested
from lastlook.protocol.later_splits import continue_in_order, extend, renew_test
from lastlook.protocol.splits import NEW, TEST, TRAIN, UNUSED, VALIDATION, development

seeds = st.integers(0, 2**32 - 1)
methods = st.sampled_from(["random", "group", "time"])


def split(method, units, strata=None, **options):
    return extend(SplitSpec(method=method, **options), np.full(len(units), NEW), units, strata)


def schema_of(method, folds=1, repeats=1):
    rest = {"target": "y", "task": "regression", "classes": [], "features": {}, "metric": "rmse"}
    return Schema(split=SplitSpec(method=method), folds=folds, repeats=repeats, molecules="morgan", **rest)


def random_rows(seed):
    """Units of uneven size, and classes unrelated to them."""
    random = np.random.default_rng(seed)
    count = random.choice([40, 150, 1500])
    units = np.repeat(np.arange(count), random.integers(1, random.integers(2, 9), count))
    return random.permutation(units), random.integers(0, 3, len(units))


def share_a_unit(units, rows, others):
    return bool(set(units[rows]) & set(units[others]))


@given(seeds, st.integers(60, 400), st.booleans())
def test_single_rows_are_dealt_as_scikit_learn_deals_them(seed, count, stratified):
    classes = np.repeat([0, 1, 2], [count, count // 2, count // 5])
    classes = np.random.default_rng(seed).permutation(classes)
    rows, strata = np.arange(len(classes)), classes if stratified else None
    rest, test = train_test_split(rows, test_size=0.2, stratify=strata, random_state=seed)
    _, validation = train_test_split(
        rest, test_size=0.25, stratify=classes[rest] if stratified else None, random_state=seed
    )
    sets = split("random", rows, strata, seed=seed)
    assert set(rows[sets == TEST]) == set(test)
    assert set(rows[sets == VALIDATION]) == set(validation)


@given(seeds, methods)
def test_every_row_has_one_set_and_units_stay_whole(seed, method):
    units, strata = random_rows(seed)
    sets = split(method, units, strata, seed=seed)
    assert np.bincount(sets) / len(sets) == pytest.approx([0.6, 0.2, 0.2], abs=0.06)
    assert len(set(zip(units, sets, strict=True))) == len(set(units))
    if method == "time":
        assert (np.diff(sets[np.argsort(units)]) >= 0).all()


@pytest.mark.parametrize("count", [300, 30_000])
def test_units_are_stratified_and_follow_the_seed(count):
    units = np.arange(2 * count) // 2
    strata = (units < 10).astype(int)
    sets = split("group", units, strata)
    assert np.bincount(sets[strata == 1]).tolist() == [12, 4, 4]
    assert (sets != split("group", units, strata, seed=1)).mean() > 0.4


@pytest.mark.parametrize("method", ["random", "group", "time"])
@pytest.mark.parametrize("sizes", [[1, 1, 1], [50, 1, 1], [1, 1, 50], [9, 9, 9]])
def test_three_units_fill_three_sets(method, sizes):
    assert set(split(method, np.repeat([0, 1, 2], sizes))) == {TRAIN, VALIDATION, TEST}


@given(seeds)
def test_a_unit_that_would_swamp_a_small_set_trains(seed):
    units = np.concatenate([np.zeros(280, int), np.ones(220, int), np.arange(2, 502)])
    assert (split("scaffold", units, seed=seed)[:500] == TRAIN).all()


@given(seeds)
def test_every_class_is_trained_on(seed):
    strata = np.concatenate([np.zeros(50, int), np.arange(1, 12)])
    assert set(strata[split("random", np.arange(61), strata, seed=seed) == TRAIN]) == set(strata)


@given(seeds, st.sampled_from(["random", "group"]), st.sampled_from([1, 2, 30]))
def test_appended_rows_leave_old_sets_and_units_alone(seed, method, added):
    units, _ = random_rows(seed)
    old = split(method, units, seed=seed)
    units = np.append(units, np.random.default_rng(seed).integers(0, 2 * units.max(), added))
    sets = extend(SplitSpec(method=method), np.append(old, [NEW] * added), units, None)
    assert (sets[: len(old)] == old).all()
    assert set(sets) == {TRAIN, VALIDATION, TEST}
    assert len(set(zip(units, sets, strict=True))) == len(set(units))


@pytest.mark.parametrize(("added", "tested"), [(12, 12), (420, 100)])
def test_a_fresh_test_set_has_new_units_only(added, tested):
    old = split("random", np.arange(100))
    twins = [np.flatnonzero(old == TEST)[0], np.flatnonzero(old == TRAIN)[0]]
    units = np.concatenate([np.arange(100), twins, 100 + np.arange(added)])
    sets = renew_test(SplitSpec(), np.append(old, [NEW] * (added + 2)), units, None)
    assert (sets[:100] == np.where(old == TEST, UNUSED, old)).all()
    assert sets[100:102].tolist() == [UNUSED, TRAIN]
    assert (sets[102:] == TEST).sum() == pytest.approx(tested, abs=1)
    assert NEW not in sets


@pytest.mark.parametrize(
    ("uses", "fresh_test", "runs"),
    [
        # Opened rows are learned from, and the latest fifth is tested on.
        ([(TRAIN, 48), (UNUSED, 12), (NEW, 440)], False, [(TRAIN, 300), (VALIDATION, 100), (TEST, 100)]),
        ([(TRAIN, 80), (UNUSED, 20), (NEW, 12)], False, [(TRAIN, 75), (VALIDATION, 25), (TEST, 12)]),
        # Too few new rows make no test set of their own.
        ([(TRAIN, 80), (UNUSED, 16), (NEW, 4)], False, [(TRAIN, 60), (VALIDATION, 20), (TEST, 20)]),
        # Rows that are still locked stay test rows, or are left out.
        ([(TRAIN, 80), (TEST, 20), (NEW, 10)], False, [(TRAIN, 60), (VALIDATION, 20), (TEST, 30)]),
        (
            [(TRAIN, 80), (TEST, 20), (NEW, 10)],
            True,
            [(TRAIN, 60), (VALIDATION, 20), (UNUSED, 20), (TEST, 10)],
        ),
        (
            [(TRAIN, 80), (TEST, 20), (NEW, 400)],
            False,
            [(TRAIN, 80), (UNUSED, 20), (TRAIN, 205), (VALIDATION, 95), (TEST, 100)],
        ),
    ],
)
def test_a_split_in_time_grows_with_its_table(uses, fresh_test, runs):
    uses = np.repeat(*zip(*uses, strict=True))
    sets = continue_in_order(SplitSpec(method="time"), uses, np.arange(len(uses)), fresh_test)
    assert sets.tolist() == np.repeat(*zip(*runs, strict=True)).tolist()


@given(seeds, methods, st.sampled_from([0.05, 0.1, 0.3]), st.sampled_from([0.1, 0.2]))
def test_the_validation_share_does_not_move_the_test_rows(seed, method, share, test_share):
    units, strata = random_rows(seed)
    usual = split(method, units, strata, seed=seed, test_share=test_share)
    other = split(method, units, strata, seed=seed, test_share=test_share, validation_share=share)
    assert ((usual == TEST) == (other == TEST)).all()
    assert np.mean(other == VALIDATION) == pytest.approx(share, abs=0.06)


def test_a_fresh_test_set_needs_enough_new_rows():
    earlier = np.append(split("random", np.arange(100)), [NEW] * 4)
    with pytest.raises(LastlookError, match=r"needs 10 new rows.*has 4"):
        renew_test(SplitSpec(), earlier, np.arange(104), None)


def test_one_fold_is_the_split_itself():
    sets = np.array([TEST, TRAIN, VALIDATION, UNUSED, TRAIN])
    [fold] = make_folds(schema_of("random"), sets, np.arange(5), None)
    assert (fold.train.tolist(), fold.validation.tolist()) == ([1, 4], [2])


@given(seeds, st.integers(2, 6))
def test_each_repeat_validates_every_development_row_once(seed, count):
    units, strata = random_rows(seed)
    sets = split("group", units, strata, seed=seed)
    rows = development(sets).tolist()
    folds = make_folds(schema_of("group", count, repeats=2), sets, units, strata)
    for repeat in folds[:count], folds[count:]:
        assert sorted(np.concatenate([fold.validation for fold in repeat])) == rows
    for train, validation in folds:
        assert sorted([*train, *validation]) == rows
        assert not share_a_unit(units, train, validation)
    assert set(folds[0].validation) != set(folds[count].validation)


def test_folds_share_out_a_rare_class():
    strata = (np.arange(500) % 100 == 0).astype(int)
    folds = make_folds(schema_of("random", 5), np.full(500, TRAIN), np.arange(500), strata)
    assert [(len(rows), strata[rows].sum()) for _, rows in folds] == [(100, 1)] * 5


@given(seeds)
def test_folds_in_time_only_look_forward(seed):
    units, _ = random_rows(seed)
    sets = split("time", units)
    folds = make_folds(schema_of("time", 4), sets, units, None)
    assert len(folds) == 4
    assert all(units[train].max() < units[validation].min() for train, validation in folds)
    assert sorted(np.concatenate(folds[-1])) == development(sets).tolist()


@given(seeds, methods, st.sampled_from([1, 3]))
def test_inner_folds_never_see_the_outer_one(seed, method, count):
    units, _ = random_rows(seed)
    sets = split(method, units, seed=seed)
    nested = make_nested(schema_of(method, count), sets, units, None, outer=3)
    assert [len(inner) for _, inner in nested] == [count] * 3
    for held_out, inner in nested:
        for train, validation in inner:
            seen = np.concatenate([train, validation])
            assert len(train) and len(validation) and not share_a_unit(units, train, validation)
            assert not share_a_unit(units, seen, held_out)
            assert TEST not in sets[seen] and TEST not in sets[held_out]
            if method == "time":
                assert units[seen].max() < units[held_out].min()
            else:
                assert len(seen) + len(held_out) == len(development(sets))


def test_more_folds_than_groups_are_refused():
    with pytest.raises(LastlookError, match=r"5 folds need 5 .* only 4"):
        make_folds(schema_of("group", 5), np.full(40, TRAIN), np.arange(40) % 4, None)


@given(st.lists(st.integers(1, 12), min_size=2, max_size=12), st.sampled_from([0.02, 0.2, 0.45]), seeds)
def test_classes_too_small_to_stratify_are_split_all_the_same(sizes, share, seed):
    strata = np.repeat(np.arange(len(sizes) + 1), [*sizes, 20])
    sets = split(
        "random", np.arange(len(strata)), strata, seed=seed, test_share=share, validation_share=share
    )
    assert set(strata[sets == TRAIN]) == set(strata)
    assert set(sets) == {TRAIN, VALIDATION, TEST}
