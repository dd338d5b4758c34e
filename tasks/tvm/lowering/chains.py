"""Finds the elementwise operators after a kernel, and turns them into its steps."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tvm import relax

from supersonic_tasks.tvm.kernels import sizes
from supersonic_tasks.tvm.kernels.code import BYTE
from supersonic_tasks.tvm.kernels.operations import COLUMN, FLOAT, SCALAR, SINGLE, SPREAD, WHOLE, Step, strides_of
from supersonic_tasks.tvm.kernels.sizes import Size
from supersonic_tasks.tvm.lowering.block import Block, array_of, is_single, shape_of, type_of

MAX_FUSED = 24
_AS_THEY_ARE = ("add", "subtract", "multiply", "divide", "maximum", "minimum", "sqrt", "abs", "exp", "erf", "tanh")
_AFFINE = ("add", "subtract", "multiply", "divide")
_ACTIVATIONS = ("nn.relu", "nn.leakyrelu", "nn.gelu", "nn.silu", "clip", "sigmoid")
ELEMENTWISE = (*_AS_THEY_ARE, *_ACTIVATIONS, "negative", "power", "round", "astype")


@dataclass
class Chain:
    """The steps from a kernel's result to the variable `last`."""

    last: Any
    axis: int
    """The axis that the kernel's columns lie along."""
    columns: Size
    numbers: dict[Any, int]
    """Each variable's number among the values of the steps."""
    steps: list[Step] = field(default_factory=list)
    operands: list[tuple[str, Any]] = field(default_factory=list)
    """The kind of each operand, and its tensor."""

    def add(self, name: str, *inputs: int | float) -> int:
        """Append a step and return its value's number. An input that is a float is a constant."""
        numbers = [self._append(Step(SCALAR, (), each)) if isinstance(each, float) else each for each in inputs]
        return self._append(Step(name, tuple(numbers)))

    def read(self, kind: str, tensor: Any) -> int:
        self.operands.append((kind, tensor))
        return self._append(Step(kind, axes=self._spread(tensor) if kind == SPREAD else ()))

    def kind_of(self, tensor: Any) -> str:
        """Return how an operand is broadcast against the result, or "" if no step can read it."""
        shape, own = shape_of(self.last), shape_of(tensor)
        if is_single(tensor):
            return SINGLE if array_of(tensor) is None else SCALAR
        if not own or len(own) > len(shape):
            return ""
        own = (1,) * (len(shape) - len(own)) + own
        has_columns = shape[self.axis] == self.columns
        if has_columns and math.prod(own) == own[self.axis] == self.columns:
            return COLUMN
        if own == shape:
            return WHOLE
        keeps_order = own[self.axis] == 1 or set(own[self.axis % len(own) + 1 :]) <= {1}
        return (
            SPREAD if has_columns and keeps_order and all(a in (1, b) for a, b in zip(own, shape, strict=True)) else ""
        )

    def reads(self, *kinds: str) -> bool:
        return any(kind in kinds for kind, _ in self.operands)

    def copy(self) -> "Chain":
        return replace(self, steps=[*self.steps], operands=[*self.operands], numbers={**self.numbers})

    def _spread(self, tensor: Any) -> tuple[tuple[Size, Size], ...]:
        shape = list(shape_of(self.last))
        own = [1] * (len(shape) - len(shape_of(tensor))) + list(shape_of(tensor))
        for each in (shape, own):
            each.append(each.pop(self.axis))
        return tuple((sizes.plain(a), b) for a, b in zip(strides_of(tuple(shape)), own, strict=True) if b != 1)

    def _append(self, step: Step) -> int:
        self.steps.append(step)
        return len(self.steps)


def source_of(block: Block, var: Any) -> Any:
    """Return a variable, or the bytes that it is a stage of dequantising: a cast, less a zero point, times a scale."""
    cast = var
    for name in ("multiply", "subtract"):
        if (arguments := block.arguments(cast, name)) and is_single(arguments[1]):
            cast = arguments[0]
    (codes,) = block.arguments(cast, "astype") or [None]
    return codes if shape_of(codes) and (type_of(codes), type_of(cast)) == (BYTE, FLOAT) else var


def _is_dequantised(block: Block, var: Any) -> bool:
    return source_of(block, var) is not var


def extended(block: Block, chain: Chain, taken: Collection[Any], first: Any = None) -> Chain:
    """Add as many later variables as possible, such that nothing else needs any value but the last.

    With a `first` to add, the chain's start is in memory already, so anything may use it. A chain ends on bytes rather
    than on their floats, which each of their users makes for itself.
    """
    best, chain, free = chain, chain.copy(), set() if first is None else {*chain.numbers}
    var = _next(block, chain, taken) if first is None else first
    while var is not None:
        if len(chain.numbers) > MAX_FUSED or (number := _computed(block, chain, var)) is None:
            break
        chain.numbers[var], chain.last = number, var
        is_closed = all(block.users(each) <= chain.numbers.keys() for each in chain.numbers.keys() - {var} - free)
        if var is first and _is_dequantised(block, var):
            return chain
        if is_closed and block.name(var) != "reshape" and not _is_dequantised(block, var):
            best = chain.copy()
        var = _next(block, chain, taken)
    return best


