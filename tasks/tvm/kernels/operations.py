"""Describes what each kernel computes, as plain values that the service can handle without importing TVM.

A kernel's arguments are its sources, then its weights if it has any, then the operands of its steps, and last its
output. All are flat arrays, and images have their channels innermost. They hold float32, or the 8-bit *levels* of a
quantised tensor: `types` has the type of each argument but the weights, unless all are float32.

In a worker, a size may also be an expression of `sizes.py`. The service meets such an operation only at its points.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, fields, is_dataclass, replace
from typing import Any, get_args

from supersonic_tasks.tvm.kernels.schedule import VNNI, Schedule

FLOAT = "float32"
SCALAR, SINGLE, COLUMN, WHOLE, SPREAD = "scalar", "single", "column", "whole", "spread"
CENTRED, SHIFTED = "centred", "shifted"
"""The kinds of integer weights: those that fit a signed byte, and those that do once a column is shifted."""
Sizes = tuple[int, ...]


@dataclass(frozen=True)
class Step:
    """One elementwise step that a kernel applies before it stores a result.

    `inputs` number earlier values: 0 is the kernel's own result, and each step adds one. A `SCALAR` step gives its
    `value`. A `SINGLE` step reads an operand of one value, a `COLUMN` step one with a value for each column, and a
    `WHOLE` step one that is laid out as the output. A `SPREAD` step reads one that is broadcast in any other way.
    """

    name: str
    inputs: Sizes = ()
    value: float = 0.0
    axes: tuple[tuple[int, int], ...] = ()
    """For each axis that a `SPREAD` operand has: its stride in the output, and its size."""


@dataclass(frozen=True)
class Slide:
    """How a window slides along one axis of an image."""

    size: int
    taps: int
    stride: int
    dilation: int
    before: int
    """The padding before the first value."""
    outputs: int
    after: int = 0
    """The padding after the last value. It is needed only where the size is not known."""

    @property
    def reach(self) -> int:
        """The length of the padded axis, as far as it is read."""
        return (self.outputs - 1) * self.stride + (self.taps - 1) * self.dilation + 1

    @property
    def padded(self) -> bool:
        return self.before > 0 or (self.reach > self.size if isinstance(self.size, int) else self.after > 0)

    def source(self, output: Any, tap: Any) -> Any:
        """Return the position that an output reads at a tap. It lies outside the image where there is padding."""
        return output * self.stride + tap * self.dilation - self.before


@dataclass(frozen=True)
class _Typed:
    types: tuple[str, ...] = field(default=(), kw_only=True)


@dataclass(frozen=True)
class Convolution(_Typed):
    """A convolution with constant weights, which are given as (groups, height, width, channels, filters)."""

    images: int
    y: Slide
    x: Slide
    groups: int
    channels: int
    """Of each group, as are the `filters`."""
    filters: int
    planar: bool
    """Whether the source has its channels outermost, as a model's input does."""
    steps: tuple[Step, ...] = ()
    integers: str = ""
    """The kind of the weights, if they are whole numbers. The source is then levels, and a second their zero point."""
    shared: bool = False
    """Whether the weights are packed once for several sizes."""

    @property
    def columns(self) -> int:
        return self.groups * self.filters

    @property
    def rows(self) -> int:
        return self.images * self.y.outputs * self.x.outputs

    @property
    def depth(self) -> int:
        return self.y.taps * self.x.taps * self.channels

    @property
    def sources(self) -> Sizes:
        return (self.images * self.y.size * self.x.size * self.groups * self.channels, *[1] * bool(self.integers))

    @property
    def weights(self) -> Sizes:
        return self.groups, self.y.taps, self.x.taps, self.channels, self.filters

    @property
    def pointwise(self) -> bool:
        """Whether each pixel is computed from that pixel alone, so that all of them can be taken as one long row."""
        return all(each.taps == each.stride == 1 and not each.padded for each in (self.y, self.x))

    @property
    def run(self) -> int:
        """How many terms of a sum lie side by side in the image."""
        return self.channels * (self.x.taps if self.groups == self.x.dilation == 1 else 1)

    def is_copied(self, schedule: Schedule) -> bool:
        """Return whether the direct algorithm cannot read the source as it is."""
        converted = self.integers and (schedule.dot != VNNI or self.run % schedule.group)
        return bool(self.y.padded or self.x.padded or self.planar or converted)


