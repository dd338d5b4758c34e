"""Recognises the calls that one of our kernels can compute. Each function returns `None` for any other call."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tvm import relax

from supersonic_tasks.tvm.kernels import dots, sizes
from supersonic_tasks.tvm.kernels.code import BYTE
from supersonic_tasks.tvm.kernels.operations import (
    FLOAT,
    Convolution,
    Join,
    Normalisation,
    Operation,
    Product,
    Reduction,
    Sizes,
    Slide,
    Window,
    strides_of,
)
from supersonic_tasks.tvm.lowering.block import (
    RESHAPES,
    Block,
    array_of,
    integers,
    is_single,
    shape_of,
    sizes_of,
    type_of,
)
from supersonic_tasks.tvm.lowering.views import View

MAX_TAPS = 256
"""The widest window. Its taps are written out one by one."""
CHANNELS = 1
"""The axis of an image that kernels have innermost."""
Channels = list[tuple[Any, int]]
"""For each channel of an image, the image and the channel that it comes from."""
ViewOf = Callable[[Any], View]
_LAYOUTS = {"NCW", "OIW", "NCHW", "OIHW"}


@dataclass(frozen=True)
class Match:
    operation: Operation
    sources: Sequence[Any]
    """Each is a variable, or a `View` that the operation's strides already describe."""
    axis: int = -1
    """The axis that the kernel has innermost, in the sources and in the result."""
    weights: NDArray[Any] | None = None
    """Their last axis is that of the columns."""
    affine: Sequence[Any] = (None, None)
    """A factor and a term for each column, which the call itself applies."""


