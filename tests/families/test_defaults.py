import numpy as np
import polars as pl
import pytest
from sklearn.neural_network import MLPRegressor

from lastlook.actions.training.budgets import DEFAULT_BUDGET
from lastlook.families.candidates import recommended_search
from lastlook.families.family import Shape
from lastlook.families.network import NetworkSettings
from lastlook.families.registry import FAMILIES, trained_families
from lastlook.protocol.preprocessing import Encoding, Preprocessing
from lastlook.tables.samples import SAMPLES
from lastlook_worker.engine import FitTask, Rows, advance, dump_state, predict

NETWORK = FAMILIES["mlp"]
SHAPES = [
    Shape(rows, width, classes)
    for rows in (3, 600, 12_000, 600_000)
    for width, classes in ((1, 0), (30, 2), (60, 100), (2048, 2))
]


@pytest.mark.parametrize("sample", ["breast_cancer", "noise"])
@pytest.mark.parametrize("shape", SHAPES[::5])
def test_the_samples_spell_out_their_networks(sample, shape):
    given = SAMPLES[sample].run
    settings = NETWORK.resolve(given, shape)
    assert settings == NetworkSettings(**given)
    assert (settings.averaging, settings.bins) == (0, 0)


@pytest.mark.parametrize("given", [{"bins": 0, "patience": None, "learning_rate": 0.5}, {"hidden": [16]}])
def test_what_is_given_wins_and_leaves_the_other_defaults_alone(given):
    shape = Shape(5000, 10, 0)
    default = NETWORK.resolve({}, shape)
    assert default.bins and default.averaging
    assert NETWORK.resolve(given, shape) == default.model_copy(update=given)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_the_recommended_search_is_small_and_holds_every_family_and_the_default_network(shape):
    search = recommended_search(shape)
    settings = [each.settings for each in search]
    assert {each.model for each in settings} >= set(trained_families()) - (
        {"forest"} if shape.rows > 100_000 else set()
    )
    assert NETWORK.resolve({}, shape) in settings
    assert FAMILIES["linear"].resolve({}, shape) in settings  # So the baseline joins the blend.
    settings += [each.settings for round in (2, 3) for each in recommended_search(shape, round)]
    assert len({each.model_dump_json() for each in settings}) == len(settings)
    assert sum(len(each.seeds) for each in search) <= DEFAULT_BUDGET / 10


@pytest.mark.parametrize("width", [3, 200])
def test_the_estimates_count_the_ramps(width):
    frame = pl.DataFrame(np.random.default_rng(0).normal(size=(3000, width)), orient="row")
    settings = NetworkSettings(hidden=[16], bins=32, averaging=0.2, batch_size=1024)
    shape = Shape(3000, width, 0)
    x = Preprocessing.fit(frame, NETWORK.encoding(settings)).transform(frame)
    fit = FitTask(settings, 0, Rows(x, x[:, 0], x[:9], x[:9, 0], 0))
    while not (fit.state and fit.state.kept):
        fit.state = advance([fit], 0)[0].state
    assert len(dump_state(fit.state)) < NETWORK.checkpoint_bytes(settings, shape)
    plain = settings.model_copy(update={"bins": 0})
    added = NETWORK.memory_needed(settings, shape) - NETWORK.memory_needed(plain, shape)
    assert added > x[:, width:].nbytes > 0


def test_the_default_network_follows_sharp_bends_that_scikit_learn_s_misses():
    random = np.random.default_rng(0)
    values = random.uniform(size=(3000, 3))
    y = np.sin(30 * values[:, 0]) + (values[:, 1] > 0.5) + random.normal(0, 0.1, len(values))
    frame, settings = pl.DataFrame(values, orient="row"), NETWORK.resolve({}, Shape(2000, 3, 0))
    x, plain = (
        Preprocessing.fit(frame[:2000], Encoding(bins)).transform(frame) for bins in (settings.bins, 0)
    )
    (ended,) = advance([FitTask(settings, 0, Rows(x[:2000], y[:2000], x[2000:2500], y[2000:2500], 0))], 600)
    ours = predict(settings, ended.state.kept, x[2500:])
    theirs = (
        MLPRegressor(early_stopping=True, random_state=0).fit(plain[:2500], y[:2500]).predict(plain[2500:])
    )
    assert np.std(ours - y[2500:]) < np.std(theirs - y[2500:]) / 2
