"""Converts the operators that only move values, at sizes that may have ranges."""

import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import numpy_helper
from tvm import relax
from tvm.relax import op

from supersonic_tasks.tvm.importing.nodes import Converter, Node, Result
from supersonic_tasks.tvm.importing.values import Builder, Value, constant, known, to_tir
from supersonic_tasks.tvm.kernels import sizes
from supersonic_tasks.tvm.kernels.schedule import covering
from supersonic_tasks.tvm.kernels.sizes import Size

_REPEATING = {(b"asymmetric", b"floor"), (b"half_pixel", b"round_prefer_floor"), (b"half_pixel", b"round_prefer_ceil")}
"""The ways to find the nearest pixel that repeat each pixel equally often, if the scale is whole."""


def _reshape(node: Node) -> Result:
    if (shape := node.listed(1, "shape")) is None:
        return None
    keeps = not node.attributes.get("allowzero")
    shape = [node.x.shape[axis] if size == 0 and keeps else size for axis, size in enumerate(shape)]
    if -1 in shape:
        others = sizes.plain(-math.prod(shape))
        shape[shape.index(-1)] = sizes.quotient(node.x.size, others) or node.x.size // others
    return node.builder.reshaped(node.x, shape)


def _flatten(node: Node) -> Result:
    shape, axis = node.x.shape, node.attributes.get("axis", 1)
    return node.builder.reshaped(node.x, (math.prod(shape[:axis]), math.prod(shape[axis:])))


def _squeeze(node: Node) -> Result:
    shape = node.x.shape
    if (axes := node.listed(1, "axes")) is None:
        return None
    if not axes and any(sizes.bounds(each)[0] <= 1 for each in shape if not isinstance(each, int)):
        raise ValueError("it names no axes, so the number that are left depends on their sizes")
    gone = {each % len(shape) for each in axes} or {axis for axis, size in enumerate(shape) if size == 1}
    return node.builder.reshaped(node.x, [size for axis, size in enumerate(shape) if axis not in gone])


def _unsqueeze(node: Node) -> Result:
    if (axes := node.listed(1, "axes")) is None:
        return None
    shape = list(node.x.shape)
    for axis in sorted(each % (len(shape) + len(axes)) for each in axes):
        shape.insert(axis, 1)
    return node.builder.reshaped(node.x, shape)


def _expand(node: Node) -> Result:
    if (wanted := node.inputs[1].listed) is None:
        return None
    pairs = itertools.zip_longest(reversed(node.x.shape), reversed(wanted), fillvalue=1)
    shape = [own if other == 1 else other for own, other in pairs][::-1]
    own = [1 if size == 1 else shape[axis] for axis, size in enumerate(node.x.shape, -len(node.x.shape))]
    return node.builder.broadcast(node.builder.matched(node.x, own), shape)


def _filled(node: Node) -> Result:
    value = numpy_helper.to_array(node.attributes["value"]) if "value" in node.attributes else np.zeros(1, "f")
    shape = node.x.listed
    return None if shape is None else node.builder.broadcast(constant(value.reshape(())), shape)


def _range(node: Node) -> Result:
    if any(each.array is None for each in node.inputs) or node.inputs[2].numbers is None:
        return None
    start, end, step = (each.listed[0] for each in node.inputs)
    if step <= 0 or "int" not in node.x.kind:
        return None
    counted = node.builder.call(op.arange, 0, *to_tir([sizes.most(0, covering(end - start, step))]), 1, node.x.kind)
    counted = counted if step == 1 else node.apply("Mul", counted, node.inputs[2])
    return counted if start == 0 else node.apply("Add", counted, known(start, node.x.kind))