def convolution(block: Block, var: Any, _: ViewOf) -> Match | None:
    (image, kernel), attributes = block.values[var].args, block.values[var].attrs
    layouts, weights = {attributes.data_layout, attributes.kernel_layout, attributes.out_layout}, array_of(kernel)
    if not (layouts <= _LAYOUTS and shape_of(image) and shape_of(kernel)) or weights is None:
        return None
    images, groups, levels = shape_of(image)[0], int(attributes.groups), _levels(block, image)
    (y, x), (filters, depth) = _slides(image, var, weights.shape[2:], attributes), weights.shape[:2]
    weights = weights.reshape(filters, depth, y.taps, x.taps).transpose(2, 3, 1, 0)
    if depth == 1 and groups == filters and x.taps <= MAX_TAPS:
        window = Window("depthwise", images, y, x, filters, levels=bool(levels))
        return Match(window, levels or [image], CHANNELS, weights[:, :, 0])
    kind = dots.kind_of(weights) if levels else ""
    operation = Convolution(images, y, x, groups, depth, filters // groups, planar=False, integers=kind)
    return Match(operation, levels if kind else [image], CHANNELS, weights)


def pool(block: Block, var: Any, _: ViewOf) -> Match | None:
    (image,), attributes = block.values[var].args, block.values[var].attrs
    if not ({attributes.layout, attributes.out_layout} <= _LAYOUTS and shape_of(image)):
        return None
    y, x = slides = _slides(image, var, integers(attributes.pool_size), attributes)
    kind = "max" if "max" in block.name(var) else "padded_mean" if attributes.count_include_pad else "mean"
    may_overhang = attributes.ceil_mode and (kind == "padded_mean" or sizes.symbols((y.size, x.size)))
    if x.taps > MAX_TAPS or may_overhang or not all(map(_always_meets_image, slides)):
        return None
    return Match(Window(kind, shape_of(image)[0], y, x, shape_of(image)[1]), [image], CHANNELS)


def reduction(block: Block, var: Any, view_of: ViewOf) -> Match | None:
    """The axes must be neighbours. The pixels of an image are reduced in the layout that they have."""
    (source,), kind = block.values[var].args, block.name(var)
    if not (shape := shape_of(source)) or type_of(source) != FLOAT:
        return None
    axes = sorted(_axes(block, var) or range(len(shape)))
    before, depth, after = (
        math.prod(each) for each in (shape[: axes[0]], shape[axes[0] : axes[-1] + 1], shape[axes[-1] + 1 :])
    )
    if axes[-1] - axes[0] + 1 != len(axes):
        return None
    if axes[0] == CHANNELS + 1 and after == 1 and is_image(view_of(source)):
        return Match(Reduction(kind, shape[0], depth, shape[CHANNELS], False), [source], CHANNELS)
    return Match(Reduction(kind, before, depth, after, after == 1), [source])


def product(block: Block, var: Any, view_of: ViewOf) -> Match | None:
    """Operands that are transposed are read where they lie."""
    (left, right), shape = block.values[var].args, shape_of(var)
    if min(len(shape_of(left)), len(shape_of(right))) < 2 or type_of(var) != FLOAT:
        return None

    def in_place(operand: Any) -> tuple[View, Sizes]:
        view, own = view_of(operand), shape_of(operand)
        view = view if view.strides and view.start == 0 else View.of(operand, own)
        return view, (0,) * (len(shape) - len(own)) + (view.strides or ())

    (*batch, height, columns), depth, weights = shape, shape_of(left)[-1], array_of(right)
    (first, lefts), (second, rights) = in_place(left), in_place(right)
    if weights is None or weights.size != depth * columns:
        return Match(Product(tuple(batch), height, depth, columns, lefts, rights, strides_of(shape)), [first, second])
    weights, levels = weights.reshape(depth, columns), _levels(block, left)
    kind = dots.kind_of(weights) if levels else ""
    if kind or first.is_whole:
        operation = Product((), math.prod(shape[:-1]), depth, columns, (depth, 1), (), (columns, 1), integers=kind)
    else:
        operation = Product(tuple(batch), height, depth, columns, lefts, (), strides_of(shape))
    return Match(operation, levels if kind else [first], weights=weights)


def softmax(block: Block, var: Any, _: ViewOf) -> Match | None:
    shape = list(shape_of(var))
    axis = block.values[var].attrs.axis % len(shape) - len(shape)
    columns = shape.pop(axis)
    return Match(Normalisation("softmax", math.prod(shape), columns), block.values[var].args, axis)


def layer_norm(block: Block, var: Any, _: ViewOf) -> Match | None:
    (source, *affine), attributes, shape = block.values[var].args, block.values[var].attrs, shape_of(var)
    last = {each % len(shape) for each in integers(attributes.axes)} == {len(shape) - 1}
    if not (last and attributes.center and attributes.scale and all(shape_of(each) == shape[-1:] for each in affine)):
        return None
    operation = Normalisation("layer", math.prod(shape[:-1]), shape[-1], float(attributes.epsilon))
    return Match(operation, [source], affine=affine)


def spelled_layer_norm(block: Block, var: Any, _: ViewOf) -> Match | None:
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


def join(block: Block, var: Any, _: ViewOf) -> Match | None:
    parts, axis = block.values[var].args[0], block.values[var].attrs.axis
    shapes = [sizes_of(each) or () for each in parts.fields] if isinstance(parts, relax.Tuple) else [()]
    if axis is None or not all(each and all(map(sizes.range_of, sizes.symbols(each))) for each in shapes):
        return None
    rows, widths = math.prod(shape_of(var)[:axis]), tuple(math.prod(each[axis:]) for each in shapes)
    unit = math.prod(each for each in shape_of(var)[axis:][1:] if isinstance(each, int))
    return Match(Join(rows, widths, unit), list(parts.fields))


def view(block: Block, var: Any, view_of: ViewOf) -> View | None:
    """Return where a variable's values lie, if its call only moves those of one tensor."""
    name, shape = block.name(var), shape_of(var)
    arguments = block.arguments(var, *RESHAPES, "permute_dims", "broadcast_to", "strided_slice")
    if not (arguments and shape_of(arguments[0])):
        return None
    source = view_of(arguments[0])
    if name == "permute_dims":
        return source.permuted(order_of(block, var))
    if name == "broadcast_to":
        return source.broadcast(shape)
    if name in RESHAPES:
        return source.reshaped(shape)
    found = _slice(block.values[var])
    return found and source.sliced(found[0], found[1], shape[found[0]], found[2])


def is_image(view: View) -> bool:
    """Return whether a tensor lies with its channels innermost, and that is not also its own order."""
    channels = view.axes[CHANNELS] if len(view.axes) in (3, 4) else ()
    return bool(channels) and channels[-1][1] == 1 and any(view.axes[CHANNELS + 1 :])


def channels(block: Block, var: Any, known: Mapping[Any, Channels]) -> Channels:
    """Return where an image's channels come from, if the call only joins, splits or shuffles them. Else return []."""

    def of(image: Any) -> Channels:
        own = shape_of(image)
        same_pixels = own[2:] == shape[2:] and own[0] == shape[0] and isinstance(own[1], int)
        return known.get(image) or [(image, at) for at in range(own[1])] if same_pixels else []

    shape, value, name = shape_of(var), block.values[var], block.name(var)
    found: Channels = []
    if len(shape) not in (3, 4):
        return []
    if name == "concat" and isinstance(value.args[0], relax.Tuple) and value.attrs.axis == CHANNELS:
        found = [each for image in value.args[0].fields for each in of(image)]
    elif name == "strided_slice" and (bounds := _slice(value)) and bounds[0] == CHANNELS:
        found = [] if sizes.symbols((bounds[1], shape[1])) else of(value.args[0])[bounds[1] :: bounds[2]][: shape[1]]
    elif name == "reshape" and (grouped := block.arguments(value.args[0], "permute_dims")):
        groups, source = shape_of(grouped[0]), block.arguments(grouped[0], "reshape")
        swapped = groups and order_of(block, value.args[0]) == (0, 2, 1, 3, 4)
        if swapped and source and shape_of(source[0]) == shape and (groups[0], *groups[3:]) == (shape[0], *shape[2:]):
            before = of(source[0])
            found = before and [before[at] for at in np.arange(shape[1]).reshape(groups[1:3]).T.ravel()]
    return found if len(found) == shape[1] else []


def order_of(block: Block, var: Any) -> Sizes:
    """Return the axes that a `permute_dims` takes, in their new order."""
    axes, rank = block.values[var].attrs.axes, len(shape_of(var))
    return tuple(reversed(range(rank))) if axes is None else tuple(each % rank for each in integers(axes))


def _levels(block: Block, var: Any) -> list[Any]:
    """Return the bytes and the zero point whose difference a variable is, or none. The zero point is a byte too."""
    cast, zero = block.arguments(var, "subtract") or (None, None)
    (codes,), (byte,) = (block.arguments(each, "astype") or [None] for each in (cast, zero))
    is_byte = _scalar(zero) in range(256) or (is_single(byte) and type_of(byte) == BYTE)
    return [codes, zero] if is_byte and shape_of(codes) == shape_of(var) and type_of(codes) == BYTE else []


def _slides(image: Any, result: Any, taps: Sizes, attributes: Any) -> tuple[Slide, Slide]:
    """A signal is an image of one row."""
    padding, count = integers(attributes.padding), len(taps)
    after = (
        0 if isinstance(size, int) else each for size, each in zip(shape_of(image)[2:], padding[count:], strict=True)
    )
    steps = integers(attributes.strides), integers(attributes.dilation), padding[:count]
    *_, y, x = Slide(1, 1, 1, 1, 0, 1), *map(Slide, shape_of(image)[2:], taps, *steps, shape_of(result)[2:], after)
    return y, x


def _always_meets_image(slide: Slide) -> bool:
    if not isinstance(slide.size, int):
        return slide.dilation == 1 and max(slide.before, slide.after) < slide.taps
    taps = range(slide.taps)
    return all(any(0 <= slide.source(each, tap) < slide.size for tap in taps) for each in range(slide.outputs))


def _axes(block: Block, reduced: Any) -> set[int]:
    call = block.values[reduced]
    return {each % call.args[0].ty.ndim for each in integers(call.attrs.axis or ())}


def _scalar(value: Any) -> float | None:
    array = array_of(value)
    return float(array.item()) if array is not None and array.size == 1 else None


def _slice(call: Any) -> tuple[int, Any, int] | None:
    """Return the axis, the start and the step of a slice that is known to lie inside one axis."""
    if not call.attrs.assume_inbound or len(call.args) < 5 or len(call.args[1].fields) > 1:
        return None
    axis, start, _, step = (sizes.from_tir(each.fields[0]) for each in call.args[1:])
    return (axis, start, step) if step > 0 and all(map(sizes.range_of, sizes.symbols([start]))) else None
