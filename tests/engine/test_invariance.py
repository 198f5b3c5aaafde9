"""Neither slicing nor stacking changes one bit of a result."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lastlook.families.boosting import BoostingSettings
from lastlook.families.network import NetworkSettings
from lastlook_worker.engine import FitTask, advance, dump_state
from lastlook_worker.engine.rounding import stacks_round_alike
from tests.engine.support import assert_identical, finish, make_rows, through_checkpoint

SLICED = {
    "network": (NetworkSettings(hidden=[8], patience=2, max_epochs=12, learning_rate=0.05), (3,)),
    "long epochs": (
        NetworkSettings(hidden=[300], activation="gelu", max_epochs=2, monitor="roc_auc"),
        (2, 900, 769),
    ),
    "pieces": (NetworkSettings(hidden=[99], batch_size=2500, optimizer="sgd", max_epochs=2), (0, 3000)),
    "averaged": (NetworkSettings(hidden=[9], batch_size=1100, averaging=0.3, max_epochs=4), (0, 2500)),
    "boosting": (BoostingSettings(max_epochs=8, feature_share=0.5, class_weights="balanced"), (3, 200)),
    "boosted values": (BoostingSettings(patience=2, learning_rate=0.5), (0, 400)),
}


@pytest.mark.parametrize("carry", [lambda state: state, through_checkpoint], ids=["memory", "checkpoint"])
@pytest.mark.parametrize("case", SLICED)
def test_slicing_changes_nothing(case, carry):
    settings, shape = SLICED[case]
    fits = [FitTask(settings, seed, make_rows(*shape)) for seed in (0, 1)]
    for whole, sliced in zip(finish(fits), finish(fits, 0, carry), strict=True):
        assert sliced.slices > whole.slices == 1
        assert_identical(whole, sliced)


@given(
    classes=st.sampled_from([0, 2, 3, 10]),
    hidden=st.lists(st.sampled_from([1, 2, 3, 16, 21, 64, 130]), max_size=2),
    activation=st.sampled_from(["relu", "tanh", "gelu", "silu"]),
    optimizer=st.sampled_from(["adamw", "rmsprop", "sgd"]),
    batch_size=st.sampled_from([1, 2, 7, 25, 32, 200]),
    averaging=st.sampled_from([0, 0.3]),
    width=st.sampled_from([1, 2, 11, 30, 500]),
    val=st.sampled_from([1, 2, 33]),
)
def test_neighbours_change_nothing(classes, width, val, **shared):
    folds = [make_rows(classes, 76, val, width), make_rows(classes, 77, val + 1, width, seed=1)]
    folds.append(make_rows(classes, 40, val, width + 1))
    fits = [
        FitTask(NetworkSettings(**shared, **own), seed, folds[fold])
        for seed, (fold, own) in enumerate(
            [
                (0, {"max_epochs": 3}),
                (1, {"max_epochs": 1, "dropout": 0, "class_weights": "balanced"}),
                (0, {"max_epochs": 2, "dropout": 0, "learning_rate": 0.03}),
                (1, {"max_epochs": 3, "dropout": 0.5, "weight_decay": 0}),
                (2, {"max_epochs": 2}),
            ]
        )
    ]
    for fit, stacked in zip(fits, finish(fits), strict=True):
        assert_identical(finish([fit])[0], stacked)


@pytest.mark.skipif(not torch.backends.mkl.is_available(), reason="torch has no MKL here")
def test_with_mkl_fits_do_share_stacks():
    assert stacks_round_alike()


def test_neighbours_change_nothing_where_mkl_is_not_strict():
    """As on a cluster's worker that multiplied matrices before it met Lastlook."""
    script = (
        "import torch; torch.set_num_threads(1); torch.ones(64, 64) @ torch.ones(64, 64); "
        "import tests.conftest, tests.engine.test_invariance as it; it.test_neighbours_change_nothing()"
    )
    env = {name: value for name, value in os.environ.items() if name != "MKL_CBWR"}
    done = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_fits_at_different_points_can_share_a_call():
    fits = [FitTask(NetworkSettings(max_epochs=3), seed, make_rows(2)) for seed in (0, 1)]
    ahead = replace(fits[0], state=advance(fits[:1], 0)[0].state)
    for undisturbed, mixed in zip(finish(fits), finish([ahead, fits[1]]), strict=True):
        assert_identical(undisturbed, mixed)


@pytest.mark.parametrize("optimizer", ["adamw", "rmsprop", "sgd"])
def test_a_fit_that_diverges_at_once_has_no_model_and_harms_no_neighbour(optimizer):
    rows = make_rows(0, train=400)
    sound = FitTask(NetworkSettings(optimizer=optimizer, max_epochs=4), 0, rows)
    wild = FitTask(NetworkSettings(optimizer=optimizer, learning_rate=1e6), 1, rows)
    diverged, neighbour, _ = finish([wild, sound, wild])
    assert (diverged.last.ending, diverged.last.best_epoch, diverged.weights) == ("diverged", None, None)
    assert_identical(neighbour, finish([sound])[0])


@pytest.mark.parametrize("case", ["network", "boosting"])
def test_a_slice_can_be_repeated_anywhere(case):
    settings, shape = SLICED[case]
    fit = FitTask(settings, 0, make_rows(*shape))
    for _ in range(4):
        fit.state = advance([fit], 0)[0].state
    before = dump_state(fit.state)
    with ThreadPoolExecutor(2) as pool:
        first, *others = pool.map(finish, [[fit], [fit], pickle.loads(pickle.dumps([fit]))])
    assert dump_state(fit.state) == before
    for other in others:
        assert_identical(first[0], pickle.loads(pickle.dumps(other[0])))
