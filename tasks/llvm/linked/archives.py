"""Replaces members of a static archive."""

import struct
from collections.abc import Iterator, Mapping

MAGIC, THIN_MAGIC = b"!<arch>\n", b"!<thin>\n"
_HEADER = 60
_SIZE = slice(48, 58)
_INDEXES = {b"/": ">I", b"/SYM64/": ">Q"}
"""The names of the index of symbols, each with the format of its numbers."""


def contents(archive: bytes) -> set[bytes]:
    return {content for _, _, content in _members(archive)}


def replaced(archive: bytes, replacements: Mapping[bytes, bytes]) -> bytes:
    """Return the archive with each member that holds a key replaced by its value, which must define the same symbols.

    A member is found by its content because two may have one name, as CMake's do for sources in different folders.
    """
    result, moved = bytearray(MAGIC), {}
    for offset, header, old in _members(archive):
        moved[offset], new = len(result), replacements.get(old, old)
        size = str(len(new)).ljust(_SIZE.stop - _SIZE.start).encode()
        result += header[: _SIZE.start] + size + header[_SIZE.stop :] + new + b"\n" * (len(new) % 2)
    start = len(MAGIC) + _HEADER
    if layout := _INDEXES.get(archive[len(MAGIC) : start][:16].strip()):
        number = struct.Struct(layout)
        for count in range(number.unpack_from(result, start)[0]):
            at = start + (count + 1) * number.size
            number.pack_into(result, at, moved[number.unpack_from(result, at)[0]])
    return bytes(result)


def _members(archive: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    at = len(MAGIC)
    while at + _HEADER <= len(archive):
        header = archive[at : at + _HEADER]
        size = int(header[_SIZE])
        yield at, header, archive[at + _HEADER : at + _HEADER + size]
        at += _HEADER + size + size % 2