def _slice(node: Node) -> Result:
    starts, ends, value = node.listed(1, "starts"), node.listed(2, "ends"), node.x
    if starts is None or ends is None:
        return None
    axes, steps = node.listed(3, "axes", range(len(starts))), node.listed(4, "steps", [1] * len(starts))
    if axes is None or steps is None or sizes.symbols(steps):
        return None
    if any(low < 0 <= high for low, high in map(sizes.bounds, (*starts, *ends))):
        return None
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        size, back = value.shape[axis], int(step < 0)
        first, last = _clamped(start, size, 0, size - back), _clamped(end, size, -back, size - back)
        count = sizes.most(0, sizes.plain(covering(first - last if back else last - first, abs(step))))
        value = node.builder.sliced(value, axis, first, count, step)
    return value


def _clamped(index: Size, size: Size, low: Size, high: Size) -> Size:
    return sizes.least(sizes.most(index + size if sizes.bounds(index)[0] < 0 else index, low), high)


def _split(node: Node) -> Result:
    axis, parts = node.attributes.get("axis", 0), len(node.proto.output)
    if (counts := node.listed(1, "split")) is None:
        return None
    size = node.x.shape[axis]
    share = sizes.quotient(size, parts) or covering(size, parts)
    counts = counts or [*[share] * (parts - 1), sizes.plain(size - share * (parts - 1))]
    shape = list(node.x.shape)
    shape[axis] = sizes.plain(sum(counts))
    whole, starts = node.builder.matched(node.x, shape), itertools.accumulate(counts, initial=0)
    return [node.builder.sliced(whole, axis, start, count) for start, count in zip(starts, counts, strict=False)]


def _gather(node: Node) -> Result:
    """Any index that may be out of range has been checked, and then counts from the start."""
    builder, (table, indices), shape = node.builder, node.inputs, node.x.shape
    axis = node.attributes.get("axis", 0) % len(shape)
    if indices.array is not None:
        places = [each + shape[axis] if sizes.bounds(each)[0] < 0 else each for each in indices.listed]
        if len(places) == 1:
            one = builder.sliced(table, axis, sizes.plain(places[0]), 1)
            return builder.reshaped(one, (*shape[:axis], *indices.shape, *shape[axis + 1 :]))
        indices = known(np.reshape(np.array(places, object), indices.shape))
    return builder.call(op.take, table, indices, axis)


def _concat(node: Node) -> Result:
    builder, axis = node.builder, node.attributes.get("axis", 1)
    parts = [each for each in node.inputs if each.shape[axis] != 0] or [node.x]
    shape = list(min((each.shape for each in parts), key=lambda each: len(sizes.symbols(each))))
    axis %= len(shape)
    parts = [builder.matched(each, (*shape[:axis], each.shape[axis], *shape[axis + 1 :])) for each in parts]
    if len(parts) == 1:
        return parts[0]
    return replace(builder.emit(op.concat(list(map(builder.tensor, parts)), axis)), parts=(axis, parts))


def _tile(node: Node) -> Result:
    counts = node.inputs[1].listed
    return None if counts is None else _repeated(node.builder, node.x, counts, each_value=False)


def _repeated(builder: Builder, value: Value, counts: Sequence[Size], each_value: bool) -> Value:
    def interleaved(others: Sequence[Size]) -> list[Size]:
        pairs = zip(value.shape, others, strict=True)
        return [size for pair in pairs for size in (pair if each_value else pair[::-1])]

    spread = builder.broadcast(builder.reshaped(value, interleaved([1] * len(counts))), interleaved(counts))
    return builder.reshaped(spread, [size * count for size, count in zip(value.shape, counts, strict=True)])


