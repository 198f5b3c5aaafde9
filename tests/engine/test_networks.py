"""The explicit backward pass and the optimisers, against autograd and torch.optim."""

import math

import numpy as np
import pytest
import torch
from torch import nn

from lastlook.families.dense import dense_forward, to_weights
from lastlook.families.network import NetworkSettings
from lastlook_worker.engine import FitTask, Rows, advance, kept_weights, predict
from lastlook_worker.engine.network.batches import Feeder, Schedule, Stream
from lastlook_worker.engine.network.trainer import initial_memory
from lastlook_worker.engine.outputs import mean_loss
from testbed.plain_loop import plain_fit, plain_loss, plain_network
from tests.engine.support import finish, make_rows

OPTIMISERS = {
    "adamw": lambda parameters, s: torch.optim.AdamW(
        parameters, s.learning_rate, weight_decay=s.weight_decay
    ),
    "rmsprop": lambda parameters, s: torch.optim.RMSprop(parameters, s.learning_rate, alpha=0.9),
    "sgd": lambda parameters, s: torch.optim.SGD(parameters, s.learning_rate, momentum=0.9),
}


def dropout_masks(fit, epoch):
    """Each layer's masks, with a row for each row of the epoch in the order of training."""
    schedule, stream = Schedule.of(fit.settings, fit.rows), Stream(fit.seed)
    feeder = Feeder([(fit.settings, fit.rows, stream)], schedule, "cpu")
    order = stream.order(epoch, len(fit.rows.y_train))
    pieces = [
        [mask[0].T[batch.shares[0, 0] > 0] for mask in batch.masks]
        for block in range(schedule.blocks)
        for batch in feeder.fill(epoch, block, [order])
    ]
    return [torch.cat(layer) for layer in zip(*pieces, strict=True)]


