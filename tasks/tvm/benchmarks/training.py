"""Networks to train on: generated ones, and published architectures at a size that no test network has."""

import math
import random
from pathlib import Path

import onnx

from supersonic_tasks.tvm.benchmarks.layers import Graph, Value
from supersonic_tasks.tvm.onnx import graphs

WIDTHS = (20, 40, 72, 80, 104, 160, 224, 320, 448, 640)
"""No test network has a layer of one of these widths."""
SIDE = 192
"""The published architectures get images of this size. The test networks' are 224."""
_MOST_WORK = 4e8


def published(name: str) -> onnx.ModelProto:
    """Return the convolutional part of an architecture that the onnx package has, without trained weights."""
    model = onnx.load(Path(onnx.__file__).with_name("backend") / f"test/data/light/light_{name}.onnx")
    (image,), nodes = graphs.inputs(model), model.graph.node
    graphs.fix_shapes(model, {image.name: (1, 3, SIDE, SIDE)})
    last = [each for each in nodes if each.op_type == "Conv"][-1].output[0]
    del model.graph.output[:], model.graph.value_info[:]
    model.graph.output.append(onnx.helper.make_tensor_value_info(last, onnx.TensorProto.FLOAT, None))
    graphs.keep_needed(model, nodes)
    return model


def generated(seed: int) -> onnx.ModelProto:
    """Return the seed's network. Any change to the order of the random draws changes it."""
    rng, g = random.Random(seed), Graph(quantised=seed % 3 == 2)
    return g.model(_transformer(g, rng) if seed % 4 == 3 else _convolutional(g, rng))


def _convolutional(g: Graph, rng: random.Random) -> Value:
    side, level = rng.choice((112, 160, 208, 224)), rng.randrange(3)
    x = g.conv(g.input(1, 3, side, side), WIDTHS[level], rng.choice((3, 5, 7)), 2)
    while x.shape[2] > 8:
        level = min(level + rng.choice((1, 2)), len(WIDTHS) - 1)
        x = g.pool(x, rng.choice((2, 3)), rng.randrange(2)) if rng.random() < 0.3 else _block(g, rng, x, level, 2)
        x = _block(g, rng, x, level, 1)
    return g.dense(g.average(x), rng.choice((200, 1200, 4000)))


def _block(g: Graph, rng: random.Random, x: Value, level: int, stride: int) -> Value:
    kind, width = rng.choice(("plain", "plain", "plain", "separable", "grouped")), WIDTHS[level]
    if kind == "plain" and 9 * math.prod(x.shape) * width / stride**2 < 3 * _MOST_WORK:
        return g.conv(x, width, 3, stride)
    groups = rng.choice((2, 4)) if kind == "grouped" else 1
    return g.conv(g.conv(x, x.shape[1], rng.choice((3, 3, 5)), stride, x.shape[1]), width, 1, groups=groups)


def _transformer(g: Graph, rng: random.Random) -> Value:
    tokens, width, heads = rng.choice((1, 6, 16, 50, 96, 197)), rng.choice(WIDTHS[6:]), rng.choice((4, 8))
    x = g.normalise(g.input(1, tokens, width))
    y = g.attention(x, heads, 0.1)
    return g.node("Add", g.dense(g.node("Erf", g.dense(y, 4 * width)), width), x)
