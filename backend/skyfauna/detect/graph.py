"""Building ONNX graphs, which ONNX Runtime runs on the CPU in 8-bit integers.

A graph is built directly from a model's weights, which takes a fraction of a second and needs no
torch. Tests compare each graph with its torch network.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

from skyfauna.geometry import Array

onnxruntime.disable_telemetry_events()  # skyfauna/__init__.py has the other switch

INPUT = "input"
_OPSET = 21  # ONNX operator set, supported by ONNX Runtime 1.20 and later
_IR_VERSION = 10  # ONNX file format, likewise
_CONTRIB_DOMAIN = "com.microsoft"  # of the operators that ONNX Runtime adds to the standard
_CONTRIB_OPERATORS = "MatMulIntegerToFloat", "MultiHeadAttention", "QLinearAdd", "QuickGelu"

Session = Callable[[Array], list[Array]]
"""From a graph's input to its outputs. Several threads may call it at once."""


class Graph:
    """Calling it adds an operator and returns its output's name. Array inputs become constants."""

    def __init__(self, input_type: type, axes: int) -> None:
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(input_type))
        opsets = [helper.make_opsetid("", _OPSET), helper.make_opsetid(_CONTRIB_DOMAIN, 1)]
        given = helper.make_tensor_value_info(INPUT, kind, [None] * axes)
        graph = helper.make_graph([], "graph", [given], [])
        self._model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
        self._graph = self._model.graph

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        return self.several(1, operator, *inputs, **attributes)[0]

    def several(self, outputs: int, operator: str, *inputs: Any, **attributes: Any) -> list[str]:
        names = [f"{operator}{len(self._graph.node)}.{number}" for number in range(outputs)]
        given = [one if isinstance(one, str) else self._constant(one) for one in inputs]
        domain = _CONTRIB_DOMAIN if operator in _CONTRIB_OPERATORS else ""
        self._graph.node.append(
            helper.make_node(operator, given, names, domain=domain, **attributes)
        )
        return names

    def _constant(self, value: Any) -> str:
        array, name = np.asarray(value), f"constant{len(self._graph.initializer)}"
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self._graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def session(self, outputs: list[str], threads: int = 1) -> Session:
        self._graph.output.extend(map(helper.make_empty_tensor_value_info, outputs))
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 3
        options.enable_mem_pattern = False  # it would keep a memory plan per image size
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        session = onnxruntime.InferenceSession(
            self._model.SerializeToString(), options, ["CPUExecutionProvider"]
        )
        return lambda values: session.run(None, {INPUT: np.ascontiguousarray(values)})


@cache
def largest_weight() -> int:
    """The largest integer weight that this CPU multiplies without overflow, found by a test.

    x86 CPUs without VNNI sum pairs of products in 16 bits, which 8-bit weights would overflow.
    """
    graph, side = Graph(np.uint8, 2), 64
    product = graph("MatMulInteger", INPUT, np.full((side, side), 127, np.int8))
    (result,) = graph.session([product])(np.full((side, side), 255, np.uint8))
    return 127 if (result == side * 127 * 255).all() else 63


def quantised(weight: Array, least_scale: Array | float = 1e-12) -> tuple[Array, Array]:
    """Symmetric per-channel quantisation of (output, ...) weights: integers, and their scales."""
    rows = weight.reshape(len(weight), -1)
    scales = np.maximum(np.abs(rows).max(1) / largest_weight(), least_scale, dtype=np.float32)
    return np.rint(rows / scales[:, None]).astype(np.int8).reshape(weight.shape), scales
