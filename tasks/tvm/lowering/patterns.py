"""Recognises the calls that one of our kernels can compute. Each function returns `None` for any other call."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tvm import relax

from supersonic_tasks.tvm.kernels.operations import (
    Convolution,
    Copy,
    Normalisation,
    Operation,
    Product,
    Sizes,
    Slide,
    Window,
    strides_of,
)
from supersonic_tasks.tvm.lowering.block import Block, array_of, integers, shape_of

MAX_TAPS = 256
"""The widest window. Its taps are written out one by one."""
Channels = list[tuple[Any, int]]
"""For each channel of an image, the image and the channel that it comes from."""


@dataclass(frozen=True)
class Match:
    operation: Operation
    sources: Sequence[Any]
    images: bool = False
    """Whether the sources and the result are images, which the kernel has with their channels innermost."""
    weights: NDArray[Any] | None = None
    """Their last axis is that of the columns."""
    affine: Sequence[Any] = ()
    """A factor and a term for each column, which the call itself applies."""


def convolution(block: Block, var: Any) -> Match | None:
    (image, kernel), attributes = block.values[var].args, block.values[var].attrs
    layouts, weights = (attributes.data_layout, attributes.kernel_layout, attributes.out_layout), array_of(kernel)
    if layouts != ("NCHW", "OIHW", "NCHW") or weights is None or not (shape_of(image) and shape_of(kernel)):
        return None
    (images, channels, *_), groups = shape_of(image), int(attributes.groups)
    y, x = _slides(image, var, weights.shape[2:], attributes)
    if groups == channels == len(weights) and x.taps <= MAX_TAPS:
        return Match(Window("depthwise", images, y, x, channels), [image], True, weights[:, 0].transpose(1, 2, 0))
    operation = Convolution(images, y, x, groups, channels // groups, len(weights) // groups, planar=False)
    return Match(operation, [image], True, weights.transpose(2, 3, 1, 0))


def pool(block: Block, var: Any) -> Match | None:
    (image,), attributes = block.values[var].args, block.values[var].attrs
    if (attributes.layout, attributes.out_layout) != ("NCHW", "NCHW") or not shape_of(image):
        return None
    y, x = slides = _slides(image, var, integers(attributes.pool_size), attributes)
    kind = "max" if block.name(var) == "nn.max_pool2d" else "padded_mean" if attributes.count_include_pad else "mean"
    overhangs = any(
        each.reach > each.before + each.size + after
        for each, after in zip(slides, integers(attributes.padding)[2:], strict=True)
    )
    if x.taps > MAX_TAPS or (kind == "padded_mean" and overhangs) or not all(map(_always_meets_image, slides)):
        return None
    return Match(Window(kind, shape_of(image)[0], y, x, shape_of(image)[1]), [image], True)


def global_mean(block: Block, var: Any) -> Match | None:
    (image,), shape = block.values[var].args, shape_of(block.values[var].args[0])
    if len(shape) != 4 or shape[3] > MAX_TAPS or shape_of(var) not in (shape[:2], (*shape[:2], 1, 1)):
        return None
    if block.name(var) == "mean" and _axes(block, var) != {2, 3}:
        return None
    y, x = (Slide(size, size, 1, 1, 0, 1) for size in shape[2:])
    return Match(Window("mean", shape[0], y, x, shape[1]), [image], True)


def product(block: Block, var: Any) -> Match | None:
    """Operands that are transposed are read where they lie."""
    (left, right), shape = block.values[var].args, shape_of(var)
    if min(len(shape_of(left)), len(shape_of(right))) < 2:
        return None
    (*batch, height, columns), depth = shape, shape_of(left)[-1]
    (left, lefts), (stored, rights) = _view(block, left, shape), _view(block, right, shape)
    weights, output = array_of(right), strides_of(shape)
    if weights is None or weights.size != depth * columns:
        return Match(Product(tuple(batch), height, depth, columns, lefts, rights, output), [left, stored])
    sizes = *batch, height, depth
    if all(sizes[at] == 1 or lefts[at] == each for at, each in enumerate(strides_of(sizes))):
        batch, height, lefts, output = [], math.prod(shape[:-1]), (depth, 1), (columns, 1)
    operation = Product(tuple(batch), height, depth, columns, lefts, (), output)
    return Match(operation, [left], weights=weights.reshape(depth, columns))


def softmax(block: Block, var: Any) -> Match | None:
    shape = shape_of(var)
    if block.values[var].attrs.axis % len(shape) != len(shape) - 1:
        return None
    return Match(Normalisation("softmax", math.prod(shape[:-1]), shape[-1]), block.values[var].args)


def layer_norm(block: Block, var: Any) -> Match | None:
    (source, *affine), attributes, shape = block.values[var].args, block.values[var].attrs, shape_of(var)
    last = {each % len(shape) for each in integers(attributes.axes)} == {len(shape) - 1}
    if not (last and attributes.center and attributes.scale and all(shape_of(each) == shape[-1:] for each in affine)):
        return None
    operation = Normalisation("layer", math.prod(shape[:-1]), shape[-1], float(attributes.epsilon))
    return Match(operation, [source], affine=affine)


def spelled_layer_norm(block: Block, var: Any) -> Match | None:
    """Match d / sqrt(mean(d * d) + epsilon), where d = x - mean(x), as older operator sets write it."""

    def row_mean_of(mean: Any) -> Any:
        rows = shape_of(mean) == (*shape[:-1], 1) and block.name(mean) == "mean"
        return block.values[mean].args[0] if rows and _axes(block, mean) == {len(shape) - 1} else None

    shape, (centred, root) = shape_of(var), block.values[var].args
    try:
        (source, mean), (total,) = block.arguments(centred, "subtract"), block.arguments(root, "sqrt")
        variance, epsilon = block.arguments(total, "add")
        base, other = block.arguments(square := row_mean_of(variance), "power", "multiply")
    except ValueError:
        return None
    squares = other.same_as(base) if block.name(square) == "multiply" else _scalar(other) == 2
    if not (squares and base.same_as(centred) and source.same_as(row_mean_of(mean))) or _scalar(epsilon) is None:
        return None
    if not shape_of(source) == shape_of(square) == shape:
        return None
    return Match(Normalisation("layer", math.prod(shape[:-1]), shape[-1], _scalar(epsilon) or 0.0), [source])


def transposition(block: Block, var: Any) -> Match | None:
    source, strides = _view(block, var, shape_of(var))
    return Match(Copy(shape_of(var), strides), [source])


def channels(block: Block, var: Any, known: Mapping[Any, Channels]) -> Channels:
    """Return where an image's channels come from, if the call only joins, splits or shuffles them. Else return []."""

    def of(image: Any) -> Channels:
        same_pixels = len(shape_of(image)) == 4 and shape_of(image)[2:] == shape[2:] and shape_of(image)[0] == shape[0]
        return known.get(image) or [(image, at) for at in range(shape_of(image)[1])] if same_pixels else []

    shape, value, name = shape_of(var), block.values[var], block.name(var)
    found: Channels = []
    if len(shape) != 4:
        return []
    if name == "concat" and isinstance(value.args[0], relax.Tuple) and value.attrs.axis in (1, -3):
        found = [each for image in value.args[0].fields for each in of(image)]
    elif isinstance(value, relax.TupleGetItem) and (whole := block.arguments(value.tuple_value, "split")):
        pieces = value.tuple_value.ty.fields
        if block.values[value.tuple_value].attrs.axis in (1, -3):
            start = sum(int(each.shape.values[1]) for each in pieces[: value.index])
            found = of(whole[0])[start : start + shape[1]]
    elif name == "strided_slice" and (bounds := _channel_slice(value)):
        found = of(value.args[0])[bounds]
    elif name == "reshape" and (grouped := block.arguments(value.args[0], "permute_dims")):
        groups, source = shape_of(grouped[0]), block.arguments(grouped[0], "reshape")
        swapped = order_of(block, value.args[0]) == (0, 2, 1, 3, 4)
        if swapped and source and shape_of(source[0]) == shape and (groups[0], *groups[3:]) == (shape[0], *shape[2:]):
            before = of(source[0])
            found = [before[at] for at in np.arange(shape[1]).reshape(groups[1:3]).T.ravel()]
    return found if len(found) == shape[1] else []


