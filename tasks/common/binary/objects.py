"""Reads the sections, symbols and kinds of relocation of an ELF file, and gives a WebAssembly module the same form.

This runs on every evaluation, where pyelftools would cost as much as the compilation of a small file. The tests compare
it with pyelftools.
"""

import functools
import hashlib
import re
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from supersonic_tasks.common.binary import wasm

MAGIC = b"\x7fELF"
X86, ARM, X86_64, AARCH64, RISCV = 3, 40, 62, 183, 243
WASM = -1
_PROGBITS, _SYMTAB, _STRTAB, _RELA, _NOBITS, _REL, _DYNSYM, _SYMTAB_INDICES = 1, 2, 3, 4, 8, 9, 11, 18
_WRITE, _ALLOC, _EXECUTE = 1, 2, 4
_GLOBAL, _FUNCTION = 1, 2
_FEATURES_OF_ALL_CODE = 0xC0000000, 0xC0000002
_UNDEFINED, _RESERVED, _EXTENDED = 0, 0xFF00, 0xFFFF
# What a code generator may call of its own accord, whatever the source says.
_RUNTIME = re.compile(
    r"mem(cpy|move|set|cmp)|_GLOBAL_OFFSET_TABLE_|__stack_chk_(fail|guard)|__aeabi_\w+"
    r"|__(u?(div|mod|divmod)|mul|ashl|ashr|lshr)[sdt]i[34]|__riscv_(save|restore)_\d+|__gnu_thumb1_case_\w+"
)
_LABEL_NUMBER = re.compile(r"^(\.L.*?)(\.\d+)+$")
_HARDENING = re.compile(r"__\w+_chk(_fail)?")


class Section(NamedTuple):
    name: str
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int

    @property
    def allocated(self) -> bool:
        return bool(self.flags & _ALLOC)

    @property
    def executable(self) -> bool:
        return bool(self.flags & _EXECUTE)


class Symbol(NamedTuple):
    name: str
    function: bool
    strong: bool
    """Whether it is global and not weak."""
    defined: bool
    section: Section | None
    address: int
    size: int
    local: bool = False