def _resize(node: Node) -> Result:
    """Only an enlargement by whole factors is converted here."""
    attributes, shape, is_old = node.attributes, node.x.shape, node.version < 11
    factors = node.listed(1 if is_old else 2, "scales")
    if not factors and (wanted := node.listed(3, "sizes")):
        factors = list(map(sizes.quotient, wanted, shape))
    is_whole = factors and all(isinstance(each, int | float) and each >= 1 and each % 1 == 0 for each in factors)
    if not is_whole or "axes" in attributes or attributes.get("keep_aspect_ratio_policy", b"stretch") != b"stretch":
        return None
    counts = list(map(int, factors))
    place = attributes.get("coordinate_transformation_mode", b"half_pixel").replace(b"pytorch_", b"")
    way = place, attributes.get("nearest_mode", b"round_prefer_floor")
    if attributes.get("mode", b"nearest") == b"nearest" and (is_old or way in _REPEATING):
        return _repeated(node.builder, node.x, counts, each_value=True)
    if node.kind != "Resize" or node.input(3):
        return None
    return node.builder.matched(node.stock()[0], [sizes.plain(a * b) for a, b in zip(shape, counts, strict=True)])


def unfolded(builder: Builder, value: Value, factors: Sequence[int], channels_first: bool = False) -> Value:
    """Turn groups of channels into neighbouring pixels."""
    (images, channels, *area), count = value.shape, len(factors)
    left = channels // math.prod(factors)
    groups = builder.reshaped(value, (images, *((left, *factors) if channels_first else (*factors, left)), *area))
    pixels = (each for at in range(count) for each in (count + 2 + at, 1 + channels_first + at))
    moved = builder.call(op.permute_dims, groups, [0, 1 if channels_first else count + 1, *pixels])
    return builder.reshaped(moved, (images, left, *(a * b for a, b in zip(area, factors, strict=True))))


def _depth_to_space(node: Node) -> Result:
    return unfolded(node.builder, node.x, [node.attributes["blocksize"]] * 2, node.attributes.get("mode") == b"CRD")


def _top(node: Node) -> Result:
    """TVM needs a constant count, where a detector keeps the least of a limit and what it has found."""
    count, axis, builder = node.input(1), node.attributes.get("axis", -1), node.builder
    if not count or count.array is None or (count.numbers is not None and not sizes.symbols(node.x.shape)):
        return None
    shape = list(node.x.shape)
    shape[axis] = sizes.most(shape[axis], count.listed[0])
    order = builder.call(op.argsort, builder.matched(node.x, shape), axis, bool(node.attributes.get("largest", 1)))
    places = builder.cast(builder.sliced(order, axis, 0, count.listed[0]), "int64")
    return builder.call(op.gather_elements, node.x, places, axis % len(shape)), places


def suppression(node: Node) -> Result:
    """`NonMaxSuppression` is in runtime.c. TVM's pads its result, and ignores limits that are inputs."""
    builder, (boxes, scores) = node.builder, node.inputs[:2]
    defaults = constant(0, "int64"), constant(0, "float32"), constant(-np.inf, "float32")
    limits = [node.input(at) or each for at, each in enumerate(defaults, 2)]
    scores = builder.matched(scores, (boxes.shape[0], scores.shape[1], boxes.shape[1]))
    given: list[Any] = [builder.matched(boxes, (*boxes.shape[:2], 4)), scores]
    given += [builder.reshaped(each, ()) for each in limits]
    centred = relax.prim_value(node.attributes.get("center_point_box", 0))
    call = functools.partial(op.call_pure_packed, ty_args=relax.TensorType(ndim=2, dtype="int64"))
    chosen = builder.call(call, "supersonic.suppression", *given, centred)
    return builder.matched(chosen, (chosen.shape[0], 3))


CONVERTERS: Mapping[str, Converter] = {
    "Concat": _concat,
    "ConstantOfShape": _filled,
    "DepthToSpace": _depth_to_space,
    "Expand": _expand,
    "Flatten": _flatten,
    "Gather": _gather,
    "Range": _range,
    "Reshape": _reshape,
    "Resize": _resize,
    "Slice": _slice,
    "Split": _split,
    "Squeeze": _squeeze,
    "Tile": _tile,
    "TopK": _top,
    "Unsqueeze": _unsqueeze,
    "Upsample": _resize,
}
