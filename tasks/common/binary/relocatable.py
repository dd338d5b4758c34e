"""Reads a little-endian ELF object into sections that refer to each other, and writes such sections as a new object.

Nothing in this form has an index, so sections of several objects can be put together. Each entry of `.eh_frame` is kept
with the code that it describes. Section groups are dissolved, as lld does with those of LTO's output.
"""

import struct
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

SYMTAB, STRTAB, RELA, NOBITS, REL, GROUP, SYMTAB_INDICES = 2, 3, 4, 8, 9, 17, 18
ADDRSIG, CALL_GRAPH = 0x6FFF4C03, 0x6FFF4C09
WRITE, ALLOC, EXECUTE, MERGE, INFO_LINK, LINK_ORDER, IN_GROUP = 1, 2, 4, 0x10, 0x40, 0x80, 0x200
STRINGS, RETAIN, EXCLUDE = 0x20, 0x200000, 0x80000000
FUNCTION_SYMBOL, SECTION_SYMBOL = 2, 3
_RESERVED, _EXTENDED = 0xFF00, 0xFFFF
_UNWIND = ".eh_frame"


@dataclass(eq=False, slots=True)
class Symbol:
    name: str
    info: int
    other: int
    section: "Section | None"
    value: int
    size: int
    special: int = 0
    """The reserved section number of an absolute or common symbol."""
    significant: bool = False
    """Whether its address may be compared, so that `--icf=safe` must not fold it."""

    @property
    def local(self) -> bool:
        return self.info >> 4 == 0

    @property
    def kind(self) -> int:
        return self.info & 15


class Relocation(NamedTuple):
    offset: int
    kind: int
    symbol: Symbol
    addend: int


class Record(NamedTuple):
    """An entry of `.eh_frame`: a function's FDE, or the CIE that it builds on."""

    content: bytes
    relocations: tuple[Relocation, ...]


@dataclass(eq=False, slots=True)
class Section:
    name: str
    kind: int
    flags: int
    alignment: int
    entry_size: int
    size: int
    content: bytes
    follows: "Section | None" = None
    """The section that it describes and must be ordered with, as `.ARM.exidx` does."""
    relocations: list[Relocation] = field(default_factory=list)
    symbols: list[Symbol] = field(default_factory=list)
    unwind: list[tuple[Record, Record]] = field(default_factory=list)
    """The CIE and FDE of each function in it."""

    @property
    def has_own_name(self) -> bool:
        """Whether the compiler named it after a symbol in it, and so the source did not ask for it."""
        return any(each.name and self.name.endswith(f".{each.name}") for each in self.symbols)

    def references(self) -> Iterator[Relocation]:
        """Yield its own relocations, and those of its unwind entries."""
        yield from self.relocations
        for records in self.unwind:
            for each in records:
                yield from each.relocations


@dataclass(frozen=True)
class Relocatable:
    header: bytes
    sections: Sequence[Section]
    loose: Sequence[Symbol]
    """The symbols that are in no section: undefined, absolute and common ones."""
    explicit_addends: bool
    unwind_kind: int

    @property
    def machine(self) -> int:
        return int.from_bytes(self.header[18:20], "little")


class _Layout:
    def __init__(self, header: bytes, explicit_addends: bool = True) -> None:
        if header[5] != 1:
            raise ValueError("its processor is big-endian")
        self.wide = header[4] == 2
        word = "Q" if self.wide else "I"
        self.table_at, self.count_at = (40, 60) if self.wide else (32, 48)
        self.word, self.type_bits = struct.Struct(f"<{word}"), 32 if self.wide else 8
        self.section = struct.Struct(f"<II{word * 4}II{word * 2}")
        self.symbol = struct.Struct("<IBBHQQ" if self.wide else "<IIIBBH")
        self.relocation = struct.Struct(f"<{word * 2}{word.lower() * explicit_addends}")