@dataclass(frozen=True)
class Object:
    """A parsed ELF file: an object or, if `linked`, a program or shared library."""

    content: bytes
    machine: int
    linked: bool
    table: tuple[Section, ...]
    symbols: tuple[Symbol, ...]

    @functools.cached_property
    def sections(self) -> Mapping[str, int]:
        """Bytes of each allocated, file-backed section."""
        sizes: dict[str, int] = {}
        for each in self.table:
            if each.allocated and each.kind != _NOBITS:
                sizes[each.name] = sizes.get(each.name, 0) + each.size
        return sizes

    @property
    def size(self) -> int:
        return sum(self.sections.values())

    @property
    def code_size(self) -> int:
        return sum(each.size for each in self.table if each.executable)

    @functools.cached_property
    def loaded(self) -> list[tuple[str, int, bytes]]:
        """The name, address and bytes of each loaded section, but for the build ID, which hashes the others too."""
        counted = self.sections.keys() - {".note.gnu.build-id"}
        return [(each.name, each.address, self.bytes_of(each)) for each in self.table if each.name in counted]

    @property
    def digest(self) -> str:
        """A hash of all that is loaded. Stripping the file does not change it."""
        return hashlib.sha256(repr(self.loaded).encode()).hexdigest()[:16]

    @property
    def code_digest(self) -> str:
        """A hash of its instructions, which does not follow its data. A version stamp or `-g` does not change it.

        In a linked file the instructions hold the data's addresses, so there only each function's size counts.
        """
        functions = sorted((each.name, each.size) for each in self.symbols if each.function and each.defined)
        code = [self.bytes_of(each) for each in self.table if each.executable and not self.linked]
        return hashlib.sha256(repr((functions, sorted(self.needed), code)).encode()).hexdigest()[:16]

    @property
    def address_format(self) -> str:
        """The `struct` format of an address."""
        return "Q" if _layout(self.content)[0] else "I"

    @property
    def byte_order(self) -> str:
        """The byte order, as a prefix for `struct` formats."""
        return _layout(self.content)[1]

    @property
    def has_code(self) -> bool:
        return any(each.executable and each.size for each in self.table)

    @functools.cached_property
    def defined(self) -> frozenset[str]:
        """The strong global symbols that it defines. Weak ones, such as inline functions, vary with inlining."""
        return frozenset(each.name for each in self.symbols if each.strong and each.defined)

    @functools.cached_property
    def needed(self) -> frozenset[str]:
        """The strong global symbols that it uses and does not define."""
        return frozenset(each.name for each in self.symbols if each.strong and not each.defined)

    @property
    def resolved(self) -> frozenset[str]:
        """The functions that a linked file holds, or that its linker found in a shared library.

        A symbol that nothing defined has no type, so one that a link was allowed to leave open is not among them.
        """
        held = (each for each in self.symbols if each.defined)
        return frozenset(each.name for each in (*held, *self._dynamic) if each.function)

    @property
    def exported(self) -> frozenset[str]:
        """The symbols that a linked file offers to others at run time."""
        return frozenset(each.name for each in self._dynamic if each.defined)

    @functools.cached_property
    def _dynamic(self) -> list[Symbol]:
        tables = (_symbols(self.content, self.table, each) for each in self.table if each.kind == _DYNSYM)
        return [symbol for each in tables for symbol in each]

    @property
    def properties(self) -> bytes:
        """The note that tells the linker and loader which protections all the code has."""
        return b"".join(self.bytes_of(each) for each in self.table if each.name == ".note.gnu.property")

    @property
    def protections(self) -> list[bytes]:
        """The part of `properties` that every linker keeps: the protections that all the code has."""
        heads = (struct.pack(f"{self.byte_order}II", kind, 4) for kind in _FEATURES_OF_ALL_CODE)
        return [self.properties.partition(head)[2][:4].strip(b"\0") for head in heads]

    @functools.cached_property
    def relocations(self) -> frozenset[tuple[bool, int]]:
        """Each type of relocation in loaded memory, and whether that memory is writable."""
        is_64_bit, order = _layout(self.content)
        kinds = set()
        for each in self.table:
            if each.kind in (_REL, _RELA) and (each.allocated or self.table[each.info].allocated):
                word = "Q" if is_64_bit else "I"
                entries = struct.iter_unpack(order + word * (3 if each.kind == _RELA else 2), self.bytes_of(each))
                writable, mask = bool(self.table[each.info].flags & _WRITE), 0xFFFFFFFF if is_64_bit else 0xFF
                kinds |= {(writable, entry[1] & mask) for entry in entries}
        return frozenset(kinds)

    def bytes_of(self, section: Section) -> bytes:
        return self.content[section.offset : section.offset + section.size]

    def same_as(self, other: "Object") -> bool:
        """Return whether the two differ at most in the numbers of their `.L` labels, which no linked file holds."""
        return self.content == other.content or self._without_label_numbers() == other._without_label_numbers()

    def _without_label_numbers(self) -> object:
        sections = [
            (each.name, each.kind, each.flags, each.size if each.kind == _NOBITS else self.bytes_of(each))
            for each in self.table
            if each.kind not in (_SYMTAB, _STRTAB)
        ]
        symbols = [each._replace(name=_LABEL_NUMBER.sub(r"\1", each.name), section=None) for each in self.symbols]
        return sections, symbols, [each.section and each.section.name for each in self.symbols]

    def difference(self, baseline: "Object", resolved: frozenset[str] = frozenset()) -> str:
        """Return why this object would not link as the baseline does, or "" if it would.

        `resolved` names the functions that its link is known to find.
        """
        if changed := self.defined ^ baseline.defined:
            return f"it differs from the baseline in defining {', '.join(sorted(changed))}"
        if lost := self.lost_hardening(baseline):
            return lost
        new = sorted(name for name in self.needed - baseline.needed - resolved if not _RUNTIME.fullmatch(name))
        return f"it needs {', '.join(new)}, which the baseline does not" if new else ""

    def lost_hardening(self, baseline: "Object") -> str:
        """Name the fortified calls that only the baseline has. They depend on sizes that the optimiser works out."""
        own, other = ({each.name.partition("@")[0] for each in file.symbols} for file in (self, baseline))
        lost = sorted(filter(_HARDENING.fullmatch, other - own))
        return f"it lacks the baseline's hardening by {', '.join(lost)}" if lost else ""