def scaled(block: Block, chain: Chain, taken: Collection[Any]) -> tuple[NDArray[Any] | None, NDArray[Any] | None]:
    """Move a new chain past the constant factors and terms after its start, such as a bias and a batch normalisation.

    Return each column's factor, and the term that is added after it, or `None` for either if it changes nothing.
    """
    factor, term = np.ones(chain.columns), np.zeros(chain.columns)
    while len(users := block.users(chain.last)) == 1 and (var := users.pop()) not in taken:
        arguments, name = block.arguments(var, *_AFFINE), block.name(var)
        if name in ("add", "multiply") and arguments[1].same_as(chain.last):
            arguments.reverse()
        if not arguments or chain.kind_of(arguments[1]) not in (SCALAR, COLUMN):
            break
        if (array := array_of(arguments[1])) is None or not (np.abs(array) < 1e9).all():
            break
        if shape_of(var) != shape_of(chain.last) or (name == "divide" and (np.abs(array) < 1e-9).any()):
            break
        term = getattr(np, name)(term, array.ravel())
        if name in ("multiply", "divide"):
            factor = getattr(np, name)(factor, array.ravel())
        chain.last, chain.numbers[var] = var, 0
    return factor.astype(FLOAT) if (factor != 1).any() else None, term.astype(FLOAT) if term.any() else None


def with_affine(chain: Chain, factor: Any, term: Any) -> Chain:
    """Multiply and add by column. Each is an array, a tensor or `None`."""
    for name, given in (("multiply", factor), ("add", term)):
        if given is not None:
            operand = chain.read(COLUMN, relax.const(given) if isinstance(given, np.ndarray) else given)
            chain.numbers[chain.last] = chain.add(name, chain.numbers[chain.last], operand)
    return chain


def _next(block: Block, chain: Chain, taken: Collection[Any]) -> Any:
    """Return the first variable after the chain's last that could be a step. A reshape could, as it moves no value."""
    users = {user for each in chain.numbers for user in block.users(each) if user is not None}
    later = (each for each in users if each not in taken and block.places[each] > block.places[chain.last])
    for var in sorted(later, key=block.places.__getitem__):
        if block.name(var) in ELEMENTWISE and shape_of(var) == shape_of(chain.last):
            return var
        if block.name(var) == "reshape" and chain.axis == -1 and shape_of(var) and block.users(chain.last) == {var}:
            return var
    return None


def _computed(block: Block, chain: Chain, var: Any) -> int | None:
    """Append the steps of a variable's call and return its number, or `None` if they cannot be had."""
    name, call = block.name(var), block.values[var]
    if name == "reshape":
        return chain.numbers[call.args[0]]
    inputs = [_operand(block, chain, each, name) for each in call.args]
    if None in inputs or (name == "power" and not (isinstance(inputs[1], float) and inputs[1] in (2, 3))):
        return None
    if name == "astype":  # Loads and stores convert. Only a value that has been rounded and clipped becomes a byte.
        fits = type_of(var) == FLOAT or block.name(call.args[0]) == "clip"
        return inputs[0] if fits and isinstance(inputs[0], int) else None
    return _expanded(chain, name, call, inputs) if type_of(var) == FLOAT else None


def _operand(block: Block, chain: Chain, given: Any, name: str) -> Any:
    if given in chain.numbers:
        return chain.numbers[given]
    if hasattr(given, "value") and isinstance(given.value, int | float):  # A limit of `clip`.
        return float(given.value)
    if _is_dequantised(block, given):
        return _computed(block, chain, given)
    while (narrow := block.arguments(given, "broadcast_to")) and chain.kind_of(narrow[0]):
        given = narrow[0]
    if (kind := chain.kind_of(given)) == SCALAR:
        # Each quantised layer has its own scales. As operands, they let layers of one shape share a kernel.
        return chain.read(SINGLE, given) if block.has_bytes and name in _AFFINE else float(given.value.numpy().item())
    return chain.read(kind, given) if kind else None


def _expanded(chain: Chain, name: str, call: Any, inputs: Sequence[Any]) -> int:
    add, x = chain.add, inputs[0]
    if name in _AS_THEY_ARE:
        return add(name, *inputs)
    if name == "round":
        return add("rint", x)
    if name == "nn.relu":
        return add("maximum", x, 0.0)
    if name == "clip":
        return add("minimum", add("maximum", x, inputs[1]), inputs[2])
    if name == "negative":
        return add("multiply", x, -1.0)
    if name == "nn.leakyrelu":
        return add("add", add("multiply", add("minimum", x, 0.0), float(call.attrs.alpha)), add("maximum", x, 0.0))
    if name == "nn.gelu":
        return add("multiply", add("multiply", x, 0.5), add("add", add("erf", add("multiply", x, math.sqrt(0.5))), 1.0))
    if name == "power":
        return add("multiply", x if inputs[1] == 2 else add("multiply", x, x), x)
    return add("divide", x if name == "nn.silu" else 1.0, add("add", add("exp", add("multiply", x, -1.0)), 1.0))
