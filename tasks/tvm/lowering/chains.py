"""Finds the elementwise operators after a kernel, and turns them into its steps."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tvm import relax

from supersonic_tasks.tvm.kernels.operations import COLUMN, SCALAR, WHOLE, Step
from supersonic_tasks.tvm.lowering.block import Block, array_of, shape_of, sizes_of

MAX_FUSED = 24
_AS_THEY_ARE = ("add", "subtract", "multiply", "divide", "maximum", "minimum", "sqrt", "abs", "exp", "erf", "tanh")
_AFFINE = ("add", "subtract", "multiply", "divide")
ELEMENTWISE = (*_AS_THEY_ARE, "nn.relu", "nn.leakyrelu", "nn.gelu", "nn.silu", "clip", "negative", "sigmoid", "power")


@dataclass
class Chain:
    """The steps from a kernel's result to the variable `last`."""

    last: Any
    axis: int
    """The axis that the kernel's columns lie along."""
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
        return self._append(Step(kind))

    def kind_of(self, tensor: Any) -> str:
        """Return how an operand is broadcast against the result, or "" if no step can read it."""
        shape, own = shape_of(self.last), sizes_of(tensor)
        if own is None or len(own) > len(shape) or str(tensor.ty.dtype) != "float32":
            return ""
        if math.prod(own) == 1 and array_of(tensor) is not None:
            return SCALAR
        if math.prod(own) == shape[self.axis] == ((1,) * (len(shape) - len(own)) + own)[self.axis]:
            return COLUMN
        return WHOLE if own == shape else ""

    def copy(self) -> "Chain":
        return replace(self, steps=[*self.steps], operands=[*self.operands], numbers={**self.numbers})

    def _append(self, step: Step) -> int:
        self.steps.append(step)
        return len(self.steps)


def extended(block: Block, chain: Chain, later: Sequence[Any], taken: Collection[Any], source: Any = None) -> Chain:
    """Add as many of the `later` variables as possible, such that nothing else needs any value but the last.

    A `source` is in memory already, so anything may use it.
    """
    best, chain = chain, chain.copy()
    for var in later:
        arguments = block.arguments(var, *ELEMENTWISE)
        if (
            var in taken
            or var in chain.numbers  # It is merged into the weights already.
            or shape_of(var) != shape_of(chain.last)
            or not any(each in chain.numbers for each in arguments)
        ):
            continue
        if len(chain.numbers) > MAX_FUSED or not _add_call(chain, block.name(var), block.values[var]):
            break
        chain.numbers[var], chain.last = len(chain.steps), var
        inner = chain.numbers.keys() - {var, source}
        if all(block.users(each) <= chain.numbers.keys() for each in inner):
            best = chain.copy()
    return best


def scaled(block: Block, result: Any, axis: int, taken: Collection[Any]) -> tuple[Chain, NDArray[Any] | None]:
    """Merge the constant factors and terms that follow a result, such as a bias and a batch normalisation.

    Return a chain that adds what is left of them, and each column's factor for the weights if any is not 1.
    """
    chain, columns = Chain(result, axis, {result: 0}), shape_of(result)[axis]
    factor, term = np.ones(columns), np.zeros(columns)
    while len(users := block.users(chain.last)) == 1 and (var := users.pop()) not in taken:
        arguments, name = block.arguments(var, *_AFFINE), block.name(var)
        if name in ("add", "multiply") and arguments[1].same_as(chain.last):
            arguments.reverse()
        if not arguments or chain.kind_of(arguments[1]) not in (SCALAR, COLUMN):
            break
        if (array := array_of(arguments[1])) is None or not (np.abs(array) < 1e9).all():
            break
        if name == "divide" and (np.abs(array) < 1e-9).any():
            break
        term = getattr(np, name)(term, array.ravel())
        if name in ("multiply", "divide"):
            factor = getattr(np, name)(factor, array.ravel())
        chain.last, chain.numbers[var] = var, 0
    if len(chain.numbers) > 1:
        chain.numbers[chain.last] = chain.add("add", 0, chain.read(COLUMN, relax.const(term.astype(np.float32))))
    return chain, factor.astype(np.float32) if (factor != 1).any() else None


def _add_call(chain: Chain, name: str, call: Any) -> bool:
    """Append the steps of a call, or return false if an argument cannot be read."""
    inputs: list[int | float] = []
    for each in call.args:
        if each in chain.numbers:
            inputs.append(chain.numbers[each])
        elif hasattr(each, "value") and isinstance(each.value, int | float):  # A limit of `clip`.
            inputs.append(float(each.value))
        elif (kind := chain.kind_of(each)) == SCALAR:
            inputs.append(float(each.value.numpy().item()))
        elif kind:
            inputs.append(chain.read(kind, each))
        else:
            return False
    if name == "power" and not (isinstance(inputs[1], float) and inputs[1] in (2, 3)):
        return False
    _expand(chain, name, call, inputs)
    return True


def _expand(chain: Chain, name: str, call: Any, inputs: Sequence[int | float]) -> None:
    add, x = chain.add, inputs[0]
    if name in _AS_THEY_ARE:
        add(name, *inputs)
    elif name == "nn.relu":
        add("maximum", x, 0.0)
    elif name == "clip":
        add("minimum", add("maximum", x, inputs[1]), inputs[2])
    elif name == "negative":
        add("multiply", x, -1.0)
    elif name == "nn.leakyrelu":
        add("add", add("multiply", add("minimum", x, 0.0), float(call.attrs.alpha)), add("maximum", x, 0.0))
    elif name == "nn.gelu":
        add("multiply", add("multiply", x, 0.5), add("add", add("erf", add("multiply", x, math.sqrt(0.5))), 1.0))
    elif name == "power":
        add("multiply", x if inputs[1] == 2 else add("multiply", x, x), x)
    else:
        add("divide", x if name == "nn.silu" else 1.0, add("add", add("exp", add("multiply", x, -1.0)), 1.0))
