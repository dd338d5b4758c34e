"""Writes a policy as an ONNX model, which scores a batch of choices."""

import json
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from supersonic.learning.exports.formula import Formula

OPSET, IR_VERSION = 17, 8


class _Graph:
    def __init__(self, soft_limit: float) -> None:
        self.nodes, self.constants, self._soft_limit = list[Any](), list[Any](), np.float32(soft_limit)

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node, whose inputs are other nodes' names or arrays, and return its name."""
        names = []
        for each in inputs:
            if not isinstance(each, str):
                self.constants.append(numpy_helper.from_array(np.asarray(each), f"constant{len(self.constants)}"))
            names.append(each if isinstance(each, str) else self.constants[-1].name)
        self.nodes.append(helper.make_node(operator, names, [f"value{len(self.nodes)}"], **attributes))
        return str(self.nodes[-1].output[0])

    def scaled(self, values: str, scaling: np.ndarray) -> str:
        bend, mean, factor = scaling
        bent = self("Where", bend > 0, self("Asinh", self("Mul", values, bend)), values)
        return self(
            "Mul", self("Asinh", self("Mul", self("Sub", bent, mean), factor / self._soft_limit)), self._soft_limit
        )


def written(formula: Formula, name: str) -> bytes:
    node, network, zero = _Graph(formula.soft_limit), formula.client.network, np.float32(0)
    values = "state" if formula.state_scaling is None else node.scaled("state", formula.state_scaling)
    if network.choice_inputs:
        plain, features = node("IsNaN", node("Gather", "features", np.array([0]), axis=1)), "features"
        if len(formula.basis):
            own = len(formula.feature_names) - len(formula.basis)
            projection = np.eye(len(formula.feature_names), network.choice_inputs, dtype=np.float32)
            projection[own:, own:] = formula.basis
            features = node("MatMul", features, projection)
        values = node(
            "Concat", values, node("Where", plain, zero, node.scaled(features, formula.choice_scaling)), axis=1
        )
    for weight, bias in network.layers[:-1]:
        values = node("Tanh", node("Add", node("MatMul", values, weight.T), bias))
    weight, bias = network.layers[-1]
    own_part = node("ReduceSum", node("Mul", values, node("Gather", weight, "action")), np.array([1]), keepdims=0)
    score = node("Add", own_part, node("Gather", bias, "action"))
    if network.choice_inputs:
        shared = node("Where", plain, zero, node("Add", node("MatMul", values, weight[-1:].T), bias[-1]))
        score = node("Add", score, node("Squeeze", shared, np.array([1])))
    inputs = [
        helper.make_tensor_value_info("state", TensorProto.FLOAT, ["choices", len(formula.state_names)]),
        helper.make_tensor_value_info("action", TensorProto.INT64, ["choices"]),
        helper.make_tensor_value_info("features", TensorProto.FLOAT, ["choices", len(formula.feature_names)]),
    ]
    output = helper.make_tensor_value_info("score", TensorProto.FLOAT, ["choices"])
    nodes = [*node.nodes, helper.make_node("Identity", [score], ["score"])]
    model = helper.make_model(
        helper.make_graph(nodes, name, inputs, [output], node.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="supersonic",
        doc_string=formula.explanation("a row of NaN"),
    )
    lists = {"state": formula.state_names, "features": formula.feature_names, "actions": formula.client.actions}
    helper.set_model_props(
        model, {key: json.dumps(each) for key, each in (lists | {"start": formula.client.start}).items()}
    )
    return bytes(model.SerializeToString())
