"""A predictor as one ONNX graph, from raw columns to predictions.

There is an input for each feature column, under its name and shaped (rows,). The graph computes in double
precision, as `Predictor` does, except that the operator for trees rounds their sum to single.
"""

import json
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from lastlook.errors import ConflictError, TooLargeError
from lastlook.families.family import Family
from lastlook.families.onnx_graph import Graph
from lastlook.families.predictor import Predictor
from lastlook.families.registry import family_of
from lastlook.protocol.experiment import Schema
from lastlook.protocol.formatting import listed
from lastlook.protocol.preprocessing import Preprocessing
from lastlook.protocol.preprocessing.categories import CategoryColumn
from lastlook.protocol.preprocessing.inputs import MICROSECONDS_A_DAY
from lastlook.protocol.preprocessing.numbers import SOFT_LIMIT, DateColumn, NumberColumn
from lastlook.protocol.task import Weights

MAX_WEIGHT_BYTES = 2_000_000_000  # One protobuf message holds less than 2 GiB.

MOLECULES = "SMILES are not read here: compute their inputs with lastlook.tables.chem.molecule_features."


def obstacle(families: Iterable[Family[Any]], texts: list[str]) -> str | None:
    """Why a model of these families and free-text features has no ONNX graph, if so."""
    if texts:
        return f"ONNX cannot split {listed(texts)} into words. Download the bundle instead."
    lacking = [family.label for family in families if not family.exports_onnx]
    return f"{lacking[0]} does not export to ONNX. Download the bundle instead." if lacking else None


def to_onnx(schema: Schema, predictor: Predictor, threshold: float, margin: float | None = None) -> bytes:
    if reason := obstacle((family_of(model.settings) for model in predictor.models), schema.texts):
        raise ConflictError(reason)
    size = sum(array.nbytes for model in predictor.models for array in model.weights.values())
    if size > MAX_WEIGHT_BYTES:
        raise TooLargeError(
            f"The weights take {size / 1e9:.1f} GB, and an ONNX file holds 2 GB. Export only the first seed."
        )
    graph = Graph(predictor.models[0].preprocessing.columns)
    matrices: dict[str, str] = {}  # The seeds of one fold share their preprocessing.
    parts = []
    for model, share in predictor:
        if (key := model.preprocessing.model_dump_json()) not in matrices:
            matrices[key] = _matrix(graph, model.preprocessing)
        outputs = family_of(model.settings).onnx_outputs(graph, model.settings, model.weights, matrices[key])
        parts.append(graph.op("Mul", _prediction(graph, outputs, model.weights, len(schema.classes)), share))
    mean = graph.op("Div", graph.op("Sum", *parts), predictor.total)

    if schema.classes:
        labels = graph.op(
            "Gather", np.array(schema.classes, object), _decision(graph, mean, schema, threshold)
        )
        graph.output("prediction", labels, object)
        graph.output("probabilities", mean, np.float64, len(schema.classes))
    else:
        graph.output("prediction", graph.op("Squeeze", mean, [1]), np.float64)
    about = {"target": schema.target, "classes": json.dumps(schema.classes, ensure_ascii=False)}
    if len(schema.classes) == 2:
        about["threshold"] = repr(threshold)
    if margin is not None:
        about |= {"margin": repr(margin), "target_scale": schema.target_scale}
        about["non_negative"] = json.dumps(schema.non_negative)
    if "smiles" in schema.features.values():
        about["molecules"] = f"{schema.molecules}. {MOLECULES}"
    return graph.serialise(about)


# Some columns of the matrix, and the name of the feature that each of them belongs to.
_Block = tuple[str, list[str]]


def _matrix(graph: Graph, preprocessing: Preprocessing) -> str:
    """`Preprocessing.transform`. Numbers are scaled in one block, so a wide table makes few nodes."""
    numbers = [column for column in preprocessing.columns if isinstance(column, NumberColumn | DateColumn)]
    blocks = _numbers(graph, numbers) if numbers else []
    for column in preprocessing.columns:
        if isinstance(column, CategoryColumn):
            blocks += _category(graph, column)
    blocks = [(value, owners) for value, owners in blocks if owners]
    # Each feature's parts were made in their own order, so a stable sort puts them in place.
    places = {column.name: place for place, column in enumerate(preprocessing.columns)}
    order = np.argsort([places[name] for _, owners in blocks for name in owners], kind="stable")
    matrix = graph.op("Gather", graph.op("Concat", *(value for value, _ in blocks), axis=1), order, axis=1)
    return graph.cast(graph.cast(matrix, np.float32))  # The models were trained on float32 features.