def read(data: bytes) -> Object:
    """Parse an ELF file or a WebAssembly module. Raise ValueError if the data is neither."""
    if data.startswith(wasm.MAGIC):
        return _from_wasm(wasm.read(data))
    if not data.startswith(MAGIC):
        raise ValueError("the compiler's output is not an ELF object")
    kind, machine = struct.unpack_from(_layout(data)[1] + "16xHH", data)
    table = _sections(data)
    symbols = tuple(symbol for each in table if each.kind == _SYMTAB for symbol in _symbols(data, table, each))
    return Object(data, machine, kind != 1, table, symbols)


def _from_wasm(module: wasm.Module) -> Object:
    """All of a linked module is shipped, so all of it counts. Of an object, only code and data do."""
    table = []
    for name, offset, size in module.sections:
        flags = {wasm.CODE: _ALLOC | _EXECUTE, wasm.DATA: _ALLOC}.get(name, _ALLOC if module.linked else 0)
        table.append(Section(name, _PROGBITS, flags, 0, offset, size, 0, 0))
    by_name = {each.name: each for each in table}
    symbols = tuple(
        Symbol(name, section == wasm.CODE, strong, defined, by_name.get(section) if defined else None, start, size)
        for name, section, strong, defined, start, size in module.symbols
    )
    return Object(module.content, WASM, module.linked, tuple(table), symbols)


def _layout(data: bytes) -> tuple[bool, str]:
    """Return whether the file is 64-bit, and its byte order."""
    return data[4] == 2, "<" if data[5] == 1 else ">"


def _text(data: bytes, start: int) -> str:
    return data[start : data.index(b"\0", start)].decode(errors="replace")


def _sections(data: bytes) -> tuple[Section, ...]:
    is_64_bit, order = _layout(data)
    start, step, count, names = struct.unpack_from(order + ("40xQ10xHHH" if is_64_bit else "32xI10xHHH"), data)
    if not start:
        return ()
    header = struct.Struct(order + ("IIQQQQII" if is_64_bit else "8I"))
    # With 65,280 sections or more, the first header holds the count and the index of the names.
    *_, extended_count, extended_names, _ = header.unpack_from(data, start)
    headers = [header.unpack_from(data, start + step * index) for index in range(count or extended_count)]
    strings = headers[extended_names if names == _EXTENDED else names][4]
    return tuple(Section(_text(data, strings + name), *rest) for name, *rest in headers)


def _symbols(data: bytes, table: tuple[Section, ...], listing: Section) -> list[Symbol]:
    is_64_bit, order = _layout(data)
    rows = struct.iter_unpack(
        order + ("IBxHQQ" if is_64_bit else "IIIBxH"), data[listing.offset : listing.offset + listing.size]
    )
    indices = next((each.offset for each in table if each.kind == _SYMTAB_INDICES), 0)
    symbols = []
    for number, row in enumerate(rows):
        name, info, index, address, size = row if is_64_bit else (row[0], row[3], row[4], row[1], row[2])
        section = table[index] if _UNDEFINED < index < _RESERVED else None
        if index == _EXTENDED:
            section = table[struct.unpack_from(order + "I", data, indices + 4 * number)[0]]
        symbol_name = _text(data, table[listing.link].offset + name)
        function, strong = info & 15 == _FUNCTION, info >> 4 == _GLOBAL
        symbols.append(
            Symbol(symbol_name, function, strong, index != _UNDEFINED, section, address, size, info >> 4 == 0)
        )
    return symbols
