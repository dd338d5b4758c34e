"""Reads the fields of a FlatBuffers table by number, in place of the accessors that `flatc` would generate."""

from typing import Any, Self

import flatbuffers
from flatbuffers import encode, number_types, packer

_SCALAR_TYPES = {
    "int8": number_types.Int8Flags,
    "uint8": number_types.Uint8Flags,
    "int32": number_types.Int32Flags,
    "int64": number_types.Int64Flags,
    "uint64": number_types.Uint64Flags,
    "float64": number_types.Float64Flags,
}
_OFFSET = number_types.UOffsetTFlags


class Table:
    """A table whose fields are numbered from 0, as in the schema. An absent scalar is 0; a string or vector, empty."""

    def __init__(self, content: bytes, position: int) -> None:
        self._table = flatbuffers.Table(content, position)

    @classmethod
    def root(cls, content: bytes) -> Self:
        return cls(content, encode.Get(packer.uoffset, content, 0))

    @property
    def start(self) -> int:
        return int(self._table.Pos)

    def position(self, field: int) -> int:
        """Return where a field lies in the buffer, or 0 if it is absent."""
        offset: int = self._table.Offset(_slot(field))
        return offset and self.start + offset

    def scalar(self, field: int, kind: str) -> Any:
        return self._table.GetSlot(_slot(field), 0, _SCALAR_TYPES[kind])

    def table(self, field: int) -> "Table":
        offset = self._table.Offset(_slot(field))
        if not offset:
            raise ValueError(f"the table in field {field} is missing")
        return self._table_at(self._table.Pos + offset)

    def string(self, field: int) -> str:
        offset = self._table.Offset(_slot(field))
        return self._string_at(self._table.Pos + offset) if offset else ""

    def tables(self, field: int) -> list["Table"]:
        return [self._table_at(position) for position in self._element_positions(field, _OFFSET)]

    def strings(self, field: int) -> tuple[str, ...]:
        return tuple(self._string_at(position) for position in self._element_positions(field, _OFFSET))

    def scalars(self, field: int, kind: str) -> list[Any]:
        flags = _SCALAR_TYPES[kind]
        return [self._table.Get(flags, position) for position in self._element_positions(field, flags)]

    def _element_positions(self, field: int, flags: Any) -> range:
        offset = self._table.Offset(_slot(field))
        if not offset:
            return range(0)
        start, length = self._table.Vector(offset), self._table.VectorLen(offset)
        return range(start, start + length * flags.bytewidth, flags.bytewidth)

    def _table_at(self, position: int) -> "Table":
        return Table(self._table.Bytes, self._table.Indirect(position))

    def _string_at(self, position: int) -> str:
        encoded: bytes = self._table.String(position)
        # `String` silently returns fewer bytes if the buffer ends early.
        if len(encoded) != self._table.Get(_OFFSET, self._table.Indirect(position)):
            raise ValueError("a string is truncated")
        return encoded.decode()


def _slot(field: int) -> int:
    """Return the field's offset in the vtable, whose 16-bit entries follow two 16-bit sizes."""
    return 4 + 2 * field
