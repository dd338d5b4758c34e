"""Builds an ONNX graph layer by layer, with weights scaled so that activations keep their magnitude."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSET, IR_VERSION = 17, 8


@dataclass(frozen=True)
class Value:
    name: str
    shape: tuple[int, ...]


class Graph:
    """An ONNX graph under construction. Each method adds to it and returns the new value, until `model` ends it."""

    def __init__(self, quantised: bool = False) -> None:
        """With `quantised`, convolutions and dense layers multiply bytes, in the form with quantising nodes."""
        self._quantised = quantised
        self._model = onnx.ModelProto(ir_version=IR_VERSION, opset_import=[helper.make_opsetid("", OPSET)])
        self._graph, self._rng = self._model.graph, np.random.default_rng(0)
        self._graph.name = "benchmark"

    def input(self, *shape: int, kind: int = onnx.TensorProto.FLOAT) -> Value:
        self._graph.input.append(helper.make_tensor_value_info(f"input{len(self._graph.input)}", kind, shape))
        return Value(self._graph.input[-1].name, shape)

    def constant(self, array: Any) -> Value:
        self._graph.initializer.append(numpy_helper.from_array(array, f"constant{len(self._graph.initializer)}"))
        return Value(self._graph.initializer[-1].name, array.shape)

    def weights(self, *shape: int, fan_in: int = 100) -> Value:
        bound = np.float32(math.sqrt(6 / fan_in))
        return self.constant(self._rng.random(shape, np.float32) * (2 * bound) - bound)

    def node(self, kind: str, *inputs: Value, shape: Sequence[int] | None = None, **attributes: Any) -> Value:
        """Add a node. Its output has the first input's shape, unless `shape` is given."""
        name = f"value{len(self._graph.node)}"
        self._graph.node.append(helper.make_node(kind, [each.name for each in inputs], [name], **attributes))
        return Value(name, tuple(shape or inputs[0].shape))

    def in_bytes(self, x: Value, weights: Value) -> tuple[Value, Value]:
        """Return the operands of a layer, which go through their levels if the graph is quantised."""
        if not self._quantised:
            return x, weights
        array = numpy_helper.to_array(next(each for each in self._graph.initializer if each.name == weights.name))
        scale, levels = np.abs(array).max() / 127, [self.constant(each) for each in (np.float32(0.06), np.uint8(128))]
        codes = self.constant(np.rint(array / scale).astype(np.int8)), self.constant(scale), self.constant(np.int8(0))
        return self.node("DequantizeLinear", self.node("QuantizeLinear", x, *levels), *levels), self.node(
            "DequantizeLinear", *codes
        )

    def conv(self, x: Value, width: int, size: int, stride: int = 1, groups: int = 1, relu: bool = True) -> Value:
        """Add a convolution with a bias, which is what folding a batch normalisation for inference leaves."""
        depth = x.shape[1] // groups
        operands = (
            *self.in_bytes(x, self.weights(width, depth, size, size, fan_in=depth * size**2)),
            self.weights(width),
        )
        shape = x.shape[0], width, *((each - 1) // stride + 1 for each in x.shape[2:])
        y = self.node("Conv", *operands, shape=shape, pads=[size // 2] * 4, strides=[stride] * 2, group=groups)
        return self.node("Relu", y) if relu else y

    def pool(self, x: Value, size: int, pad: int = 0) -> Value:
        shape = *x.shape[:2], *((each + 2 * pad - size) // 2 + 1 for each in x.shape[2:])
        return self.node("MaxPool", x, shape=shape, kernel_shape=[size] * 2, strides=[2, 2], pads=[pad] * 4)

    def average(self, x: Value) -> Value:
        return self.flatten(self.node("GlobalAveragePool", x, shape=(*x.shape[:2], 1, 1)))

    def flatten(self, x: Value) -> Value:
        return self.node("Flatten", x, shape=(x.shape[0], math.prod(x.shape[1:])))

    def matmul(self, a: Value, b: Value) -> Value:
        return self.node("MatMul", a, b, shape=(*a.shape[:-1], b.shape[-1]))

    def dense(self, x: Value, width: int, relu: bool = False) -> Value:
        product = self.matmul(*self.in_bytes(x, self.weights(x.shape[-1], width, fan_in=x.shape[-1])))
        y = self.node("Add", product, self.weights(width))
        return self.node("Relu", y) if relu else y

    def normalise(self, x: Value) -> Value:
        return self.node("LayerNormalization", x, self.weights(x.shape[-1], fan_in=2), self.weights(x.shape[-1]))

    def attention(self, x: Value, heads: int, scale: float) -> Value:
        """Add self-attention, up to its last dense layer."""
        _, tokens, width = x.shape
        q, k, v = (self.reshape(self.dense(x, width), 1, tokens, heads, width // heads) for _ in range(3))
        scores = self.matmul(self.transpose(q, 0, 2, 1, 3), self.transpose(k, 0, 2, 3, 1))
        shares = self.node("Softmax", self.node("Mul", scores, self.constant(np.array(scale, np.float32))))
        y = self.transpose(self.matmul(shares, self.transpose(v, 0, 2, 1, 3)), 0, 2, 1, 3)
        return self.reshape(y, 1, tokens, width)

    def reshape(self, x: Value, *shape: int) -> Value:
        return self.node("Reshape", x, self.constant(np.array(shape)), shape=shape)

    def transpose(self, x: Value, *order: int) -> Value:
        return self.node("Transpose", x, shape=[x.shape[each] for each in order], perm=order)

    def model(self, *outputs: Value) -> onnx.ModelProto:
        for each in outputs:
            self._graph.output.append(helper.make_tensor_value_info(each.name, onnx.TensorProto.FLOAT, each.shape))
        return self._model
