"""Reads the definitions of a pipeline from its `.hlpipe` file. Halide's Python bindings cannot look into them."""

import functools
import struct
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from supersonic.protocol import BadInput

if TYPE_CHECKING:
    from supersonic_tasks.halide.pipeline.tables import Table

MAX_DEPTH = 300
"""The deepest expression that Python's stack lets us read and analyse."""
ROOT = "__root"
"""The variable of the level that is outside every loop."""
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_OPAQUE = ("none", "string", "load", "ramp", "broadcast", "shuffle", "reduce", "undefined")
_OPERANDS = {"cast": "a", "reinterpret": "a", "not": "a", "select": "abc"}
_TYPE_CODES = ("int", "uint", "float", "handle", "float")
_HOST = 1
_EXTERN_LOOP = 4
_PASSED_FUNC, _PASSED_VALUE = 1, 3
_CALLEES = {0: "image", 4: "func"}


class Damaged(Exception):
    """The bytes are not a pipeline that this version of Halide serialised."""


@dataclass(frozen=True, eq=False)
class Expression:
    """A node of a Halide expression tree."""

    kind: str
    """An operator's name, `constant`, `variable`, `let`, `cast`, or a call of a `func`, `image` or `intrinsic`."""
    parts: tuple["Expression", ...] = ()
    name: str = ""
    value: float = 0
    type: tuple[str, int] = ("int", 32)

    @property
    def operation(self) -> str:
        """Its kind or, for an intrinsic, its name."""
        return self.name if self.kind == "intrinsic" else self.kind

    def walk(self) -> Iterator["Expression"]:
        """Yield this node and every node below it."""
        stack = [self]
        while stack:
            node = stack.pop()
            yield node
            stack += node.parts

    def variables(self) -> set[str]:
        return {each.name for each in self.walk() if each.kind == "variable"}


def conjunction(terms: Iterable[Expression]) -> Expression | None:
    listed = list(terms)
    return functools.reduce(lambda *two: Expression("and", two), listed) if listed else None


Conditions = tuple[Expression, ...]
"""Identifies a specialisation: the conditions of those that it is nested in, and then its own."""


@dataclass(frozen=True)
class Definition:
    """The pure definition of a Func, or one of its updates: `f[place] = values`."""

    place: tuple[Expression, ...]
    values: tuple[Expression, ...]
    domain: tuple[tuple[str, Expression, Expression], ...]
    """The name, minimum and extent of each reduction variable, innermost first."""
    specialisations: tuple[Conditions, ...]

    def nodes(self) -> list[Expression]:
        return [node for each in (*self.values, *self.place) for node in each.walk()]


@dataclass(frozen=True)
class Function:
    """A Func as the file describes it."""

    name: str
    arguments: tuple[str, ...]
    types: tuple[tuple[str, int], ...]
    definitions: tuple[Definition, ...]
    estimates: tuple[tuple[float | None, ...], ...]
    """The estimated minimum and extent of each dimension, with `None` for one that is absent or not a constant."""
    at_root: bool
    """Whether its schedule says `compute_root`."""
    arranged: bool
    """Whether its schedule says more than that."""
    on_device: bool
    """Whether its schedule puts a loop on a GPU or another device."""
    extern: str = ""
    """The C function that computes it, if it is an extern stage. Its definition then only holds the values passed."""
    passed: tuple[str, ...] = ()
    """The Funcs that this function gets as buffers."""

    @property
    def scheduled(self) -> bool:
        return self.at_root or self.arranged

    def nodes(self) -> list[Expression]:
        return [node for each in self.definitions for node in each.nodes()]


def read(content: bytes) -> list[Function]:
    """Return the Funcs of a serialised pipeline. Raise `Damaged` if the bytes are not one."""
    # `flatbuffers` comes with the halide extra, and the service must be importable without it to say so.
    from supersonic_tasks.halide.pipeline.tables import Table

    try:
        tables = Table.root(content).funcs
        functions = [_extern(each, tables) if each.extern else _function(each) for each in tables]
    except BadInput:
        raise
    except (struct.error, AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError) as error:
        # `flatbuffers` raises TypeError for an offset that is out of range.
        raise Damaged("it is truncated, damaged, or from another version") from error
    if not functions:
        raise Damaged("it holds no pipeline")
    return functions


