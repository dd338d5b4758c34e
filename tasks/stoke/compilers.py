"""The two compilers whose -O3 is the baseline."""

import hashlib
import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from supersonic.protocol import BadInput
from supersonic_tasks.common import limited, toolchain
from supersonic_tasks.common.downloads import conda_prefix
from supersonic_tasks.common.limited import Limits

PINNED_GCC = "14"


class Compilers:
    def __init__(self, gcc: str, clang: str, march: str, flags: Sequence[str]) -> None:
        found = toolchain.find(clang)
        self.commands = {"gcc": [_gcc(gcc)], "clang": [found.clang, *found.flags]}
        self._flags = ["-O3", *flags, f"-march={march}"]
        banner = limited.run([*self.commands["gcc"], "--version"], Limits(20)).stdout.decode(errors="replace")
        version = re.search(r"\d+\.\d+\.\d+(?!\S)", banner)
        if "Free Software Foundation" not in banner or not version:
            raise BadInput(f"--gcc {gcc or 'gcc'}: this is not gcc")
        flagged = hashlib.sha256(repr(self._flags).encode()).hexdigest()[:8]
        self.fingerprint = f"gcc-{version[0]}-{found.fingerprint}-{march}-{flagged}"

    def run(self, compiler: str, source: bytes, file: str, folder: str, *flags: str) -> bytes:
        """Compile text that stands for a file in a folder, and return what is printed."""
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "source.c")
            path.write_bytes(source)
            mapped = (f"-ffile-prefix-map={scratch}/=", "-iquote", folder or scratch)
            done = limited.run([*self.commands[compiler], *self._flags, *mapped, *flags, path], Limits(60))
        if done.outcome() != "ok":
            errors = [line for line in done.message.splitlines() if "error" in line] or [done.message]
            raise BadInput(f"{compiler} cannot compile {file}: {errors[0].replace(str(path), file)[:500]}")
        return done.stdout

    def assembly(self, compiler: str, source: bytes, file: str, folder: str, *flags: str) -> str:
        return self.run(compiler, source, file, folder, "-S", "-w", "-o", "-", *flags).decode(errors="replace")


def _gcc(name: str) -> str:
    if found := shutil.which(name or "gcc"):
        return found
    if name:
        raise BadInput(f"--gcc {name}: no such program")
    return str(conda_prefix(f"gcc-{PINNED_GCC}", [f"gcc={PINNED_GCC}"]) / "bin/gcc")
