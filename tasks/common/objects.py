"""The size and the linking interface of an ELF object.

This runs on every evaluation, where pyelftools would cost as much as the compilation of a small file. The
tests hold it to pyelftools.
"""

import re
import struct
from collections.abc import Mapping
from dataclasses import dataclass

_SYMTAB, _NOBITS, _ALLOC = 2, 8, 2
_GLOBAL, _UNDEFINED = 1, 0
# What a code generator may call of its own accord, whatever the source says.
_RUNTIME = re.compile(
    r"mem(cpy|move|set|cmp)|_GLOBAL_OFFSET_TABLE_|__stack_chk_(fail|guard)|__aeabi_\w+"
    r"|__(u?(div|mod|divmod)|mul|ashl|ashr|lshr)[sdt]i[34]"
)
_HARDENING = re.compile(r"__\w+_chk(_fail)?")


@dataclass(frozen=True)
class Object:
    sections: Mapping[str, int]
    """Bytes of each allocated, file-backed section."""
    defined: frozenset[str]
    """Strong global symbols. Weak ones, such as inline functions, come and go with inlining."""
    needed: frozenset[str]

    @property
    def size(self) -> int:
        return sum(self.sections.values())

    def difference(self, baseline: "Object") -> str:
        """Say why this cannot stand in for the baseline, or nothing if it can."""
        if changed := self.defined ^ baseline.defined:
            return f"it differs from the baseline in defining {', '.join(sorted(changed))}"
        # Fortified calls depend on sizes that the optimiser works out, so a weaker pipeline can lose them.
        if lost := sorted(name for name in baseline.needed - self.needed if _HARDENING.fullmatch(name)):
            return f"it lacks the baseline's hardening by {', '.join(lost)}"
        new = sorted(name for name in self.needed - baseline.needed if not _RUNTIME.fullmatch(name))
        return f"it needs {', '.join(new)}, which the baseline does not" if new else ""


def read(data: bytes) -> Object:
    if data[:4] != b"\x7fELF":
        raise ValueError("the compiler's output is not an ELF object")
    wide, order = data[4] == 2, "<" if data[5] == 1 else ">"
    table, step, count, names = struct.unpack_from(order + ("40xQ10xHHH" if wide else "32xI10xHHH"), data)
    header = struct.Struct(order + ("IIQ8xQQI" if wide else "III4xIII"))
    # With 65,280 sections or more, the first header holds the count and the index of the names.
    *_, many, far = header.unpack_from(data, table)
    headers = [header.unpack_from(data, table + step * index) for index in range(count or many)]

    def text(section: int, offset: int) -> str:
        start = headers[section][3] + offset
        return data[start : data.index(b"\0", start)].decode(errors="replace")

    sections: dict[str, int] = {}
    defined: set[str] = set()
    needed: set[str] = set()
    for name, kind, flags, start, size, link in headers:
        if flags & _ALLOC and kind != _NOBITS:
            title = text(far if names == 0xFFFF else names, name)
            sections[title] = sections.get(title, 0) + size
        if kind == _SYMTAB:
            layout = order + ("IBxH16x" if wide else "I8xBxH")
            for symbol, info, section in struct.iter_unpack(layout, data[start : start + size]):
                if info >> 4 == _GLOBAL:
                    (needed if section == _UNDEFINED else defined).add(text(link, symbol))
    return Object(sections, frozenset(defined), frozenset(needed))
