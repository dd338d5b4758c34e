"""Takes the schedule out of a serialised pipeline. Halide has no call for that, so the file is edited.

What `bound` says stays, as do estimates. So does the Func that an `rfactor` made, which is part of the algorithm now.
"""

import struct
from collections.abc import Sequence

import flatbuffers

from supersonic_tasks.halide.tables import Table

_UNDEFINED = 32
"""The code of an undefined expression in a union."""
_PURE_VAR, _PURE_RVAR, _IMPURE_RVAR = range(3)


def stripped(content: bytes) -> bytes:
    editor = _Editor(content)
    for function in Table.root(content).tables(0):
        if function.string(12):  # An extern stage has no definitions.
            continue
        arguments = function.strings(5)
        _reset_storage(editor, function.table(6), arguments)
        for definition in (function.table(7), *function.tables(8)):
            editor.empty(definition, 8)  # Its specialisations.
            _reset_loops(editor, definition.table(7), arguments)
    return bytes(editor.content)


def _reset_storage(editor: "_Editor", schedule: Table, arguments: Sequence[str]) -> None:
    for field in range(3):
        _reset_level(editor, schedule.table(field))
    dimensions = sorted(schedule.tables(3), key=lambda each: arguments.index(each.string(0)))
    editor.keep(schedule, 3, dimensions)
    for dimension in dimensions:
        for field in (1, 3, 5):  # Its alignment, its bound and its folding.
            editor.set_byte(dimension, field, _UNDEFINED)
    editor.keep(schedule, 4, [each for each in schedule.tables(4) if each.scalar(5, "uint8") == _UNDEFINED])
    editor.empty(schedule, 6)  # Its wrappers.
    for field, default in {7: 0, 8: 0, 9: 0, 10: _UNDEFINED, 12: _UNDEFINED}.items():  # Memory, caching and `async`.
        editor.set_byte(schedule, field, default)


def _reset_loops(editor: "_Editor", schedule: Table, arguments: Sequence[str]) -> None:
    """The loops go back to the reduction's variables, the pure ones, and Halide's dummy outermost one."""
    now, splits = {each.string(0): each.scalar(3, "uint8") for each in schedule.tables(2)}, schedule.tables(1)
    for split in reversed(splits):
        old, *parts = map(split.string, range(3))
        if split.scalar(7, "uint8") == 2:  # A fusion, which `old` names.
            now |= dict.fromkeys(parts, now.get(old, _IMPURE_RVAR))
        else:
            now[old] = max(now.get(each, _PURE_VAR) for each in parts)
    domain = [each.string(0) for each in schedule.tables(0)]
    loops = [(name, max(_PURE_RVAR, now.get(name, _IMPURE_RVAR))) for name in domain]
    loops += [(name, _PURE_VAR) for name in (*arguments, "__outermost") if name in now]
    editor.point(schedule, 2, _loops(loops))
    for field in (1, 3, 5):  # Its splits, its prefetches, and what is computed with it.
        editor.empty(schedule, field)
    _reset_level(editor, schedule.table(4).table(0))
    for field in range(6, 10):
        editor.set_byte(schedule, field, 0)


def _reset_level(editor: "_Editor", level: Table) -> None:
    """A level that names no Func and no variable means "inline"."""
    editor.empty(level, 0)
    editor.empty(level, 2)
    editor.set_byte(level, 3, 0)


def _loops(loops: Sequence[tuple[str, int]]) -> bytes:
    """Return a FlatBuffer whose root is a vector of serial loops."""
    builder, tables = flatbuffers.Builder(), []
    for name, kind in loops:
        text = builder.CreateString(name)
        builder.StartObject(5)
        builder.PrependUOffsetTRelativeSlot(0, text, 0)
        builder.PrependUint8Slot(3, kind, 0)
        tables.append(builder.EndObject())
    builder.StartVector(4, len(tables), 4)
    for each in reversed(tables):
        builder.PrependUOffsetTRelative(each)
    builder.Finish(builder.EndVector())
    return bytes(builder.Output())


class _Editor:
    """Changes a copy of a FlatBuffer in place. Offsets only point forwards, so anything new is appended."""

    def __init__(self, content: bytes) -> None:
        self.content = bytearray(content)

    def set_byte(self, table: Table, field: int, value: int) -> None:
        """An absent field has its default already."""
        if position := table.position(field):
            self.content[position] = value

    def empty(self, table: Table, field: int) -> None:
        """Empty a vector or a string."""
        self.keep(table, field, [])

    def keep(self, table: Table, field: int, tables: Sequence[Table]) -> None:
        """Leave only these of a vector's tables in it, in this order."""
        if position := table.position(field):
            start = position + struct.unpack_from("<I", self.content, position)[0]
            offsets = (each.start - (start + 4 * number) for number, each in enumerate(tables, 1))
            struct.pack_into(f"<{1 + len(tables)}I", self.content, start, len(tables), *offsets)

    def point(self, table: Table, field: int, flatbuffer: bytes) -> None:
        """Make a field point to the root of another FlatBuffer."""
        self.content += bytes(-len(self.content) % 8)
        root, position = len(self.content) + struct.unpack_from("<I", flatbuffer)[0], table.position(field)
        self.content += flatbuffer
        struct.pack_into("<I", self.content, position, root - position)