@dataclass(frozen=True)
class Product(_Typed):
    """Products of matrices. Each operand has a stride for each axis of `batch`, and then for its two own axes."""

    batch: Sizes
    height: int
    depth: int
    columns: int
    left: Sizes
    right: Sizes
    """Empty if the right operand is one constant matrix, which is given as the weights."""
    output: Sizes
    steps: tuple[Step, ...] = ()
    integers: str = ""
    """This and `shared` are as in a `Convolution`."""
    shared: bool = False

    @property
    def rows(self) -> int:
        return math.prod(self.batch) * self.height

    @property
    def sources(self) -> Sizes:
        left = _span((*self.batch, self.height, self.depth), self.left)
        if self.right:
            return left, _span((*self.batch, self.depth, self.columns), self.right)
        return (left, *[1] * bool(self.integers))

    @property
    def weights(self) -> Sizes:
        return () if self.right else (self.depth, self.columns)

    @property
    def has_adjacent_columns(self) -> bool:
        return isinstance(self.right[-1], int) and self.right[-1] == 1

    @property
    def convolution(self) -> Convolution:
        """The same as a pointwise convolution, which it is if it has weights and its rows follow each other."""
        pixel = Slide(1, 1, 1, 1, 0, 1)
        return Convolution(self.rows, pixel, pixel, 1, self.depth, self.columns, False, self.steps, self.integers)


@dataclass(frozen=True)
class Window(_Typed):
    """A window over each channel by itself."""

    kind: str
    """`depthwise` (weights of height, width, channels), `max`, `mean`, or `padded_mean`, which counts the padding."""
    images: int
    y: Slide
    x: Slide
    columns: int
    steps: tuple[Step, ...] = ()
    levels: bool = False
    """Whether a second source is a zero point, which is taken from each value."""

    @property
    def rows(self) -> int:
        return self.images * self.y.outputs * self.x.outputs

    @property
    def depth(self) -> int:
        return self.y.taps * self.x.taps

    @property
    def sources(self) -> Sizes:
        return (self.images * self.y.size * self.x.size * self.columns, *[1] * self.levels)

    @property
    def weights(self) -> Sizes:
        return (self.y.taps, self.x.taps, self.columns) if self.kind == "depthwise" else ()


@dataclass(frozen=True)
class Normalisation(_Typed):
    """Scales each row: by `softmax`, or as a `layer` to a mean of 0 and a variance of 1."""

    kind: str
    rows: int
    columns: int
    epsilon: float = 0.0
    steps: tuple[Step, ...] = ()
    depth, weights = 1, ()

    @property
    def sources(self) -> Sizes:
        return (self.rows * self.columns,)


@dataclass(frozen=True)
class Reduction(_Typed):
    """Takes the `sum`, `mean`, `max` or `min` along the middle axis of (rows, depth, columns)."""

    kind: str
    rows: int
    depth: int
    columns: int
    is_last: bool
    """Whether there is one column at every size."""
    steps: tuple[Step, ...] = ()
    weights = ()

    @property
    def sources(self) -> Sizes:
        return (self.rows * self.depth * self.columns,)


@dataclass(frozen=True)
class Copy(_Typed):
    """Reads a source with these strides, which may transpose, slice or repeat it."""

    shape: Sizes
    strides: Sizes
    steps: tuple[Step, ...] = ()
    start: int = 0
    depth, weights = 1, ()

    @property
    def rows(self) -> int:
        return math.prod(self.shape[:-1])

    @property
    def columns(self) -> int:
        return self.shape[-1]

    @property
    def sources(self) -> Sizes:
        return (self.start + _span(self.shape, self.strides),)


@dataclass(frozen=True)
class Selection(_Typed):
    """Picks columns from sources that stand side by side. It joins, splits and shuffles channels."""

    rows: int
    widths: Sizes
    picks: Sizes
    steps: tuple[Step, ...] = ()
    depth, weights = 1, ()

    @property
    def columns(self) -> int:
        return len(self.picks)

    @property
    def sources(self) -> Sizes:
        return tuple(self.rows * each for each in self.widths)


@dataclass(frozen=True)
class Join(_Typed):
    """Puts sources side by side, each with rows of its own width."""

    rows: int
    widths: Sizes
    unit: int
    """Each width is a multiple of this. It may be 0, as that of an empty cache is."""
    steps: tuple[Step, ...] = ()
    depth, weights = 1, ()

    @property
    def columns(self) -> int:
        return sum(self.widths)

    @property
    def sources(self) -> Sizes:
        return tuple(self.rows * each for each in self.widths)


@dataclass(frozen=True)
class Calibration(_Typed):
    """Gives the scale and the zero point that fit a tensor into unsigned bytes."""

    size: int
    steps: tuple[Step, ...] = ()
    rows, columns, depth, weights = 1, 2, 1, ()

    @property
    def sources(self) -> Sizes:
        return (self.size,)