def expression(table: "Table", depth: int = 0) -> Expression:
    if depth > MAX_DEPTH:
        raise BadInput(f"has an expression that is nested over {MAX_DEPTH} deep: split it, or sum with an RDom")
    match kind := table.kind:
        case "int" | "uint" | "float":
            return Expression("constant", value=table.value, type=_type(table.type))
        case "variable":
            return Expression(kind, name=table.name, type=_type(table.type))
        case "call":
            arguments = tuple(expression(each, depth + 1) for each in table.arguments)
            return Expression(_CALLEES.get(table.callee, "intrinsic"), arguments, table.name, type=_type(table.type))
    if kind in _OPAQUE:
        return Expression("none")
    parts = tuple(expression(getattr(table, each), depth + 1) for each in _OPERANDS.get(kind, "ab"))
    if kind in ("cast", "reinterpret"):
        return Expression(kind, parts, type=_type(table.type))
    name = table.name if kind == "let" else ""
    return Expression(kind, parts, name, type=("uint", 1) if kind in _COMPARISONS else parts[-1].type)


def specialisations(definition: "Table", outer: Conditions = ()) -> Iterator[tuple[Conditions, "Table"]]:
    """Yield each specialisation of a definition that does not fail, after those that are nested in it."""
    for each in definition.specialisations:
        if not each.failure:
            conditions = (*outer, expression(each.condition))
            yield from specialisations(each.definition, conditions)
            yield conditions, each.definition


def _type(table: "Table") -> tuple[str, int]:
    return _TYPE_CODES[table.code], table.bits


def _function(table: "Table") -> Function:
    definitions = [table.pure, *table.updates]
    stated = {each.variable: (_constant(each.min), _constant(each.extent)) for each in table.storage.estimates}
    return Function(
        table.name,
        tuple(table.arguments),
        types=tuple(map(_type, table.types)),
        definitions=tuple(map(_definition, definitions)),
        estimates=tuple(stated.get(each, (None, None)) for each in table.arguments),
        at_root=table.storage.compute.variable == ROOT,
        arranged=_is_placed(table) or any(map(_has_loop_directives, definitions)),
        on_device=any(loop.device > _HOST for each in definitions for loop in each.nest.loops),
    )


def _extern(table: "Table", tables: Sequence["Table"]) -> Function:
    function = _function(table)
    values = tuple(expression(each.value) for each in table.passed if each.holds == _PASSED_VALUE)
    unknown = Expression("none", values, type=function.types[0])
    passed = dict.fromkeys(tables[each.func].name for each in table.passed if each.holds == _PASSED_FUNC)
    definition = replace(function.definitions[0], values=(unknown,))
    return replace(function, definitions=(definition,), extern=table.extern, passed=tuple(passed))


def _constant(table: "Table") -> float | None:
    found = expression(table)
    return found.value if found.kind == "constant" else None


def _is_placed(func: "Table") -> bool:
    """Return whether a Func is stored within another's loops, wrapped or reordered."""
    storage, loops = func.storage, func.pure.nest.loops[:-1]  # The last is Halide's dummy outermost loop.
    reordered = any([each.variable for each in order] != func.arguments for order in (storage.dimensions, loops))
    within = any(each.variable not in ("", ROOT) for each in (storage.store, storage.compute))
    return bool(within or storage.wrappers or reordered)


def _has_loop_directives(definition: "Table") -> bool:
    nest = definition.nest
    marked = any(each.mark not in (0, _EXTERN_LOOP) for each in nest.loops)
    return bool(definition.specialisations or nest.splits or nest.prefetches or marked)


def _definition(table: "Table") -> Definition:
    return Definition(
        place=tuple(map(expression, table.place)),
        values=tuple(map(expression, table.values)),
        domain=tuple((each.variable, expression(each.min), expression(each.extent)) for each in table.nest.domain),
        specialisations=tuple(conditions for conditions, _ in specialisations(table)),
    )