def read(data: bytes) -> Relocatable:
    layout = _Layout(data)
    (start,), (count, names) = (
        layout.word.unpack_from(data, layout.table_at),
        struct.unpack_from("<HH", data, layout.count_at),
    )
    first = layout.section.unpack_from(data, start)  # It holds the two numbers if they need more than 16 bits.
    headers = list(layout.section.iter_unpack(data[start : start + (count or first[5]) * layout.section.size]))
    strings = headers[first[6] if names == _EXTENDED else names][4]
    sections = [
        Section(
            _text(data, strings + name),
            kind,
            flags & ~IN_GROUP,
            align,
            step,
            size,
            data[at : at + size * (kind != NOBITS)],
        )
        for name, kind, flags, _, at, size, _, _, align, step in headers
    ]
    table = next(at for at, each in enumerate(sections) if each.kind == SYMTAB)
    symbols = list(_symbols(layout, sections[table].content, sections[headers[table][6]].content, sections))
    for section, (*_, link, info, _, _) in zip(sections, headers, strict=True):
        if section.kind in (REL, RELA):
            rows, mask = (
                _Layout(data, section.kind == RELA).relocation.iter_unpack(section.content),
                (1 << layout.type_bits) - 1,
            )
            sections[info].relocations = [
                Relocation(row[0], row[1] & mask, symbols[row[1] >> layout.type_bits], row[2] if row[2:] else 0)
                for row in rows
            ]
        elif section.kind == ADDRSIG:
            at = 0
            while at < section.size:
                number, at = read_number(section.content, at)
                symbols[number].significant = True
        elif section.flags & LINK_ORDER and link:
            section.follows = sections[link]
    unwind = [each for each in sections if each.name == _UNWIND]
    for each in unwind:
        _hand_out_unwind(each)
    made_afresh = 0, SYMTAB, STRTAB, RELA, REL, GROUP, SYMTAB_INDICES, ADDRSIG, CALL_GRAPH
    return Relocatable(
        data[: layout.count_at + 4],
        [each for each in sections if each.kind not in made_afresh and each.name != _UNWIND],
        [each for each in symbols[1:] if not each.section],
        all(each.kind != REL for each in sections),
        unwind[0].kind if unwind else 1,
    )


def write(file: Relocatable) -> bytes:
    """Return the bytes of an object. Each relocation's symbol must be in one of its sections, or be loose."""
    layout, sections = _Layout(file.header, file.explicit_addends), [*file.sections, *_unwind_section(file)]
    numbers = {each: at for at, each in enumerate(sections, 1)}
    symbols = sorted(
        [*file.loose, *(each for section in sections for each in section.symbols)], key=lambda each: not each.local
    )
    places = {each: at for at, each in enumerate(symbols, 1)}
    table = len(sections) + 1
    body, strings, rows = bytearray(file.header), bytearray(1), [[0] * 10]

    def name_at(name: str) -> int:
        at = len(strings)
        strings.extend(name.encode(errors="surrogateescape") + b"\0")
        return at if name else 0

    def add(name: str, kind: int, flags: int, content: bytes, link: int = 0, info: int = 0, step: int = 0) -> list[int]:
        body.extend(bytes(-len(body) % 8))
        rows.append([name_at(name), kind, flags, 0, len(body), len(content), link, info, layout.word.size, step])
        body.extend(content)
        return rows[-1]

    for each in sections:
        row = add(
            each.name,
            each.kind,
            each.flags,
            each.content,
            numbers[each.follows] if each.follows else 0,
            0,
            each.entry_size,
        )
        row[5], row[8] = each.size, each.alignment
    indices = [numbers[each.section] if each.section else 0 for each in symbols]
    entries = bytearray(layout.symbol.size)
    for symbol, index in zip(symbols, indices, strict=True):
        about = symbol.info, symbol.other, symbol.special or (index if index < _RESERVED else _EXTENDED)
        extent = symbol.value, symbol.size
        entries += layout.symbol.pack(name_at(symbol.name), *((*about, *extent) if layout.wide else (*extent, *about)))
    add(".symtab", SYMTAB, 0, bytes(entries), table + 1, 1 + sum(each.local for each in symbols), layout.symbol.size)
    names = add(".strtab", STRTAB, 0, b"")
    if table > _RESERVED:
        add(".symtab_shndx", SYMTAB_INDICES, 0, struct.pack(f"<{len(symbols) + 1}I", 0, *indices), table, 0, 4)
    add(
        ".llvm_addrsig",
        ADDRSIG,
        EXCLUDE,
        b"".join(_number(places[each]) for each in symbols if each.significant),
        table,
    )
    (prefix, kind), fields = ((".rela", RELA) if file.explicit_addends else (".rel", REL)), 2 + file.explicit_addends
    for each in (each for each in sections if each.relocations):
        packed = b"".join(
            layout.relocation.pack(*(at, places.get(symbol, 0) << layout.type_bits | how, addend)[:fields])
            for at, how, symbol, addend in each.relocations
        )
        add(prefix + each.name, kind, INFO_LINK, packed, table, numbers[each], layout.relocation.size)
    names[4:6] = len(body), len(strings)
    body += strings + bytes(-(len(body) + len(strings)) % 8)
    counts = len(rows), table + 1
    if len(rows) >= _RESERVED:
        rows[0][5:7], counts = counts, (0, _EXTENDED)
    layout.word.pack_into(body, layout.table_at, len(body))
    struct.pack_into("<HH", body, layout.count_at, *counts)
    return bytes(body) + b"".join(layout.section.pack(*row) for row in rows)


