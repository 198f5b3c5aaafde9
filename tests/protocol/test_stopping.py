import math

import pytest

from lastlook.protocol.settings import StoppingSettings
from lastlook.protocol.stopping import Stopping


def follow(values, higher_is_better=False, **settings):
    stopping = Stopping()
    for value in values:
        stopping = stopping.after(value, StoppingSettings(model="any", **settings), higher_is_better)
        if stopping.ending:
            break
    return stopping.epochs_run, stopping.best_epoch, stopping.ending


@pytest.mark.parametrize(
    ("losses", "settings", "result"),
    [
        ([3, 1, 2], {"max_epochs": 3, "patience": 10}, (3, 2, "max_epochs")),
        ([1, 0.75, 0.625, 0.5, 0.5], {"min_delta": 0.25, "patience": 2}, (5, 3, "patience")),
        ([1, 0.5, math.nan], {}, (3, 2, "diverged")),
        ([1, math.inf], {}, (2, 1, "diverged")),
        ([math.nan, 1], {}, (1, None, "diverged")),
        ([*range(24, 0, -1), *[1] * 30], {"patience": 12}, (36, 24, "patience")),
        ([1, *[2] * 99], {"patience": None, "max_epochs": 50}, (50, 1, "max_epochs")),
        ([1, 1, 1], {"min_delta": 0, "patience": 2}, (3, 1, "patience")),
        ([3, 4, 2, 4, 1], {"patience": 2}, (5, 5, None)),
    ],
)
def test_scripted_losses(losses, settings, result):
    assert follow(losses, **settings) == result


def test_a_metric_that_should_rise_is_the_mirror_image():
    assert follow([0, 0.25, 0.375, 0.5, 0.5], True, min_delta=0.25, patience=2) == (5, 3, "patience")


def test_a_refit_keeps_its_last_epoch():
    first = Stopping().after_fixed(2)
    second = first.after_fixed(2)
    assert (first.improved, first.ending) == (True, None)
    assert (second.best_epoch, second.ending) == (2, "max_epochs")
