"""Reads the definitions out of an `.hlpipe`, a FlatBuffer. Halide's Python bindings cannot look into an expression.

Field numbers are those of `halide_ir.fbs` in the one version of Halide that the task allows.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

_UNION = (
    "none int uint float string cast reinterpret add sub mul div mod min max eq ne lt le gt ge and or not select "
    "load ramp broadcast let call variable shuffle reduce none"
)
_KINDS = _UNION.split()
_IMAGE, _HALIDE = 0, 4


class Damaged(Exception):
    pass


@dataclass(frozen=True, eq=False)
class Expression:
    kind: str
    """An operator's name, `constant`, `variable`, `let`, `cast`, or a call of a `func`, `image` or `intrinsic`."""
    parts: tuple["Expression", ...] = ()
    name: str = ""
    value: float = 0
    type: tuple[str, int] = ("int", 32)

    def walk(self) -> Iterator["Expression"]:
        waiting = [self]
        while waiting:
            yield (each := waiting.pop())
            waiting += each.parts


@dataclass(frozen=True)
class Definition:
    place: tuple[Expression, ...]
    values: tuple[Expression, ...]
    domain: tuple[tuple[str, Expression, Expression], ...]
    """The name, minimum and extent of each reduction variable, innermost first."""


@dataclass(frozen=True)
class Function:
    name: str
    arguments: tuple[str, ...]
    types: tuple[tuple[str, int], ...]
    definitions: tuple[Definition, ...]
    estimates: tuple[tuple[Any, Any], ...]
    extern: bool
    scheduled: bool


class _Table:
    def __init__(self, data: bytes, at: int) -> None:
        self._data, self._at = data, at
        self._fields = at - self._unpack("i", at)

    def scalar(self, field: int, code: str) -> Any:
        return self._unpack(code, at) if (at := self._find(field)) else 0

    def table(self, field: int) -> "_Table":
        return _Table(self._data, self._follow(self._find(field)))

    def text(self, field: int) -> str:
        return self._string(self._follow(at)) if (at := self._find(field)) else ""

    def tables(self, field: int) -> list["_Table"]:
        return [_Table(self._data, self._follow(at)) for at in self._items(field, 4)]

    def texts(self, field: int) -> tuple[str, ...]:
        return tuple(self._string(self._follow(at)) for at in self._items(field, 4))

    def expression(self, field: int) -> Expression:
        """A union takes two fields: its kind, then its table."""
        kind = _KINDS[self.scalar(field, "B")]
        return Expression(kind) if kind == "none" else _expression(kind, self.table(field + 1))

    def expressions(self, field: int) -> tuple[Expression, ...]:
        kinds = (_KINDS[self._data[at]] for at in self._items(field, 1))
        return tuple(map(_expression, kinds, self.tables(field + 1)))

    def _items(self, field: int, size: int) -> range:
        if not (at := self._find(field)):
            return range(0)
        start = self._follow(at) + 4
        return range(start, start + size * self._unpack("I", start - 4), size)

    def _string(self, at: int) -> str:
        return bytes(self._unpack(f"{self._unpack('I', at)}s", at + 4)).decode()

    def _find(self, field: int) -> int:
        offset = (
            self._unpack("H", self._fields + 4 + 2 * field) if 4 + 2 * field < self._unpack("H", self._fields) else 0
        )
        return int(offset and self._at + offset)

    def _follow(self, at: int) -> int:
        return int(at + self._unpack("I", at))

    def _unpack(self, code: str, at: int) -> Any:
        return struct.unpack_from("<" + code, self._data, at)[0]


def read(content: bytes) -> list[Function]:
    try:
        functions = [_function(each) for each in _Table(content, int.from_bytes(content[:4], "little")).tables(0)]
    except (struct.error, IndexError, ValueError, OverflowError, RecursionError) as error:
        raise Damaged("it is truncated, damaged, or from another version") from error
    if not functions:
        raise Damaged("it holds no pipeline")
    return functions


def _type(table: _Table) -> tuple[str, int]:
    return ("int", "uint", "float", "handle", "float")[table.scalar(0, "b")], table.scalar(1, "B")


def _expression(kind: str, table: _Table) -> Expression:
    match kind:
        case "int" | "uint" | "float":
            value = table.scalar(0, {"int": "q", "uint": "Q", "float": "d"}[kind])
            return Expression("constant", value=value, type=_type(table.table(1)))
        case "cast" | "reinterpret":
            return Expression(kind, (table.expression(0),), type=_type(table.table(2)))
        case "variable":
            return Expression(kind, name=table.text(0), type=_type(table.table(1)))
        case "let":
            value, body = table.expression(1), table.expression(3)
            return Expression(kind, (value, body), table.text(0), type=body.type)
        case "call":
            called = {_IMAGE: "image", _HALIDE: "func"}.get(table.scalar(3, "B"), "intrinsic")
            return Expression(called, table.expressions(1), table.text(0), type=_type(table.table(8)))
        case "string" | "load" | "ramp" | "broadcast" | "shuffle" | "reduce" | "none":
            return Expression("none")
    parts = tuple(table.expression(2 * each) for each in range({"not": 1, "select": 3}.get(kind, 2)))
    return Expression(kind, parts, type=("uint", 1) if kind in ("eq", "ne", "lt", "le", "gt", "ge") else parts[-1].type)


def _function(table: _Table) -> Function:
    name, arguments, schedule = table.text(0), table.texts(5), table.table(6)
    if table.text(12):
        return Function(name, arguments, (), (), (), extern=True, scheduled=False)
    definitions = [table.table(7), *table.tables(8)]
    stated = {each.text(0): (each.expression(1), each.expression(3)) for each in schedule.tables(5)}
    estimates = tuple(
        tuple(part.value if part.kind == "constant" else None for part in stated.get(each, (Expression("none"),) * 2))
        for each in arguments
    )
    placed = any(schedule.table(level).text(2) for level in (0, 1)) or bool(schedule.tables(6))
    reordered = [each.text(0) for each in schedule.tables(3)] != list(arguments)
    reordered |= [each.text(0) for each in definitions[0].table(7).tables(2)][:-1] != list(arguments)
    scheduled = placed or reordered or any(map(_has_loops, definitions))
    types = tuple(map(_type, table.tables(2)))
    return Function(name, arguments, types, tuple(map(_definition, definitions)), estimates, False, scheduled)  # type: ignore[arg-type]


def _has_loops(definition: _Table) -> bool:
    loops = definition.table(7)
    return bool(loops.tables(1) or definition.tables(8) or any(each.scalar(1, "b") for each in loops.tables(2)))


def _definition(table: _Table) -> Definition:
    domain = tuple((each.text(0), each.expression(1), each.expression(3)) for each in table.table(7).tables(0))
    return Definition(table.expressions(5), table.expressions(3), domain)