def autograd_fit(fit):
    """A plain loop that is given the engine's initial weights, row order and masks."""
    settings, rows = fit.settings, fit.rows
    model = plain_network(settings, rows).eval()
    start = initial_memory(settings, Schedule.of(settings, rows), Stream(fit.seed))[0]
    nn.utils.vector_to_parameters(torch.from_numpy(start), model.parameters())
    optimiser = OPTIMISERS[settings.optimizer](model.parameters(), settings)
    y_train, y_val = rows.y_train, rows.y_val
    if not rows.classes:
        y_train, y_val = ((y - y_train.mean()) / y_train.std() for y in (y_train, y_val))
    x, y, x_val, y_val = map(torch.from_numpy, (rows.x_train, y_train, rows.x_val, y_val))
    weights = torch.ones(len(y))
    if settings.class_weights == "balanced":
        weights = len(y) / (rows.classes * torch.bincount(y)[y])

    def blend(mean, latest, earlier_steps):
        return mean + (latest - mean) / (1 + settings.averaging * earlier_steps)

    averaged = torch.optim.swa_utils.AveragedModel(model, avg_fn=blend)
    curve = []
    for epoch in range(1, fit.fixed_epochs + 1):
        order = torch.from_numpy(Stream(fit.seed).order(epoch, len(y)))
        masks = dropout_masks(fit, epoch) if settings.dropout else None
        seen = []
        for positions in torch.arange(len(y)).split(settings.batch_size):
            chosen, values = order[positions], x[order[positions]]
            for index, module in enumerate(model):
                values = module(values)
                if masks and isinstance(module, nn.Dropout):
                    values = values * masks[index // 3][positions]
            losses = plain_loss(values, y[chosen], rows.classes, "none")
            seen.append(losses.detach())
            optimiser.zero_grad()
            (losses * weights[chosen]).mean().backward()
            if settings.optimizer != "adamw":
                for parameter in model.parameters():
                    parameter.data *= 1 - settings.learning_rate * settings.weight_decay
            optimiser.step()
            averaged.update_parameters(model)
        measured = [plain_loss(averaged(a), b, rows.classes).item() for a, b in ((x, y), (x_val, y_val))]
        curve.append([*measured, torch.cat(seen).mean().item()])
    return np.array(curve), stored(averaged.module)


def stored(model):
    return to_weights((each.weight.numpy(force=True), each.bias.numpy(force=True)) for each in model[::3])


def assert_matches_autograd(fits):
    for fit, result in zip(fits, finish(fits), strict=True):
        curve, weights = autograd_fit(fit)
        np.testing.assert_allclose(result.curve[:, :3], curve, rtol=1e-4)
        for name, array in weights.items():
            np.testing.assert_allclose(result.weights[name], array, atol=5e-5)


@pytest.mark.parametrize("optimizer", OPTIMISERS)
@pytest.mark.parametrize("activation", ["relu", "tanh", "gelu", "silu"])
@pytest.mark.parametrize("classes", [0, 2, 4])
def test_a_mixed_stack_matches_autograd(classes, activation, optimizer):
    shared = {"hidden": [9, 6], "activation": activation, "optimizer": optimizer, "batch_size": 25}
    first = NetworkSettings(**shared, learning_rate=0.02, weight_decay=0.5, dropout=0.3)
    second = NetworkSettings(**shared, dropout=0, class_weights="balanced" if classes else "none")
    assert_matches_autograd(
        [
            FitTask(first, 1, make_rows(classes), 3),
            FitTask(second, 2, make_rows(classes, train=69, seed=1), 3),
        ]
    )


@pytest.mark.parametrize(
    ("settings", "shape"),
    [
        ({"hidden": [], "dropout": 0}, {}),
        ({"hidden": [1], "batch_size": 1}, {"width": 1, "val": 1}),
        ({"hidden": [4], "batch_size": 500}, {}),
        ({"hidden": [4], "batch_size": 2}, {"train": 141}),
        ({"hidden": [70], "batch_size": 2500}, {"train": 6001, "val": 2000}),
    ],
    ids=["no hidden layer", "ones", "one batch", "several blocks", "batches in pieces"],
)
def test_unusual_shapes_match_autograd(settings, shape):
    assert_matches_autograd([FitTask(NetworkSettings(**settings), 3, make_rows(3, **shape), 2)])


@pytest.mark.parametrize(("batch_size", "train"), [(8, 70), (1100, 2500)], ids=["batches", "pieces"])
@pytest.mark.parametrize("averaging", [0.2, 1])
def test_the_average_of_the_weights_is_measured_and_kept(averaging, batch_size, train):
    plain = NetworkSettings(hidden=[9], learning_rate=0.02, batch_size=batch_size)
    averaged, rows = plain.model_copy(update={"averaging": averaging}), make_rows(3, train)
    assert_matches_autograd(
        [FitTask(averaged, 0, rows, 3), FitTask(plain, 0, rows, 3), FitTask(averaged, 1, rows, 3)]
    )


def test_masks_drop_the_asked_share_and_are_fresh_each_epoch():
    fit = FitTask(NetworkSettings(hidden=[64], dropout=0.25), 0, make_rows(2, train=2000))
    (first,), (second,) = dropout_masks(fit, 1), dropout_masks(fit, 2)
    assert first.unique().tolist() == pytest.approx([0, 4 / 3])
    assert (first == 0).float().mean() == pytest.approx(0.25, abs=0.005)
    assert ((first == 0) & (second == 0)).float().mean() == pytest.approx(0.25**2, abs=0.005)
    assert len(first.unique(dim=0)) == len(first)


def test_initial_weights_fill_the_range_of_nn_linear():
    settings, rows = NetworkSettings(hidden=[50]), make_rows(2, width=100)
    first_layer = initial_memory(settings, Schedule.of(settings, rows), Stream(0))[0, : 101 * 50]
    assert np.quantile(first_layer, [0, 0.25, 0.5, 1]) == pytest.approx([-0.1, -0.05, 0, 0.1], abs=0.004)


CANCER = NetworkSettings(hidden=[16], patience=12, max_epochs=150)


def test_reference_loss_before_training(cancer):
    rows = cancer[0]
    torch.manual_seed(42)
    outputs = dense_forward(
        stored(plain_network(CANCER, rows)), rows.width, CANCER.hidden, CANCER.activation
    )(rows.x_val)
    assert mean_loss(outputs, rows.y_val, 2) == pytest.approx(0.67683, abs=1e-5)


def test_reference_plain_loop(cancer):
    stopping = plain_fit(CANCER, 42, cancer[0]).stopping
    assert stopping[:3] == pytest.approx((68, 56, 0.06641), abs=1e-5)


def test_reference_mean_of_twenty_seeds(cancer):
    results = finish([FitTask(CANCER, seed, cancer[0]) for seed in range(20)])
    losses = np.array([each.curve[each.last.best_epoch - 1, 1] for each in results])
    # Three standard errors of the difference between two means of twenty.
    assert losses.mean() == pytest.approx(0.0720, abs=3 * 0.0047 * math.sqrt(2 / 20))
    assert 0.0047 / 2 < losses.std(ddof=1) < 0.0047 * 2
    assert all(each.last.epochs_run == min(150, each.last.best_epoch + 12) for each in results)


def test_reference_noise_is_memorised():
    x, y = np.random.default_rng(0).uniform(0.1, 0.5, (500, 5)), np.arange(500) % 4
    x = ((x - x[:400].mean(axis=0)) / x[:400].std(axis=0)).astype(np.float32)
    rows = Rows(x[:400], y[:400], x[400:], y[400:], 4)
    settings = NetworkSettings(
        hidden=[3, 5],
        optimizer="rmsprop",
        learning_rate=0.01,
        batch_size=25,
        dropout=0,
        weight_decay=0,
        patience=None,
        max_epochs=100,
    )
    results = finish([FitTask(settings, seed, rows) for seed in range(8)])
    train, val = np.median([each.curve[-1, :2] for each in results], axis=0)
    assert 1.29 <= train <= 1.33
    assert 1.41 <= val <= 1.49
    assert np.median([each.last.best_epoch for each in results]) <= 14


def test_a_diverging_fit_keeps_its_last_good_weights():
    settings = NetworkSettings(hidden=[], learning_rate=1, weight_decay=100, dropout=0, patience=None)
    rows = make_rows(0)
    (result,) = finish([FitTask(settings, 0, rows)])
    assert (result.last.ending, result.last.best_epoch) == ("diverged", 1)
    assert not np.isfinite(result.curve[-1, 0])
    assert np.isfinite(predict(settings, result.weights, rows.x_val)).all()


def test_a_long_epoch_pauses_and_shows_progress():
    fit = FitTask(NetworkSettings(hidden=[256], monitor="roc_auc"), 0, make_rows(2, train=4000, val=1100))
    shares = []
    while not (progress := advance([fit], 0)[0]).epochs_run:
        assert kept_weights(progress.state) is None
        shares.append(progress.within_epoch)
        fit.state = progress.state
    assert len(shares) > 10
    assert (np.diff([0, *shares, 1]) > 0).all()
    assert kept_weights(progress.state) is not None