def read_number(data: bytes, at: int) -> tuple[int, int]:
    """Read an unsigned LEB128 number, and return it with the place after it."""
    number = shift = 0
    while data[at] & 0x80:
        number, shift, at = number | (data[at] & 0x7F) << shift, shift + 7, at + 1
    return number | data[at] << shift, at + 1


def _number(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _number(value >> 7)


def _text(data: bytes, start: int) -> str:
    return data[start : data.index(b"\0", start)].decode(errors="surrogateescape")


def _symbols(layout: _Layout, table: bytes, strings: bytes, sections: Sequence[Section]) -> Iterator[Symbol]:
    extended = b"".join(each.content for each in sections if each.kind == SYMTAB_INDICES)
    for at, row in enumerate(layout.symbol.iter_unpack(table)):
        name, info, other, index, value, size = row if layout.wide else (row[0], *row[3:], *row[1:3])
        symbol = Symbol(_text(strings, name), info, other, None, value, size)
        if _RESERVED <= index < _EXTENDED:
            symbol.special = index
        elif index:
            symbol.section = sections[struct.unpack_from("<I", extended, 4 * at)[0] if index == _EXTENDED else index]
            symbol.section.symbols.append(symbol)
        yield symbol


def _hand_out_unwind(table: Section) -> None:
    waiting, bases, at = sorted(table.relocations, key=lambda each: -each.offset), dict[int, Record](), 0
    while at + 8 <= table.size:
        length, back = struct.unpack_from("<II", table.content, at)
        own = []
        while waiting and waiting[-1].offset < at + 4 + length:
            own.append(_moved(waiting.pop(), -at))
        record = Record(table.content[at : at + 4 + length], tuple(own))
        if not back:
            bases[at] = record
        elif not own or not own[0].symbol.section or any(each.symbol.section is table for each in own):
            raise ValueError("it has an unwind entry of a form that is not known")
        else:
            own[0].symbol.section.unwind.append((bases[at + 4 - back], record))
        at += 4 + length


def _unwind_section(file: Relocatable) -> Iterable[Section]:
    content, relocations, bases = bytearray(), list[Relocation](), dict[Record, int]()
    for base, own in (records for section in file.sections for records in section.unwind):
        for record in [own] if base in bases else [base, own]:
            bases.setdefault(base, len(content))
            relocations += (_moved(each, len(content)) for each in record.relocations)
            content += record.content
        at = len(content) - len(own.content) + 4
        struct.pack_into("<I", content, at, at - bases[base])
    size = _Layout(file.header).word.size
    made = Section(_UNWIND, file.unwind_kind, ALLOC, size, 0, len(content), bytes(content), None, relocations)
    return [made] if content else []


def _moved(relocation: Relocation, distance: int) -> Relocation:
    return Relocation(relocation.offset + distance, *relocation[1:])
