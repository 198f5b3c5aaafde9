"""An ONNX graph under construction, to which each family adds its own nodes."""

from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np

from lastlook.protocol.preprocessing import Column
from lastlook.protocol.task import Weights

OPSET, IR_VERSION = 19, 9  # The first that can compare strings.
INPUT_FORMS = {
    "number": "A number, or NaN if missing.",
    "date": "Seconds since 1970-01-01 00:00 UTC, or NaN if missing.",
    "category": "The category as text, or the empty string if missing.",
}


class Graph:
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

    def dense_layer(self, weights: Weights, index: int, inputs: str) -> str:
        weight, bias = (self.cast(weights[f"{part}.{index}"]) for part in ("weight", "bias"))
        return self.op("Gemm", inputs, weight, bias, transB=1)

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
