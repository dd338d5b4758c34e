"""Reads the sections of a WebAssembly module and, if it is an object, its symbols.

The format of an object is that of the WebAssembly tool conventions, in their "Linking" document.
"""

from typing import NamedTuple

MAGIC = b"\0asm"
CODE, DATA = ".text", ".data"
_HEADER = 8
_NAMES = (
    "", ".type", ".import", ".function", ".table", ".memory", ".global", ".export", ".start", ".element", CODE, DATA,
    ".data-count", ".tag",
)  # fmt: skip
_FUNCTION, _DATA, _SECTION = 0, 1, 3
_TABLE_IMPORT, _MEMORY_IMPORT = 1, 2
_SYMBOL_TABLE = 8
_WEAK_OR_LOCAL, _UNDEFINED, _OWN_NAME = 3, 0x10, 0x40


class Symbol(NamedTuple):
    name: str
    section: str
    strong: bool
    defined: bool
    start: int
    size: int


class Module(NamedTuple):
    content: bytes
    linked: bool
    sections: list[tuple[str, int, int]]
    """Each section's name, offset and size, with its heading. Together they cover the file."""
    symbols: list[Symbol]


class _Reader:
    def __init__(self, data: bytes) -> None:
        self.data, self.at = data, 0

    def number(self) -> int:
        """Read an unsigned LEB128 number."""
        value = shift = 0
        while True:
            byte, self.at = self.data[self.at], self.at + 1
            value, shift = value | (byte & 0x7F) << shift, shift + 7
            if byte < 0x80:
                return value

    def block(self) -> bytes:
        """Read a length, and that many bytes."""
        size = self.number()
        self.at += size
        return self.data[self.at - size : self.at]

    def name(self) -> str:
        return self.block().decode(errors="replace")


def read(data: bytes) -> Module:
    """Parse a module. Raise ValueError if it is damaged."""
    reader, sections, contents = _Reader(data), [(".header", 0, _HEADER)], dict[str, _Reader]()
    reader.at = _HEADER
    try:
        while (start := reader.at) < len(data):
            kind, content = reader.number(), _Reader(reader.block())
            name = _NAMES[kind] or content.name()
            sections.append((name, start, reader.at - start))
            contents[name] = content
        linked = "linking" not in contents
        return Module(data, linked, sections, [] if linked else _symbols(contents))
    except IndexError:
        raise ValueError("the WebAssembly module is damaged") from None


def _symbols(contents: dict[str, _Reader]) -> list[Symbol]:
    nothing, linking, symbols = b"\0", contents["linking"], []
    imports, bodies = _imports(contents.get(".import") or _Reader(nothing)), []
    code, table = contents.get(CODE) or _Reader(nothing), _Reader(nothing)
    for _ in range(code.number()):
        start = code.at
        code.block()
        bodies.append((start, code.at - start))
    linking.number()  # Its version.
    while linking.at < len(linking.data):
        kind, content = linking.number(), linking.block()
        table = _Reader(content) if kind == _SYMBOL_TABLE else table
    for _ in range(table.number()):
        kind, flags = table.number(), table.number()
        strong, defined = not flags & _WEAK_OR_LOCAL, not flags & _UNDEFINED
        if kind == _DATA:
            name = table.name()
            _, start, size = (table.number() if defined else 0 for _ in range(3))
            symbols.append(Symbol(name, DATA, strong, defined, start, size))
            continue
        index = table.number()
        name = table.name() if kind != _SECTION and (defined or flags & _OWN_NAME) else ""
        if kind == _FUNCTION:
            start, size = bodies[index - len(imports)] if defined else (0, 0)
            symbols.append(Symbol(name or imports[index], CODE, strong, defined, start, size))
    return symbols


def _imports(section: _Reader) -> list[str]:
    """Return the names of the imported functions, which come first among all the functions."""
    names = []
    for _ in range(section.number()):
        _, name, kind = section.name(), section.name(), section.number()
        if kind == _TABLE_IMPORT:
            section.number()  # The type of its elements.
        first = section.number()
        if kind == _FUNCTION:
            names.append(name)
            continue
        section.number()
        if kind in (_TABLE_IMPORT, _MEMORY_IMPORT) and first & 1:  # Its limits have a maximum.
            section.number()
    return names