@dataclass(frozen=True)
class Recurrence(_Typed):
    """One direction of a recurrent layer. Its output has each step's hidden state, and then the whole last state.

    The sources are what the layer's input adds to the gates at each step; the first state, whose second half is an
    LSTM's cell or the bias inside a `linear_gru`'s reset; and a mask of the steps that count. With integer weights,
    a fourth has each column's scale.
    """

    kind: str
    """`lstm`, `rnn`, `gru`, or `linear_gru`, which resets after its product."""
    length: int
    batch: int
    columns: int
    reverse: bool
    steps: tuple[Step, ...] = ()
    integers: str = ""
    shared: bool = False

    @property
    def product(self) -> Product:
        """That of one step."""
        width = self.columns * {"lstm": 4, "rnn": 1}.get(self.kind, 3)
        scaling = Step(COLUMN), Step("multiply", (0, 1)), Step(SINGLE), Step("multiply", (2, 3))
        shape = (), self.batch, self.columns, width, (self.columns, 1), (), (width, 1)
        return Product(*shape, scaling if self.integers else (), self.integers, self.shared)

    @property
    def rows(self) -> int:
        return (self.length + 2) * self.batch

    @property
    def depth(self) -> int:
        return self.product.columns

    @property
    def sources(self) -> Sizes:
        steps, width = self.length * self.batch, self.product.columns
        return steps * width, 2 * self.batch * self.columns, steps, *[width] * bool(self.integers)

    @property
    def weights(self) -> Sizes:
        return self.product.weights


Operation = (
    Convolution | Product | Window | Normalisation | Reduction | Copy | Selection | Join | Calibration | Recurrence
)
_KINDS = {each.__name__: each for each in (Step, Slide, *get_args(Operation))}


def operands(operation: Operation) -> Sizes:
    """Return the sizes of the operands that the steps read."""
    sizes = {SINGLE: 1, COLUMN: operation.columns, WHOLE: operation.rows * operation.columns}
    reading = (each for each in operation.steps if each.name in (*sizes, SPREAD))
    return tuple(sizes[each.name] if each.name in sizes else math.prod(n for _, n in each.axes) for each in reading)


def types_of(operation: Operation) -> tuple[str, ...]:
    return operation.types or (FLOAT,) * (len(operation.sources) + len(operands(operation)) + 1)


def extents(operation: Operation) -> Sizes:
    """Return the sizes that a schedule relies on. It is right for the same operation wherever none is smaller."""
    if isinstance(operation, Convolution) and not operation.pointwise:
        return operation.rows, operation.y.outputs, operation.x.outputs
    if isinstance(operation, Product):
        return operation.rows, operation.height, operation.depth, operation.columns
    if isinstance(operation, Recurrence):
        return (operation.batch,)
    if isinstance(operation, Join):
        return operation.rows, *operation.widths
    return (
        operation.sources
        if isinstance(operation, Calibration)
        else (operation.rows, operation.depth, operation.columns)
    )


def mapped(value: Any, function: Callable[[Any], Any]) -> Any:
    """Return an operation with each size that is no plain number replaced."""
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{each.name: mapped(getattr(value, each.name), function) for each in fields(value)})
    if isinstance(value, tuple):
        return tuple(mapped(each, function) for each in value)
    return value if isinstance(value, int | float | str) else function(value)


def title(operation: Operation) -> str:
    """Name an operation for the user. Operations that differ only in their steps or strides have the same title."""
    prefix = "int8_" * bool(getattr(operation, "integers", ""))
    if isinstance(operation, Convolution | Window):
        y, x, kind = operation.y, operation.x, getattr(operation, "kind", f"{prefix}conv")
        channels = operation.sources[0] // (operation.images * y.size * x.size)
        return f"{kind}{y.taps}x{x.taps}_{y.size}x{x.size}x{channels}_to_{y.outputs}x{x.outputs}x{operation.columns}"
    if isinstance(operation, Product):
        return f"{prefix}matmul_{operation.rows}x{operation.depth}x{operation.columns}"
    if isinstance(operation, Calibration):
        return f"calibration_{operation.size}"
    kind = getattr(operation, "kind", type(operation).__name__.lower())
    return f"{prefix}{kind}_{operation.rows}x{operation.columns}"


def strides_of(shape: Sizes) -> Sizes:
    """Return the strides of a contiguous array."""
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def to_json(value: Any) -> Any:
    if is_dataclass(value):
        return {type(value).__name__: {each.name: to_json(getattr(value, each.name)) for each in fields(value)}}
    return list(map(to_json, value)) if isinstance(value, tuple) else value


def from_json(value: Any) -> Any:
    if isinstance(value, dict):
        ((kind, values),) = value.items()
        return _KINDS[kind](**{name: from_json(each) for name, each in values.items()})
    return tuple(map(from_json, value)) if isinstance(value, list) else value


def _span(shape: Sizes, strides: Sizes) -> int:
    return 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
