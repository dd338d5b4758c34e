"""Reads, writes and replaces the members of a static archive."""

import os
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

MAGIC, THIN_MAGIC = b"!<arch>\n", b"!<thin>\n"
_HEADER, _NAMES = 60, b"//"
_SIZE = slice(48, 58)
_INDEXES = {b"/": ">I", b"/SYM64/": ">Q"}
"""The names of the index of symbols, each with the format of its numbers."""


class Member(NamedTuple):
    offset: int
    name: str
    content: bytes


def members(archive: bytes, read: Callable[[str], bytes]) -> Iterator[Member]:
    """Yield the files in an archive, or none if it is not one. `read` gets those of a thin archive, by their names."""
    names, thin = b"", archive.startswith(THIN_MAGIC)
    for offset, header, content in _members(archive) if thin or archive.startswith(MAGIC) else ():
        name = header[:16].strip()
        if name == _NAMES:
            names = content
        elif name not in _INDEXES:
            if name.startswith(b"#1/"):  # BSD's format has the name before the content.
                name, content = content[: int(name[3:])].rstrip(b"\0"), content[int(name[3:]) :]
            elif name.startswith(b"/"):
                name = names[int(name[1:]) : names.index(b"/\n", int(name[1:]))]
            text = os.fsdecode(name.removesuffix(b"/"))
            if not text.startswith("__.SYMDEF"):
                yield Member(offset, text, read(text) if thin else content)


def written(held: Iterable[Member]) -> bytes:
    """Return an archive without an index of symbols, which lld does not need."""
    names, entries = b"", []
    for each in held:
        entries.append((b"/%d" % len(names), each.content))
        names += os.fsencode(each.name) + b"/\n"
    return MAGIC + b"".join(
        b"%-48s%-10d`\n%s%s" % (name, len(content), content, b"\n" * (len(content) % 2))
        for name, content in [(_NAMES, names), *entries]
    )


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
        is_held = archive.startswith(MAGIC) or header[:16].strip() in (_NAMES, *_INDEXES)
        size = int(header[_SIZE]) if is_held else 0
        yield at, header, archive[at + _HEADER : at + _HEADER + size]
        at += _HEADER + size + size % 2
