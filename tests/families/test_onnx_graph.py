"""The exported graph against the engine's own predictions, under onnxruntime."""

import json
from datetime import datetime, timedelta

import numpy as np
import onnx
import polars as pl
import pytest

from lastlook.errors import LastlookError
from lastlook.export.onnx_model import to_onnx
from lastlook.export.prediction_table import prediction_table
from lastlook.families.boosting import BoostingSettings
from lastlook.families.forest import ForestSettings
from lastlook.families.linear import LinearSettings
from lastlook.families.network import NetworkSettings
from lastlook.families.predictor import Model, Predictor
from lastlook.families.registry import encoding_of
from lastlook.protocol.experiment import Schema, SplitSpec
from lastlook.tables.design.features import feature_frame
from lastlook_worker import engine
from lastlook_worker.preparation import Labelled, prepare
from tests.export_support import run_onnx

ROWS = 400
CLASSES = {"binary": ["nej", "<så>"], "multi": ["a", "b", "c"], "regression": []}
KINDS = {
    "^a.*$": "number",
    "colour": "category",
    "when": "date",
    "prediction": "number",
    "town": "category",
    "value_3": "number",
}
SETTINGS = [LinearSettings(), NetworkSettings(hidden=[], max_epochs=3)] + [
    NetworkSettings(hidden=[8, 4], activation=name, max_epochs=3) for name in ("relu", "tanh", "gelu", "silu")
]
SETTINGS += [
    BoostingSettings(max_epochs=20, patience=None, categories=way, min_leaf_rows=3)
    for way in ("native", "one_hot")
]
SETTINGS += [ForestSettings(trees=5, splits=way) for way in ("best", "random")]
SETTINGS += [NetworkSettings(hidden=[8], bins=6, max_epochs=3)]


def table(seed, classes):
    random = np.random.default_rng(seed)
    signal = random.normal(size=ROWS)

    def gappy(values):
        return pl.Series(values).scatter(random.choice(ROWS, 20, replace=False), None)

    return pl.DataFrame(
        {
            "^a.*$": gappy(1e9 + signal),
            "colour": gappy(random.choice(["red", "grün", "blue"], ROWS)),
            "when": gappy([datetime(2020, 1, 1) + timedelta(days) for days in random.uniform(0, 900, ROWS)]),
            "prediction": random.exponential(size=ROWS),
            "town": [f"town {number}" for number in random.integers(100, size=ROWS)],
            "value_3": np.ones(ROWS),
            "y": np.array(classes)[(signal + 9).astype(int) % len(classes)] if classes else 1e6 + 50 * signal,
        }
    )


def odd_table():
    """Values that training never saw, among ordinary ones."""
    odd = {
        "^a.*$": [np.inf, -1e308, None],
        "colour": ["purple", None, "RED"],
        "when": [datetime(1900, 1, 1), None, datetime(2200, 6, 1, 12, 30)],
        "prediction": [None, -np.inf, 1e30],
        "town": [None, "nowhere", "town 1"],
        "value_3": [2.0, None, 1.0],
    }
    return pl.concat([table(1, []).drop("y"), pl.DataFrame(odd)])


def schema_of(classes, features=KINDS, molecules="descriptors"):
    return Schema(
        target="y",
        task="classification" if classes else "regression",
        classes=classes,
        features=features,
        molecules=molecules,
        metric="log_loss" if classes else "rmse",
        split=SplitSpec(),
        folds=1,
        repeats=1,
    )


def train(schema, settings, frame, seed=0, fold=0):
    numbers = np.arange(frame.height)
    chooses = numbers % 4 == fold
    development = Labelled.of(numbers, frame, schema)
    prepared = prepare(development, numbers[~chooses], numbers[chooses], schema, encoding_of(settings))
    (progress,) = engine.advance([engine.FitTask(settings, seed, prepared.rows)], 600, "cpu")
    return Model(settings, prepared.preprocessing, engine.kept_weights(progress.state))


