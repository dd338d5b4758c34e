"""Reads a memory operand as a lookup in a small constant table."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from supersonic_tasks.stoke.x86.forms import Unreadable
from supersonic_tasks.stoke.x86.reader import Statement
from supersonic_tasks.stoke.x86.registers import PARTS, SUFFIX

MAX_ENTRIES = 256
_OPERAND = re.compile(r"(?:(-?\d+)\+)?([A-Za-z_.][\w.$]*)?([-+]?\d+)?\((%\w+)?(?:,(%\w+)(?:,([1248]))?)?\)")
_WIDTHS = {letter: width for width, letter in SUFFIX.items()}
_UNSUFFIXED = re.compile(r"cmov(n?[bl]|n?[^bl]+)|sub|shl|sbb|imul|mul|rol")


@dataclass(frozen=True)
class Address:
    """A place in a constant, to which `scale` times the register `index` is added, if there is one."""

    symbol: str
    offset: int
    index: str = ""
    scale: int = 1


def address(operand: str, constants: Mapping[str, bytes], held: Callable[[str], Address | None]) -> Address | None:
    """Return the address in a constant that an operand stands for, if any. `held` gives that in a register."""
    if not (found := _OPERAND.fullmatch(operand.replace(" ", ""))):
        return None
    before, symbol, after, base, index, scale = found.groups("")
    terms = [(each[1:], int(factor or 1)) for each, factor in ((base, ""), (index, scale)) if each not in ("", "%rip")]
    if any(PARTS.get(name, ("", 0))[1] != 64 for name, _ in terms):
        return None
    origins = [Address(symbol, 0)] if symbol else []
    origins += filter(None, (held(name) for name, factor in terms if factor == 1))
    others = [(name, factor) for name, factor in terms if factor != 1 or not held(name)]
    if len(origins) != 1 or origins[0].symbol not in constants or len(others) > 1:
        return None
    offset = origins[0].offset + int(before or 0) + int(after or 0)
    return Address(origins[0].symbol, offset, *(others[0] if others else ("", 1)))


def width_read(statement: Statement) -> int:
    """Return how many bits a statement reads from its memory operand."""
    if found := re.fullmatch(r"mov[sz]([bwl])[wlq]", statement.mnemonic):
        return _WIDTHS[found[1]]
    if statement.mnemonic[-1] in _WIDTHS and not _UNSUFFIXED.fullmatch(statement.mnemonic):
        return _WIDTHS[statement.mnemonic[-1]]
    return PARTS.get(statement.operands[-1][1:], ("", 64))[1]


def entries(data: bytes, place: Address, width: int) -> tuple[int, tuple[int, ...]]:
    """Return the least index that stays within a constant, and the values that are read from that index on."""
    size, first = width // 8, -(place.offset // place.scale) if place.index else 0
    starts = range(place.offset + first * place.scale, len(data) - size + 1, place.scale)
    starts = starts if place.index else starts[:1]
    if not starts or starts[0] < 0:
        raise Unreadable("a memory access outside a table")
    if len(starts) > MAX_ENTRIES:
        raise Unreadable(f"a table of more than {MAX_ENTRIES} entries")
    return first, tuple(int.from_bytes(data[at : at + size], "little") for at in starts)
