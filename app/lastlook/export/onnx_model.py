"""Networks and linear models as one ONNX graph, from raw columns to predictions.

There is an input for each feature column, under its name and shaped (rows,). The graph computes in double
precision, as the engine does.
"""

import json
import math
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np

from lastlook.errors import ConflictError, TooLargeError
from lastlook.protocol.experiment import Schema
from lastlook.protocol.preprocessing import CategoryColumn, Column, DateColumn, NumberColumn, Preprocessing
from lastlook.protocol.settings import BoostingSettings, LinearSettings, NetworkSettings, Settings
from lastlook.protocol.task import Array

OPSET, IR_VERSION = 19, 9  # The first that can compare strings.
MAX_WEIGHT_BYTES = 2_000_000_000  # One protobuf message holds less than 2 GiB.
SECONDS_A_DAY = 86_400.0

INPUT_FORMS = {
    "number": "A number, or NaN if missing.",
    "date": "Seconds since 1970-01-01 00:00 UTC, or NaN if missing.",
    "category": "The category as text, or the empty string if missing.",
}
MOLECULES = "SMILES are not read here: compute their inputs with lastlook.tables.chem.molecule_features."


def to_onnx(
    schema: Schema,
    settings: Settings,
    fits: Sequence[tuple[Preprocessing, Mapping[str, Array]]],
    threshold: float,
) -> bytes:
    """The mean prediction of `fits`, each of which is a fitted preprocessing and its weights."""
    if isinstance(settings, BoostingSettings):
        raise ConflictError("Only networks and linear models export to ONNX. Download the bundle instead.")
    if (size := sum(array.nbytes for _, weights in fits for array in weights.values())) > MAX_WEIGHT_BYTES:
        raise TooLargeError(
            f"The weights take {size / 1e9:.1f} GB, and an ONNX file holds 2 GB. Export only the first seed."
        )
    graph = _Graph(fits[0][0].columns)
    matrices: dict[str, str] = {}  # The seeds of one fold share their preprocessing.
    predictions = []
    for preprocessing, weights in fits:
        if (key := preprocessing.model_dump_json()) not in matrices:
            matrices[key] = _matrix(graph, preprocessing)
        outputs = _dense(graph, settings, weights, matrices[key])
        predictions.append(_prediction(graph, outputs, weights, len(schema.classes)))
    mean = graph.op("Div", graph.op("Sum", *predictions), float(len(fits)))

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
    if "smiles" in schema.features.values():
        about["molecules"] = f"{schema.molecules}. {MOLECULES}"
    return graph.serialise(about)


class _Graph:
    """Collects nodes. A value is passed around as its name; anything else becomes a constant."""

    def __init__(self, columns: Sequence[Column]) -> None:
        import onnx

        self.onnx: Any = onnx
        self.taken = {column.name for column in columns}
        self.names = (name for number in count() if (name := f"value_{number}") not in self.taken)
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.outputs: list[Any] = []
        self.inputs = [
            self._port(c.name, object if c.kind == "category" else np.float64, [], INPUT_FORMS[c.kind])
            for c in columns
        ]
        self.columns = {column.name: self.op("Unsqueeze", column.name, [1]) for column in columns}

    def op(self, kind: str, /, *arguments: Any, **attributes: Any) -> str:
        inputs = [each if isinstance(each, str) else self._constant(each) for each in arguments]
        self.nodes.append(self.onnx.helper.make_node(kind, inputs, [name := next(self.names)], **attributes))
        return name

    def cast(self, value: Any, dtype: type = np.float64) -> str:
        return self.op("Cast", value, to=self._type(dtype))

    def output(self, name: str, value: str, dtype: type, *shape: int) -> None:
        while name in self.taken:
            name += "_"
        self.nodes.append(self.onnx.helper.make_node("Identity", [value], [name]))
        self.outputs.append(self._port(name, dtype, shape))

    def serialise(self, about: dict[str, str]) -> bytes:
        helper = self.onnx.helper
        model = helper.make_model(
            helper.make_graph(self.nodes, "lastlook", self.inputs, self.outputs, self.constants),
            producer_name="lastlook",
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=IR_VERSION,
        )
        helper.set_model_props(model, about)
        return model.SerializeToString()

    def _constant(self, value: Any) -> str:
        self.constants.append(self.onnx.numpy_helper.from_array(np.asarray(value), name := next(self.names)))
        return name

    def _port(self, name: str, dtype: type, shape: Sequence[int], description: str = "") -> Any:
        return self.onnx.helper.make_tensor_value_info(name, self._type(dtype), ["rows", *shape], description)

    def _type(self, dtype: type) -> int:
        return self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


# Some columns of the matrix, and the name of the feature that each of them belongs to.
_Block = tuple[str, list[str]]


