"""Lets runs of x86-64 functions share one entry of `.eh_frame`, with every row of their unwind tables kept.

An entry costs about 28 bytes before its first row, with its line in `.eh_frame_hdr`, and most functions of a program
built for size have fewer bytes of rows than that. In a shared entry, a function begins by restoring the state that the
entry began with. A function that has handlers keeps its own entry, since their table counts from the entry's start.
"""

import struct
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from supersonic_tasks.common.binary import objects, relocatable
from supersonic_tasks.common.binary.relocatable import Record, Relocatable, Relocation, Section, Symbol

MOST_BYTES = 256
"""Of rows in one shared entry. An unwinder reads them from the start, so this bounds its work for a frame."""
INDEX_BYTES, JOINT_BYTES = 8, 4
_ROWS_START = 17
_USUAL_BASE = b"\x01zR\0\x01\x78\x10\x01\x1b\x0c\x07\x08\x90\x01"
"""The CIE of a function without handlers: 32-bit relative addresses, and the frame as a call leaves it."""
_ADVANCE, _REMEMBER, _RESTORE = 0x40, b"\x0a", b"\x0b"
_OPERANDS = {0x06: 1, 0x07: 1, 0x08: 1, 0x09: 2, 0x0C: 2, 0x0D: 1, 0x0E: 1}
"""The numbers that follow each of the instructions that a shared entry may hold, beside those of one byte."""
_TRAP = b"\xcc"


def cost(section: Section, shared: bool) -> int:
    """Return the bytes that a section's unwind entries will add to a linked file, if entries are `shared` or not."""
    if shared and (found := _rows(section)):
        return len(found[0]) + JOINT_BYTES
    return sum(len(own.content) + INDEX_BYTES for _, own in section.unwind)


def shared(file: Relocatable, apart: Collection[str], folding: bool) -> Relocatable:
    """Join functions into larger sections, each with one entry. This changes the sections and symbols of `file`.

    The linker can no longer drop or fold one that is joined. So those with a name in `apart` stay as they are and, if
    it is `folding`, so do those that may have a twin.
    """
    if file.machine != objects.X86_64:
        return file
    described = {each.follows for each in file.sections if each.flags & relocatable.ALLOC}
    rows = {
        each: found
        for each in file.sections
        if each.name.startswith(".text.") and each.flags == relocatable.ALLOC | relocatable.EXECUTE
        if each not in described and not any(symbol.name in apart for symbol in each.symbols)
        if each.has_own_name and (found := _rows(each))
    }
    twins = _twins(file.sections) if folding else set()
    runs: list[list[Section]] = []
    room = 0
    for each in sorted((each for each in rows if each not in twins), key=lambda each: each.alignment):
        if (room := room - len(rows[each][0]) - JOINT_BYTES) < 0 or each.alignment != runs[-1][0].alignment:
            runs.append([])
            room = MOST_BYTES - len(rows[each][0])
        runs[-1].append(each)
    starts: dict[Symbol, tuple[Symbol, int]] = {}
    joined = {run[0]: _joined(run, rows, starts) for run in runs}
    gone = {each: joined[run[0]] for run in runs for each in run}
    sections = [joined.get(each, each) for each in file.sections if each in joined or each not in gone]

    def redirected(relocations: Iterable[Relocation]) -> list[Relocation]:
        return [
            Relocation(each.offset, each.kind, to[0], each.addend + to[1]) if (to := starts.get(each.symbol)) else each
            for each in relocations
        ]

    for each in sections:
        each.relocations, each.follows = (
            redirected(each.relocations),
            each.follows and gone.get(each.follows, each.follows),
        )
    return replace(file, sections=sections)


def _twins(sections: Sequence[Section]) -> set[Section]:
    """Return the code that may be folded: it has the bytes of other code, and refers to things that are alike."""
    kinds: dict[Section, object] = {each: each.content for each in sections}
    for _ in range(3):
        numbers: dict[object, int] = {}
        alike = {each: numbers.setdefault(kind, len(numbers)) for each, kind in kinds.items()}
        kinds = {
            each: (
                number,
                *((alike[to], by.addend) if (to := by.symbol.section) else by.symbol.name for by in each.relocations),
            )
            if each.flags & relocatable.ALLOC and not each.flags & relocatable.WRITE
            else each
            for each, number in alike.items()
        }
    counts = Counter(kinds.values())
    return {each for each, kind in kinds.items() if counts[kind] > 1}


def _joined(
    run: Sequence[Section], rows: dict[Section, tuple[bytes, int]], starts: dict[Symbol, tuple[Symbol, int]]
) -> Section:
    """Put sections one after another. Add to `starts` where each of their section symbols now is."""
    first, (base, model) = run[0], run[0].unwind[0]
    whole = Section(first.name, first.kind, first.flags, first.alignment, 0, 0, b"")
    whole.symbols.append(own := Symbol("", relocatable.SECTION_SYMBOL, 0, whole, 0, 0))
    code, program, reached, changed = bytearray(), bytearray(_REMEMBER), 0, False
    for each in run:
        code += _TRAP * (-len(code) % max(each.alignment, 1))
        at, (instructions, length) = len(code), rows[each]
        if changed or instructions:
            program += _advance(at - reached) + (_RESTORE + _REMEMBER) * changed + instructions
            reached, changed = at + length, bool(instructions)
        whole.relocations += (Relocation(at + by.offset, *by[1:]) for by in each.relocations)
        for symbol in each.symbols:
            if symbol.kind == relocatable.SECTION_SYMBOL:
                starts[symbol] = own, at
            else:
                symbol.section, symbol.value = whole, symbol.value + at
                whole.symbols.append(symbol)
        code += each.content
    program += bytes(-(_ROWS_START + len(program)) % 4)
    entry = struct.pack("<IIIIB", _ROWS_START - 4 + len(program), 0, 0, len(code), 0) + program
    whole.unwind = [(base, Record(entry, (model.relocations[0]._replace(symbol=own, addend=0),)))]
    whole.content, whole.size = bytes(code), len(code)
    return whole


def _advance(distance: int) -> bytes:
    if distance < _ADVANCE:
        return bytes([_ADVANCE | distance]) if distance else b""
    opcode = 2 if distance < 1 << 8 else 3 if distance < 1 << 16 else 4
    return bytes([opcode]) + distance.to_bytes(1 << (opcode - 2), "little")


def _rows(section: Section) -> tuple[bytes, int] | None:
    """Return the instructions of a function's entry and the offset of its last row, or None if it cannot be shared."""
    if len(section.unwind) != 1:
        return None
    base, own = section.unwind[0]
    data, start = own.content, own.relocations[0]
    if base.content[8:].rstrip(b"\0") != _USUAL_BASE or start.addend or start.symbol.value or own.relocations[1:]:
        return None
    if struct.unpack_from("<I", data, 12)[0] != section.size:
        return None
    at, reached = _ROWS_START, 0
    while at < len(data) and (opcode := data[at]):
        at, numbers = at + 1, 0
        if opcode & 0xC0 == _ADVANCE:
            reached += opcode & 0x3F
        elif opcode & 0xC0:
            numbers = opcode & 0xC0 == 0x80
        elif 2 <= opcode <= 4:
            width = 1 << (opcode - 2)
            reached, at = reached + int.from_bytes(data[at : at + width], "little"), at + width
        elif not (numbers := _OPERANDS.get(opcode, 0)):
            return None
        for _ in range(numbers):
            at = relocatable.read_number(data, at)[1]
    return None if any(data[at:]) or reached > section.size else (data[_ROWS_START:at], reached)
