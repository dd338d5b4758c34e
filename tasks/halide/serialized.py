"""Reads the definitions of a pipeline from its `.hlpipe` file, which is a FlatBuffer.

This is needed because Halide's Python bindings cannot look into an expression. Field numbers are those of
`halide_ir.fbs` in the one version of Halide that the task allows. A union takes two fields: its kind, then its table.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from supersonic_tasks.halide.tables import Table

_EXPRESSION_UNION = (
    "none int uint float string cast reinterpret add sub mul div mod min max eq ne lt le gt ge and or not select "
    "load ramp broadcast let call variable shuffle reduce none"
)
_KINDS = _EXPRESSION_UNION.split()
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_TYPE_CODES = ("int", "uint", "float", "handle", "float")
_HOST = 1
_CALL_TYPES = {0: "image", 4: "func"}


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

    def walk(self) -> Iterator["Expression"]:
        """Yield this node and every node below it."""
        stack = [self]
        while stack:
            node = stack.pop()
            yield node
            stack += node.parts


@dataclass(frozen=True)
class Definition:
    """The pure definition of a Func, or one of its updates: `f[place] = values`."""

    place: tuple[Expression, ...]
    values: tuple[Expression, ...]
    domain: tuple[tuple[str, Expression, Expression], ...]
    """The name, minimum and extent of each reduction variable, innermost first."""


@dataclass(frozen=True)
class Function:
    """A Func as the file describes it."""

    name: str
    arguments: tuple[str, ...]
    types: tuple[tuple[str, int], ...]
    definitions: tuple[Definition, ...]
    estimates: tuple[tuple[Any, Any], ...]
    """The estimated minimum and extent of each dimension, with `None` for one that is absent or not a constant."""
    extern: bool
    scheduled: bool = False
    on_device: bool = False
    """Whether its schedule puts a loop on a GPU or another device."""


def read(content: bytes) -> list[Function]:
    """Return the Funcs of a serialised pipeline. Raise `Damaged` if the bytes are not one."""
    # `flatbuffers` comes with the halide extra, and the service must be importable without it to say so.
    from supersonic_tasks.halide.tables import Table

    try:
        functions = [_function(each) for each in Table.root(content).tables(0)]
    except (struct.error, IndexError, TypeError, ValueError, OverflowError, RecursionError) as error:
        # `flatbuffers` raises TypeError for an offset that is out of range.
        raise Damaged("it is truncated, damaged, or from another version") from error
    if not functions:
        raise Damaged("it holds no pipeline")
    return functions


def _type(table: "Table") -> tuple[str, int]:
    return _TYPE_CODES[table.scalar(0, "int8")], table.scalar(1, "uint8")


def expression_in(table: "Table", field: int) -> Expression:
    kind = _KINDS[table.scalar(field, "uint8")]
    return Expression(kind) if kind == "none" else _expression(kind, table.table(field + 1))


def _expressions_in(table: "Table", field: int) -> tuple[Expression, ...]:
    kinds = [_KINDS[code] for code in table.scalars(field, "uint8")]
    return tuple(map(_expression, kinds, table.tables(field + 1)))


def _expression(kind: str, table: "Table") -> Expression:
    match kind:
        case "int" | "uint" | "float":
            return Expression("constant", value=table.scalar(0, f"{kind}64"), type=_type(table.table(1)))
        case "cast" | "reinterpret":
            return Expression(kind, (expression_in(table, 0),), type=_type(table.table(2)))
        case "variable":
            return Expression(kind, name=table.string(0), type=_type(table.table(1)))
        case "let":
            value, body = expression_in(table, 1), expression_in(table, 3)
            return Expression(kind, (value, body), table.string(0), type=body.type)
        case "call":
            callee = _CALL_TYPES.get(table.scalar(3, "uint8"), "intrinsic")
            return Expression(callee, _expressions_in(table, 1), table.string(0), type=_type(table.table(8)))
        case "string" | "load" | "ramp" | "broadcast" | "shuffle" | "reduce" | "none":
            return Expression("none")
    arity = {"not": 1, "select": 3}.get(kind, 2)
    operands = tuple(expression_in(table, 2 * number) for number in range(arity))
    return Expression(kind, operands, type=("uint", 1) if kind in _COMPARISONS else operands[-1].type)


def _function(table: "Table") -> Function:
    name, arguments, schedule = table.string(0), table.strings(5), table.table(6)
    extern_name = table.string(12)
    if extern_name:
        return Function(name, arguments, (), (), (), extern=True)
    definitions = [table.table(7), *table.tables(8)]
    return Function(
        name,
        arguments,
        types=tuple(map(_type, table.tables(2))),
        definitions=tuple(map(_definition, definitions)),
        estimates=_estimates(schedule, arguments),
        extern=False,
        on_device=any(loop.scalar(2, "int8") > _HOST for each in definitions for loop in each.table(7).tables(2)),
        scheduled=_is_scheduled(schedule, definitions, arguments),
    )


def _estimates(schedule: "Table", arguments: tuple[str, ...]) -> tuple[tuple[Any, Any], ...]:
    stated = {bound.string(0): (_constant_in(bound, 1), _constant_in(bound, 3)) for bound in schedule.tables(5)}
    return tuple(stated.get(each, (None, None)) for each in arguments)


def _constant_in(table: "Table", field: int) -> float | None:
    expression = expression_in(table, field)
    return expression.value if expression.kind == "constant" else None


def _is_scheduled(schedule: "Table", definitions: list["Table"], arguments: tuple[str, ...]) -> bool:
    """Return whether anything but bounds and estimates has been set in a Func's schedule."""
    placed = any(schedule.table(level).string(2) for level in (0, 1))  # The store level and the compute level.
    wrappers = schedule.tables(6)
    storage_order = tuple(each.string(0) for each in schedule.tables(3))
    loops = tuple(each.string(0) for each in definitions[0].table(7).tables(2))
    loop_order = loops[:-1]  # The last is Halide's dummy outermost loop.
    reordered = storage_order != arguments or loop_order != arguments
    return placed or bool(wrappers) or reordered or any(map(_has_loop_directives, definitions))


def _has_loop_directives(definition: "Table") -> bool:
    """Return whether a definition has splits, specialisations, or a loop that is not serial."""
    schedule = definition.table(7)
    if schedule.tables(1) or definition.tables(8):
        return True
    return any(loop.scalar(1, "int8") for loop in schedule.tables(2))


def _definition(table: "Table") -> Definition:
    variables = table.table(7).tables(0)
    domain = tuple((each.string(0), expression_in(each, 1), expression_in(each, 3)) for each in variables)
    return Definition(place=_expressions_in(table, 5), values=_expressions_in(table, 3), domain=domain)