def _matrix(graph: _Graph, preprocessing: Preprocessing) -> str:
    """`Preprocessing.transform`. Numbers are scaled in one block, so a wide table makes few nodes."""
    numbers = [column for column in preprocessing.columns if not isinstance(column, CategoryColumn)]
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


def _numbers(graph: _Graph, columns: Sequence[NumberColumn | DateColumn]) -> list[_Block]:
    fill, low, high, centre, scale = np.array([(c.fill, c.low, c.high, c.centre, c.scale) for c in columns]).T
    given = graph.op("Concat", *(graph.columns[column.name] for column in columns), axis=1)
    values = graph.op("Div", given, [SECONDS_A_DAY if column.kind == "date" else 1.0 for column in columns])
    missing = graph.op("IsNaN", values)
    filled = graph.op("Where", missing, fill, values)
    clipped = graph.op("Min", graph.op("Max", filled, low), high)
    scaled = graph.op("Div", graph.op("Sub", clipped, centre), scale)
    blocks = [(scaled, [c.name for c in columns])]
    if flagged := [place for place, column in enumerate(columns) if column.indicator]:
        indicators = graph.cast(graph.op("Gather", missing, flagged, axis=1))
        blocks.append((indicators, [columns[place].name for place in flagged]))
    for place, column in enumerate(columns):
        for period in column.periods if isinstance(column, DateColumn) else ():
            angle = graph.op("Mul", graph.op("Gather", filled, [place], axis=1), 2 * math.pi / period)
            blocks += [(graph.op(wave, angle), [column.name]) for wave in ("Sin", "Cos")]
        if isinstance(column, NumberColumn) and column.knots:
            beyond = graph.op("Sub", graph.op("Gather", scaled, [place], axis=1), column.knots[:-1])
            share = graph.op("Min", graph.op("Max", graph.op("Div", beyond, np.diff(column.knots)), 0.0), 1.0)
            blocks.append((graph.op("Sub", share, 0.5), [column.name] * len(column.knots[1:])))
    return blocks


def _category(graph: _Graph, column: CategoryColumn) -> list[_Block]:
    text = graph.columns[column.name]
    missing = graph.cast(graph.op("Equal", text, np.array([""], object)))
    unlisted = graph.op("Sub", 1.0, missing)
    blocks = []
    if column.levels:
        levels = graph.cast(graph.op("Equal", text, np.array(column.levels, object)))
        unlisted = graph.op("Sub", unlisted, graph.op("ReduceSum", levels, [1]))
        blocks.append((levels, [column.name] * len(column.levels)))
    return [*blocks, (unlisted, [column.name] * column.other), (missing, [column.name] * column.indicator)]


def _dense(
    graph: _Graph, settings: NetworkSettings | LinearSettings, weights: Mapping[str, Array], values: str
) -> str:
    def layer(index: int, inputs: str) -> str:
        weight, bias = (graph.cast(weights[f"{part}.{index}"]) for part in ("weight", "bias"))
        return graph.op("Gemm", inputs, weight, bias, transB=1)

    values = layer(0, values)
    if isinstance(settings, NetworkSettings):
        for index in range(len(settings.hidden)):
            values = layer(index + 1, _activation(graph, settings.activation, values))
    return values


def _activation(graph: _Graph, name: str, sums: str) -> str:
    if name == "silu":
        # Not sums × sigmoid: onnxruntime fuses that into an operator that has no double precision.
        return graph.op("Div", sums, graph.op("Add", graph.op("Exp", graph.op("Neg", sums)), 1.0))
    if name == "gelu":
        # onnxruntime has Erf in single precision only.
        erf = graph.cast(graph.op("Erf", graph.cast(graph.op("Div", sums, math.sqrt(2)), np.float32)))
        return graph.op("Mul", graph.op("Div", sums, 2.0), graph.op("Add", erf, 1.0))
    return graph.op({"relu": "Relu", "tanh": "Tanh"}[name], sums)


def _prediction(graph: _Graph, outputs: str, weights: Mapping[str, Array], classes: int) -> str:
    """Probabilities, or a column of values in the target's units."""
    if not classes:
        return graph.op("Add", graph.op("Mul", outputs, weights["target_scale"]), weights["target_mean"])
    if classes == 2:
        outputs = graph.op("Pad", outputs, [0, 1, 0, 0])  # Two classes share one logit: the other is 0.
    return graph.op("Softmax", outputs, axis=1)


def _decision(graph: _Graph, probabilities: str, schema: Schema, threshold: float) -> str:
    if len(schema.classes) > 2:
        return graph.op("ArgMax", probabilities, axis=1, keepdims=0)
    return graph.cast(graph.op("Greater", graph.op("Gather", probabilities, 1, axis=1), threshold), np.int64)
