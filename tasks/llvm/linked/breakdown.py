"""Says where a linked file's bytes went, as lines for the report."""

import re
import struct
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from supersonic_tasks.common.binary.objects import Object

SHOWN = 15
"""A list shows this many of the largest changes in each direction."""
Sides = tuple[Sequence[Object], Sequence[Object]]


def lines(files: Sides, functions: Sides, frames: tuple[dict[str, int], dict[str, int]]) -> list[str]:
    """Compare two builds: the sections of their files, the functions of those with symbols, and the frames in both."""
    both = frames[0].keys() & frames[1].keys()
    return [
        *_changes("Bytes by section", *(sum((Counter(each.sections) for each in side), Counter()) for side in files)),
        *_changes("Bytes of code by function", *map(_code, functions)),
        *_changes("Stack frames", *({name: each[name] for name in both} for each in frames)),
    ]


def frames_reported(reports: Iterable[Path]) -> dict[str, int]:
    """Read the files that `-fstack-usage` writes. Of functions with one name, the largest frame counts."""
    text = "".join(each.read_text(errors="replace") for each in reports)
    found = re.findall(r"^.*?(?::\d+)*:((?:::|[^:\t\n])+)\t(\d+)\t", text, re.M)
    return {name: int(size) for name, size in sorted(found, key=lambda each: int(each[1]))}


def _changes(title: str, before: Mapping[str, int], after: Mapping[str, int]) -> Iterator[str]:
    changes = sorted((after.get(name, 0) - before.get(name, 0), name) for name in {*before, *after})
    smaller, larger = [each for each in changes if each[0] < 0], [each for each in changes if each[0] > 0]
    if smaller or larger:
        yield from ("", f"{title}: {len(smaller)} smaller, {len(larger)} larger")
    for change, name in (*smaller[:SHOWN], *larger[-SHOWN:]):
        yield f"{before.get(name, 0):>9} {after.get(name, 0):>9} {change:>+8}  {name}"


def _code(files: Sequence[Object]) -> dict[str, int]:
    return {each.name: each.size for file in files for each in file.symbols if each.function and each.section}


def frames_in(file: Object) -> dict[str, int]:
    """Read `.stack_sizes`. Each entry is a function's address, and then its frame's size as a ULEB128 number."""
    data = b"".join(file.bytes_of(each) for each in file.table if each.name == ".stack_sizes")
    address, sizes, at = struct.Struct(file.byte_order + file.address_format), {}, 0
    while at < len(data):
        (start,), at, size, shift = address.unpack_from(data, at), at + address.size, 0, 0
        while data[at] & 0x80:
            size, shift, at = size | (data[at] & 0x7F) << shift, shift + 7, at + 1
        sizes[start], at = size | data[at] << shift, at + 1
    return {each.name: sizes[each.address] for each in file.symbols if each.function and each.address in sizes}
