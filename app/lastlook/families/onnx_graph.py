"""An ONNX graph under construction, to which each family adds its own nodes."""

from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np

from lastlook.families.trees import NO_CODE_SETS, tree_of_nodes
from lastlook.protocol.preprocessing import Column
from lastlook.protocol.task import Array, Weights

ML = "ai.onnx.ml"
# The first that can compare strings, and have trees in double precision.
OPSETS, IR_VERSION = {"": 19, ML: 3}, 9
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
        self.nodes.append(
            self.onnx.helper.make_node(kind, inputs, [name := next(self.names)], name, **attributes)
        )
        return name

    def cast(self, value: Any, dtype: type = np.float64) -> str:
        return self.op("Cast", value, to=self._type(dtype))

    def dense_layer(self, weights: Weights, index: int, inputs: str) -> str:
        weight, bias = (self.cast(weights[f"{part}.{index}"]) for part in ("weight", "bias"))
        return self.op("Gemm", inputs, weight, bias, transB=1)

    def trees(
        self, trees: Weights, features: str, outputs: int, leaves: Array, targets: Array, values: Array
    ) -> str:
        """Sums `values` into the outputs `targets`, for the rows that reach the nodes `leaves`."""
        tree = tree_of_nodes(trees)
        position = np.arange(len(tree)) - (np.cumsum(trees["tree_sizes"]) - trees["tree_sizes"])[tree]
        zeros = np.zeros(len(tree), np.uint8)
        by_codes, is_leaf = trees.get("by_codes", zeros) != 0, trees["right"] == 0
        # The operator has no sets, so a split on codes becomes a chain that asks for each in turn.
        bits = np.unpackbits(trees.get("code_sets", NO_CODE_SETS).view(np.uint8), axis=1, bitorder="little")
        is_empty = ~bits.any(axis=1)
        links = np.ones(len(tree), np.int64)
        links[by_codes] = bits.sum(axis=1) + is_empty
        node, first = np.repeat(np.arange(len(tree)), links), np.cumsum(links) - links
        number, ids = trees["number"][node], np.arange(len(node))
        number[by_codes[node]] = np.nonzero(np.column_stack([bits, is_empty]))[1]
        root = first[np.arange(len(tree)) - position]
        left, right = (
            first[np.where(is_leaf, 0, np.arange(len(tree)) + step)]
            for step in (1, trees["right"] - position)
        )
        false = np.where(ids == (first + links - 1)[node], right[node], ids + 1)
        as_tensor = self.onnx.numpy_helper.from_array
        return self.cast(
            self.op(
                "TreeEnsembleRegressor",
                features,
                domain=ML,
                n_targets=outputs,
                nodes_treeids=tree[node].tolist(),
                nodes_nodeids=(ids - root[node]).tolist(),
                nodes_featureids=trees["feature"][node].tolist(),
                nodes_modes=np.select([is_leaf, by_codes], ["LEAF", "BRANCH_EQ"], "BRANCH_LEQ")[
                    node
                ].tolist(),
                nodes_values_as_tensor=as_tensor(number),
                nodes_truenodeids=((left - root) * ~is_leaf)[node].tolist(),
                nodes_falsenodeids=((false - root[node]) * ~is_leaf[node]).tolist(),
                nodes_missing_value_tracks_true=trees.get("gap_left", zeros)[node].tolist(),
                target_treeids=tree[leaves].tolist(),
                target_nodeids=(first - root)[leaves].tolist(),
                target_ids=targets.tolist(),
                target_weights_as_tensor=as_tensor(values.astype(np.float64)),
            )
        )

    def output(self, name: str, value: str, dtype: type, *shape: int) -> None:
        while name in self.taken:
            name += "_"
        self.nodes.append(self.onnx.helper.make_node("Identity", [value], [name], name))
        self.outputs.append(self._port(name, dtype, shape))

    def serialise(self, about: dict[str, str]) -> bytes:
        helper = self.onnx.helper
        model = helper.make_model(
            helper.make_graph(self.nodes, "lastlook", self.inputs, self.outputs, self.constants),
            producer_name="lastlook",
            opset_imports=[
                helper.make_opsetid(domain, OPSETS[domain])
                for domain in sorted({each.domain for each in self.nodes})
            ],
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
