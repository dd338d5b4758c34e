"""Reads and changes the tables of an `.hlpipe` file by their fields' names, through the `flatbuffers` package.

Halide's wheel has no schema to generate accessors from, so the fields of the tables that matter are listed here.
"""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import flatbuffers
from flatbuffers import number_types

_EXPRESSIONS = """none int uint float string cast reinterpret add sub mul div mod min max eq ne lt le gt ge and or not
    select load ramp broadcast let call variable shuffle reduce undefined""".split()  # noqa: SIM905
"""The kinds of table that a field of the type `expr` may hold, in the order of their codes."""
_FIELDS = {
    **dict.fromkeys(_EXPRESSIONS[7:22], "a:expr b:expr"),
    **{kind: f"value:{kind.title()}64 type:type" for kind in ("int", "uint", "float")},
    **dict.fromkeys(("cast", "reinterpret"), "a:expr type:type"),
    "not": "a:expr",
    "select": "a:expr b:expr c:expr",
    "let": "name:text a:expr b:expr",
    "call": "name:text arguments:[expr] callee:Uint8 func:Int32 element:Int32 image:text parameter:text type:type",
    "variable": "name:text type:type",
    "type": "code:Uint8 bits:Uint8 lanes:Int32",
    "pipeline": "funcs:[func] outputs:[text] requirement_kinds:any requirements:any order:[text] parameters:[parameter]"
    " inputs:[input] buffers:any version:text format:text",
    "input": "buffer:Bool type:type dimensions:Int32 name:text",
    "parameter": "defined:Bool buffer:Bool type:type dimensions:Int32 name:text alignment:Int32 constraints:[any]",
    "constraint": "min:expr extent:expr stride:expr estimated_min:expr estimated_extent:expr",
    "func": "name:text origin:text types:[type] required_types:any required_dimensions:Int32 arguments:[text]"
    " storage:storage pure:definition updates:[definition] debug_file:text buffers:any passed:[passed] extern:text"
    " mangling:Uint8 device:Uint8 proxy:expr trace_loads:Bool trace_stores:Bool trace_realizations:Bool trace_tags:any"
    " frozen:Bool",
    "passed": "holds:Uint8 func:Int32 buffer:text value:expr",
    "storage": "store:level compute:level hoist:level dimensions:[dimension] bounds:[bound] estimates:[bound]"
    " wrappers:[wrapper] memory:Uint8 memoized:Bool asynchronous:Bool ring:expr eviction:expr",
    "level": "func:text stage:Int32 variable:text reduces:Bool locked:Bool",
    "dimension": "variable:text alignment:expr bound:expr fold:expr forward:Bool",
    "bound": "variable:text min:expr extent:expr modulus:expr remainder:expr",
    "wrapper": "consumer:text func:Int32",
    "definition": "pure:Bool predicate:expr values:[expr] place:[expr] nest:nest specialisations:[specialisation]"
    " location:text",
    "specialisation": "condition:expr definition:definition failure:text",
    "nest": "domain:[bound] splits:[split] loops:[loop] prefetches:[prefetch] fusion:fusion fused:[any] touched:Bool"
    " races:Bool atomic:Bool unproved:Bool",
    "split": "old:text outer:text inner:text factor:expr exact:Bool tail:Uint8 operation:Uint8",
    "loop": "variable:text mark:Uint8 device:Uint8 role:Uint8 partition:Uint8",
    "prefetch": "name:text",
    "fusion": "level:level variables:[text] alignments:any",
}
"""Each table's fields in order, as far as they are read. A table that is changed has all of them listed."""
_BYTE = number_types.Uint8Flags