def order_of(block: Block, var: Any) -> Sizes:
    """Return the axes that a `permute_dims` takes, in their new order."""
    axes, rank = block.values[var].attrs.axes, len(shape_of(var))
    return tuple(reversed(range(rank))) if axes is None else tuple(each % rank for each in integers(axes))


def _view(block: Block, var: Any, result: Sizes) -> tuple[Any, Sizes]:
    """Return the tensor that holds an operand, and the operand's strides in it, broadcast to the result's rank."""
    shape, order = shape_of(var), tuple(range(len(shape_of(var))))
    while earlier := block.arguments(var, "permute_dims"):
        order, var = tuple(order_of(block, var)[each] for each in order), earlier[0]
    strides = (strides_of(shape_of(var))[axis] * (size > 1) for axis, size in zip(order, shape, strict=True))
    return var, (0,) * (len(result) - len(shape)) + tuple(strides)


def _slides(image: Any, result: Any, taps: Sizes, attributes: Any) -> tuple[Slide, Slide]:
    steps = integers(attributes.strides), integers(attributes.dilation), integers(attributes.padding)[:2]
    y, x = map(Slide, shape_of(image)[2:], taps, *steps, shape_of(result)[2:])
    return y, x


def _always_meets_image(slide: Slide) -> bool:
    taps = range(slide.taps)
    return all(any(0 <= slide.source(each, tap) < slide.size for tap in taps) for each in range(slide.outputs))


def _axes(block: Block, mean: Any) -> set[int]:
    call = block.values[mean]
    return {each % len(shape_of(call.args[0])) for each in integers(call.attrs.axis or ())}


def _scalar(value: Any) -> float | None:
    array = array_of(value)
    return float(array.item()) if array is not None and array.size == 1 else None


def _channel_slice(call: Any) -> slice | None:
    try:
        (axis,), *bounds = ([each.value for each in argument.fields] for argument in call.args[1:])
    except (AttributeError, ValueError):
        return None
    forwards = len(bounds) == 2 or bounds[2][0] > 0
    return slice(*(each[0] for each in bounds)) if axis in (1, -3) and forwards else None