def _numbers(graph: Graph, columns: Sequence[NumberColumn | DateColumn]) -> list[_Block]:
    fill, low, high, centre, scale = np.array([(c.fill, c.low, c.high, c.centre, c.scale) for c in columns]).T
    given = graph.op("Concat", *(graph.columns[column.name] for column in columns), axis=1)
    # In the steps of `as_number`, since a tree can split on the last bit of a date.
    values = given
    for factor in 1e6, 1 / MICROSECONDS_A_DAY:
        values = graph.op("Mul", values, [factor if column.kind == "date" else 1.0 for column in columns])
    missing = graph.op("IsNaN", values)
    filled = graph.op("Where", missing, fill, values)
    clipped = graph.op("Min", graph.op("Max", filled, low), high)
    scaled = graph.op("Div", graph.op("Sub", clipped, centre), scale)
    shown = scaled
    if any(column.soft for column in columns):
        bent = graph.op("Mul", scaled, [column.soft / SOFT_LIMIT for column in columns])
        shown = graph.op("Div", scaled, graph.op("Sqrt", graph.op("Add", graph.op("Mul", bent, bent), 1.0)))
    if any(column.gaps for column in columns):
        shown = graph.op(
            "Where", graph.op("And", missing, [column.gaps for column in columns]), np.nan, shown
        )
    blocks = [(shown, [c.name for c in columns])]
    if flagged := [place for place, column in enumerate(columns) if column.indicator]:
        indicators = graph.cast(graph.op("Gather", missing, flagged, axis=1))
        blocks.append((indicators, [columns[place].name for place in flagged]))
    for place, column in enumerate(columns):
        if isinstance(column, DateColumn):
            blocks += _waves(graph, column, graph.op("Gather", filled, [place], axis=1))
        elif column.knots:
            beyond = graph.op("Sub", graph.op("Gather", scaled, [place], axis=1), column.knots[:-1])
            share = graph.op("Min", graph.op("Max", graph.op("Div", beyond, np.diff(column.knots)), 0.0), 1.0)
            blocks.append((graph.op("Sub", share, 0.5), [column.name] * len(column.knots[1:])))
    return blocks


def _waves(graph: Graph, column: DateColumn, days: str) -> Iterable[_Block]:
    turned = graph.op("Mul", days, 2 * math.pi)
    for period in column.periods:
        # Before 1.29, onnxruntime has no Cos in double precision.
        sine, half = (graph.op("Sin", graph.op("Div", turned, each)) for each in (period, 2 * period))
        for wave in sine, graph.op("Sub", 1.0, graph.op("Mul", graph.op("Mul", half, half), 2.0)):
            is_noise = graph.op("Less", graph.op("Abs", wave), column.noise)
            yield graph.op("Where", is_noise, 0.0, wave), [column.name]


def _category(graph: Graph, column: CategoryColumn) -> list[_Block]:
    text = graph.columns[column.name]
    missing = graph.cast(graph.op("Equal", text, np.array([""], object)))
    unlisted = graph.op("Sub", 1.0, missing)
    blocks = []
    if column.levels:
        levels = graph.cast(graph.op("Equal", text, np.array(column.levels, object)))
        unlisted = graph.op("Sub", unlisted, graph.op("ReduceSum", levels, [1]))
        blocks.append((levels, [column.name] * len(column.levels)))
    if column.coded:
        places = [*blocks, (unlisted, [column.name] * column.other)]
        flags = graph.op("Concat", *(value for value, owners in places if owners), missing, axis=1)
        counted = [[place + 1.0] for place in range(len(column.levels) + column.other)]
        number = graph.op("MatMul", flags, [*counted, [0.0]])
        code = graph.op("Where", graph.op("Less", number, 0.5), np.nan, graph.op("Sub", number, 1.0))
        return [(code, [column.name])]
    return [*blocks, (unlisted, [column.name] * column.other), (missing, [column.name] * column.indicator)]


def _prediction(graph: Graph, outputs: str, weights: Weights, classes: int) -> str:
    """Probabilities, or a column of values in the target's units."""
    if not classes:
        values = graph.op("Add", graph.op("Mul", outputs, weights["target_scale"]), weights["target_mean"])
        if "target_logged" in weights:
            values = graph.op("Sub", graph.op("Exp", values), 1.0)
        return graph.op("Max", values, weights["target_least"]) if "target_least" in weights else values
    if classes == 2:
        outputs = graph.op("Pad", outputs, [0, 1, 0, 0])  # Two classes share one logit: the other is 0.
    return graph.op("Softmax", outputs, axis=1)


def _decision(graph: Graph, probabilities: str, schema: Schema, threshold: float) -> str:
    if len(schema.classes) > 2:
        return graph.op("ArgMax", probabilities, axis=1, keepdims=0)
    return graph.cast(graph.op("Greater", graph.op("Gather", probabilities, 1, axis=1), threshold), np.int64)
