"""Sums the bytes of objects as a link would: of the COMDAT groups that have one name, it keeps only the first."""

import struct
from collections.abc import Iterable

from supersonic_tasks.common.binary.objects import Object
from supersonic_tasks.llvm.clang import sizes

_GROUP, _IS_COMDAT = 17, 1


def total_size(files: Iterable[Object]) -> int:
    total, seen = 0, set[str]()
    for file in files:
        groups = _groups(file)
        total += file.size - sum(size for name, size in groups.items() if name in seen)
        seen.update(groups)
    return total


def _groups(file: Object) -> dict[str, int]:
    """Return the bytes of each COMDAT group, with the unwind entries of its functions, which lie outside it."""
    unwinding, groups = sizes.unwind_bytes_by_section(file), {}
    for group in (each for each in file.table if each.kind == _GROUP):
        flags, *members = (number for (number,) in struct.iter_unpack(file.byte_order + "I", file.bytes_of(group)))
        if flags & _IS_COMDAT:
            sections = [file.table[each] for each in members if file.table[each].name in file.sections]
            groups[file.symbols[group.info].name] = sum(each.size + unwinding[each.offset] for each in sections)
    return groups
