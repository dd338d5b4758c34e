"""Patches a file's code so that it crashes as soon as it runs. A check that still passes does not run that code."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from supersonic_tasks.common.binary import objects

_X86_TRAP, _ARM_TRAP = b"\xcc", b"\xfe\xde\xff\xe7"
"""The Arm trap is undefined both as Arm and as Thumb code. On most other processors, zeros are undefined."""
_TRAPS = {objects.X86: _X86_TRAP, objects.X86_64: _X86_TRAP, objects.ARM: _ARM_TRAP}


def trapped(content: bytes) -> bytes:
    """Return an ELF file with traps in its code.

    An object gets a trap at the start of each function, and still links. A linked file gets them throughout.
    """
    file, patched = objects.read(content), bytearray(content)
    trap = _TRAPS.get(file.machine, bytes(4))
    if file.linked:
        spans = [(each.offset, each.size) for each in file.table if each.executable]
    else:
        thumb_bit = 1 if file.machine == objects.ARM else 0
        spans = [
            (each.section.offset + (each.address & ~thumb_bit), min(each.size, len(trap)))
            for each in file.symbols
            if each.function and each.section
        ]
    for start, size in spans:
        patched[start : start + size] = (trap * size)[:size]
    return bytes(patched)


@contextlib.contextmanager
def laid_in(files: Sequence[Path]) -> Iterator[None]:
    """Put traps in files until the block ends. The files keep their times, so that no build system remakes them."""
    originals = {file: (file.read_bytes(), file.stat()) for file in files if file.exists()}

    def write(file: Path, content: bytes, status: os.stat_result) -> None:
        file.unlink(missing_ok=True)  # It may be read-only, or still be running.
        file.write_bytes(content)
        file.chmod(status.st_mode)
        os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))

    try:
        for file, (content, status) in originals.items():
            write(file, trapped(content), status)
        yield
    finally:
        for file, (content, status) in originals.items():
            write(file, content, status)
