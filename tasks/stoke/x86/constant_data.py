"""Reads the read-only data of a compiler's listing, such as its tables, and writes it again."""

import codecs
import functools
import re
from collections.abc import Iterable, Mapping

_SIZES = {"byte": 1, "short": 2, "value": 2, "long": 4, "quad": 8}
_LINE = re.compile(r'^(?:([\w.$]+):|\s*\.(\w+)[ \t]*("(?:[^"\\\n]|\\.)*"|[^#\n]*))', re.MULTILINE)
_NO_DATA = (
    *("size", "type", "align", "p2align", "globl", "weak", "hidden", "local", "comm", "lcomm"),
    *("ident", "addrsig", "addrsig_sym"),
)
_MOST_BYTES = 1 << 16


@functools.lru_cache(8)
def read(listing: str) -> Mapping[str, bytes]:
    """Return the bytes at each label of a read-only section. One that holds an address, or is weak, is left out."""
    found: dict[str, bytearray] = {}
    aliases, read_only, label = {}, False, ""
    for name, directive, operands in _LINE.findall(listing):
        if name:
            label = name if read_only else ""
            found[label] = bytearray()
        elif directive in ("section", "text", "data", "bss"):
            read_only, label = operands.startswith(".rodata"), ""
        elif directive == "set":
            alias, _, other = operands.replace(" ", "").partition(",")
            aliases[alias] = other
        elif label and directive not in _NO_DATA:
            try:
                found[label] += _bytes(directive, operands.strip())
            except (KeyError, ValueError, OverflowError):
                del found[label]
                label = ""
    for alias, other in aliases.items():
        name, _, offset = other.partition("+")
        if name in found and (offset or "0").isdecimal():
            found[alias] = found[name][int(offset or 0) :]
    # C++ makes a constant of an inline function weak too, but puts it in a group, and all its copies are equal.
    weak = set(re.findall(r"\.weak\s+(?!_Z)(\S+)", listing))
    return {name: bytes(data) for name, data in found.items() if data and name not in weak}


def written(constants: Iterable[tuple[str, bytes]]) -> str:
    """Return assembly that defines the constants, aligned for any vector."""
    lines = (f".section .rodata\n.p2align 6\n{name}:\n.byte {','.join(map(str, data))}\n" for name, data in constants)
    return "".join(lines)


def _bytes(directive: str, operands: str) -> bytes:
    if directive in ("ascii", "asciz", "string"):
        text = codecs.decode(operands[1:-1], "unicode_escape").encode("latin-1")
        return text if directive == "ascii" else text + b"\0"
    numbers = [int(each, 0) for each in operands.split(",")]
    if directive != "zero":
        size = _SIZES[directive]
        return b"".join((each % (1 << 8 * size)).to_bytes(size, "little") for each in numbers)
    count, value = (*numbers, 0)[:2]
    if count > _MOST_BYTES:
        raise ValueError(operands)
    return bytes([value % 256]) * count