def check(schema, fitted, frame, threshold=0.5, shares=None):
    predictor = Predictor(fitted, shares) if shares else Predictor.mean_of(*fitted)
    content = to_onnx(schema, predictor, threshold)
    onnx.checker.check_model(content, full_check=True)
    features = feature_frame(frame, schema)
    expected = predictor.predict(features)
    outputs = run_onnx(content, features)
    np.testing.assert_allclose(predictor.predict(features.tail(2)), expected[-2:], rtol=1e-12)
    np.testing.assert_allclose(outputs[-1], expected, rtol=1e-9, atol=1e-5)
    if schema.classes:
        assert outputs[0].tolist() == prediction_table(schema, expected, threshold)["prediction"].to_list()
    return content, outputs


@pytest.mark.parametrize("task", CLASSES)
@pytest.mark.parametrize(
    "settings",
    SETTINGS,
    ids=["linear", "shallow", "relu", "tanh", "gelu", "silu", "native", "one-hot", "forest", "extra", "bins"],
)
def test_agrees_with_the_engine_on_missing_unseen_and_extreme_values(task, settings):
    schema = schema_of(CLASSES[task])
    check(schema, [train(schema, settings, table(0, schema.classes))], odd_table())


@pytest.mark.parametrize("task", CLASSES)
def test_averages_seeds_and_folds_that_have_their_own_preprocessing(task):
    schema, frame = schema_of(CLASSES[task]), table(0, CLASSES[task])
    fitted = [train(schema, SETTINGS[-1], frame, seed, fold) for seed in (0, 1) for fold in (0, 1)]
    check(schema, fitted, odd_table())


@pytest.mark.parametrize("task", CLASSES)
def test_a_predictor_weighs_fits_that_have_their_own_families_and_settings(task):
    schema, frame = schema_of(CLASSES[task]), table(0, CLASSES[task])
    fitted = [train(schema, settings, frame) for settings in (SETTINGS[0], SETTINGS[6], SETTINGS[-1])]
    _, outputs = check(schema, fitted, frame, shares=[1.0, 3.0, 4.0])
    apart = [Predictor.mean_of(model).predict(feature_frame(frame, schema)) for model in fitted]
    np.testing.assert_allclose(outputs[-1], np.average(apart, 0, [1, 3, 4]), rtol=1e-9, atol=1e-5)


def test_applies_the_threshold_and_describes_itself():
    schema = schema_of(CLASSES["binary"])
    fitted = [train(schema, LinearSettings(), table(0, schema.classes))]
    content, (labels, probabilities) = check(schema, fitted, odd_table(), threshold=0.7)
    assert "nej" in labels[probabilities[:, 1] > 0.5]
    model = onnx.load_from_string(content)
    about = {entry.key: entry.value for entry in model.metadata_props}
    assert (json.loads(about["classes"]), about["threshold"]) == (schema.classes, "0.7")
    assert [port.name for port in model.graph.input] == list(KINDS)


@pytest.mark.parametrize("name", ["colour", "when", "prediction"])
def test_takes_one_row_of_a_single_feature(name):
    schema = schema_of([], {name: KINDS[name]})
    check(schema, [train(schema, LinearSettings(), table(0, []))], odd_table().tail(1))


@pytest.mark.parametrize("molecules", ["descriptors", "morgan"])
def test_takes_molecules_as_their_computed_columns(molecules):
    pytest.importorskip("rdkit")
    smiles = ["C" * length + ending for length in range(1, 9) for ending in ("O", "N", "c1ccccc1")]
    frame = pl.DataFrame({"mol": [*smiles, "not one"], "y": np.arange(25.0)})
    schema = schema_of([], {"mol": "smiles"}, molecules)
    check(schema, [train(schema, LinearSettings(), frame)], frame)


def test_free_text_is_pointed_to_the_bundle():
    schema = schema_of([]).model_copy(update={"texts": ["review"]})
    with pytest.raises(LastlookError, match=r"'review'.*bundle"):
        to_onnx(schema, Predictor.mean_of(Model(BoostingSettings(), None, {})), 0.5)


@pytest.mark.parametrize("settings", SETTINGS[6:9], ids=["native", "one-hot", "forest"])
def test_trees_agree_on_whole_hours_where_waves_cross_zero(settings):
    hours = pl.datetime_range(datetime(2023, 1, 1), datetime(2023, 2, 1), "1h", eager=True)
    frame = pl.DataFrame({"when": hours, "y": np.random.default_rng(0).normal(size=len(hours))})
    schema = schema_of([], {"when": "date"})
    check(schema, [train(schema, settings, frame)], frame)
