"""Runs gcc and clang, whose code at -O3 is the baseline."""

import hashlib
import os
import re
import shlex
import shutil
from collections.abc import Sequence

from supersonic.protocol import BadInput
from supersonic_tasks.common.builds import toolchain
from supersonic_tasks.common.machine.downloads import conda_prefix
from supersonic_tasks.common.process import execution
from supersonic_tasks.common.process.execution import Limits
from supersonic_tasks.stoke.compile.compilation import Compilation
from supersonic_tasks.stoke.x86.march import LEVELS, MACROS, X86_64

PINNED_GCC = "14"


class Compilers:
    """The gcc and clang commands, with the user's flags and `-march`."""

    def __init__(self, gcc: str, clang: str, march: str, flags: Sequence[str]) -> None:
        found = self.toolchain = toolchain.find(clang)
        self.commands = {"gcc": [_gcc(gcc)], "clang": [found.clang, *found.flags]}
        self.user_flags, self.march = tuple(flags), march
        self._flags = ["-O3", *flags, f"-march={march}"]
        banner = execution.run([*self.commands["gcc"], "--version"], Limits(20)).stdout.decode(errors="replace")
        version = re.search(r"\d+\.\d+\.\d+(?!\S)", banner)
        if "Free Software Foundation" not in banner or not version:
            raise BadInput(f"--gcc {gcc or 'gcc'}: this is not gcc")
        flags_digest = hashlib.sha256(repr(self._flags).encode()).hexdigest()[:8]
        self.fingerprint = f"gcc-{version[0]}-{found.fingerprint}-{march}-{flags_digest}"
        if flags:
            self._require_target(march)

    def of(self, compiler: str, source: bytes, file: str, folder: str = "") -> Compilation:
        command = *self.commands[compiler], *self._flags
        return Compilation(compiler, command, source, file, folder, os.getcwd() if self.user_flags else "")

    def without_flags(self, compiler: str, file: str) -> Compilation:
        """Return an empty compilation without the user's flags, for code that is all our own."""
        return Compilation(compiler, (*self.commands[compiler], self._flags[0], self._flags[-1]), b"", file)

    def _require_target(self, march: str) -> None:
        """Refuse flags that forbid what a rewrite for this level would use."""
        macros = self.of("clang", b"", "with --cflags").with_flags(*self.user_flags).macros()
        if not macros >= X86_64:
            raise BadInput(f"--cflags {shlex.join(self.user_flags)}: the stoke task is for 64-bit x86 code")
        if missing := [name for name, macro in MACROS.items() if name in LEVELS[march] and macro not in macros]:
            raise BadInput(f"--cflags rule out {', '.join(missing)}, which --march {march} has: give a lower --march")


def _gcc(name: str) -> str:
    if found := shutil.which(name or "gcc"):
        return found
    if name:
        raise BadInput(f"--gcc {name}: no such program")
    return str(conda_prefix(f"gcc-{PINNED_GCC}", [f"gcc={PINNED_GCC}"]) / "bin/gcc")