@dataclass(frozen=True)
class Table:
    """A table of a file, or a new one. Its fields are its attributes, and an absent one is 0 or empty."""

    kind: str
    changes: Mapping[str, Any] = field(default_factory=dict)
    source: Any = None

    @classmethod
    def root(cls, content: bytes) -> Self:
        return cls("pipeline", source=flatbuffers.Table(content, flatbuffers.Table(content, 0).Indirect(0)))

    def changed(self, **changes: Any) -> Self:
        return replace(self, changes={**self.changes, **changes})

    def __getattr__(self, name: str) -> Any:
        slot, kind = _slots(self.kind)[name]
        if kind[0].isupper():
            return self.source.GetSlot(4 + 2 * slot, 0, getattr(number_types, f"{kind}Flags"))
        offset, element = self.source.Offset(4 + 2 * slot), kind.strip("[]")
        if kind == "expr":
            return self._at(self.source.Pos + offset, _EXPRESSIONS[self.source.GetSlot(2 + 2 * slot, 0, _BYTE)])
        if kind == element:
            return self._at(self.source.Pos + offset, kind) if offset else ""
        positions = range(self.source.Vector(offset), len(self.source.Bytes), 4)[: self.source.VectorLen(offset)]
        if element != "expr":
            return [self._at(each, element) for each in positions]
        codes = self.source.GetVectorAsNumpy(_BYTE, self.source.Offset(2 + 2 * slot))
        return [self._at(each, _EXPRESSIONS[code]) for each, code in zip(positions, codes, strict=True)]

    def _at(self, position: int, kind: str) -> Any:
        if kind == "text":
            return self.source.String(position).decode()
        return Table(kind, source=flatbuffers.Table(self.source.Bytes, self.source.Indirect(position)))


UNDEFINED = Table("undefined")
SPLIT, RENAME, FUSE = range(3)
"""The values of a split's `operation`."""


def write(root: Table) -> bytes:
    """Return the file of a changed root. The new tables go before the old file, into which they point."""
    old = root.source.Bytes + bytes(-len(root.source.Bytes) % 8)
    builder = flatbuffers.Builder()
    builder.Prep(8, 0)
    builder.CreateByteVector(old)

    def put(value: Any) -> Any:
        """Write a field's value, and return what the field then holds."""
        if isinstance(value, str):
            return builder.CreateString(value)
        if isinstance(value, list):
            offsets = list(map(put, value))
            builder.StartVector(4, len(offsets), 4)
            for each in reversed(offsets):
                builder.PrependUOffsetTRelative(each)
            return builder.EndVector()
        if not isinstance(value, Table):
            return value
        if value.source and not value.changes:
            return len(old) - value.source.Pos
        written = {name: put(each) for name, each in value.changes.items()}
        builder.StartObject(2 * len(slots := _slots(value.kind)))
        for name, (slot, kind) in slots.items():
            offset = value.source and value.source.Offset(4 + 2 * slot)
            if kind[0].isupper() and (name in written or offset):
                number = written[name] if name in written else getattr(value, name)
                getattr(builder, f"Prepend{kind}Slot")(slot, number, 0)
            elif name in written:
                builder.PrependUOffsetTRelativeSlot(slot, written[name], 0)
            elif offset:
                builder.PrependUOffsetTRelativeSlot(
                    slot, len(old) - value.source.Indirect(value.source.Pos + offset), 0
                )
            if kind == "expr":
                expression = value.changes.get(name) or getattr(value, name)
                builder.PrependUint8Slot(slot - 1, _EXPRESSIONS.index(expression.kind), 0)
            elif kind == "[expr]":
                codes = value.source.Indirect(value.source.Pos + value.source.Offset(2 + 2 * slot))
                builder.PrependUOffsetTRelativeSlot(slot - 1, len(old) - codes, 0)
        return builder.EndObject()

    builder.Finish(put(root), b"HLDE")
    return bytes(builder.Output())


@functools.cache
def _slots(kind: str) -> dict[str, tuple[int, str]]:
    """Return the slot and type of each field. An expression also takes the slot before its own, for its code."""
    found, slot = {}, -1
    for name, _, holds in (each.partition(":") for each in _FIELDS.get(kind, "").split()):
        slot += 2 if "expr" in holds else 1
        found[name] = slot, holds
    return found
