"""Attributes the bytes of an object to its functions: each has its code, its unwind entry and its exception table."""

import struct
import zlib
from collections import Counter, defaultdict, deque
from collections.abc import Iterator

from supersonic.protocol import Measurement
from supersonic_tasks.common.binary.objects import Object, Symbol


def measured(size: int, message: str = "", functions: Object | None = None) -> Measurement:
    """Return a size as a measurement, split by the `functions` of an object if one is given."""
    sites = {site_key(name): part for name, part in by_function(functions).items()} if functions else {}
    return Measurement(size, costs={"size": size}, message=message, sites=sites)


def site_key(function: str) -> str:
    """Return a short hash of a function's name.

    Each stored measurement lists every function, and C++ names are long.
    """
    return f"{zlib.crc32(function.encode()):x}"


def by_function(file: Object) -> dict[str, int]:
    """Return the bytes of each function. A function with several names is counted in full under each."""
    places: dict[tuple[int, int], list[Symbol]] = defaultdict(list)
    for each in file.symbols:
        if each.function and each.section:
            places[each.section.offset, each.address].append(each)
    sizes = {place: names[0].size for place, names in sorted(places.items())}
    # Unwind entries and exception tables are in the order of their functions, and an entry has its function's length.
    unmatched: dict[int, deque[tuple[int, int]]] = defaultdict(deque)
    for place, size in sizes.items():
        unmatched[size].append(place)
    tables = _exception_tables(file)
    for length, function_size, has_table in _unwind_entries(file):
        extra = length + (next(tables, 0) if has_table else 0)
        if unmatched[function_size]:
            sizes[unmatched[function_size].popleft()] += extra
    return {each.name: sizes[place] for place, names in places.items() for each in names}


def unwind_bytes_by_section(file: Object) -> Counter[int]:
    """Return the bytes of `.eh_frame` that describe the functions of each section, by that section's offset."""
    unmatched: dict[int, deque[int]] = defaultdict(deque)
    places = {(each.section.offset, each.address): each.size for each in file.symbols if each.function and each.section}
    for (offset, _), size in sorted(places.items()):
        unmatched[size].append(offset)
    found: Counter[int] = Counter()
    for length, function_size, _ in _unwind_entries(file):
        if unmatched[function_size]:
            found[unmatched[function_size].popleft()] += length
    return found


def _unwind_entries(file: Object) -> Iterator[tuple[int, int, bool]]:
    """Yield each `.eh_frame` entry's size, its function's size, and whether it names an exception table."""
    data = b"".join(file.bytes_of(each) for each in file.table if each.name == ".eh_frame")
    at, with_tables = 0, set()
    while at + 16 <= len(data):
        length, cie_pointer, _, function_size = struct.unpack_from(file.byte_order + "4I", data, at)
        if cie_pointer:
            yield length + 4, function_size, at + 4 - cie_pointer in with_tables
        elif b"L" in data[at + 9 : data.index(b"\0", at + 9)]:
            with_tables.add(at)
        at += length + 4


def _exception_tables(file: Object) -> Iterator[int]:
    """Yield the size of each exception table, in the file's order."""
    labels = [each for each in file.symbols if each.name.startswith("GCC_except_table") and each.section]
    starts = sorted(
        (each.section.offset + each.address, each.section.offset + each.section.size) for each in labels if each.section
    )
    for at, (start, end) in enumerate(starts):
        next_start = starts[at + 1][0] if at + 1 < len(starts) else end
        yield min(end, next_start) - start
