"""Builds our own small C programs and preloaded libraries for this machine, once."""

import functools
import hashlib
import shutil
from pathlib import Path

from supersonic.protocol import BadInput
from supersonic_tasks.common.builds import toolchain
from supersonic_tasks.common.machine.home import provided
from supersonic_tasks.common.process import execution
from supersonic_tasks.common.process.execution import Limits


@functools.cache
def program(source: Path, *flags: str) -> Path:
    """Return the file that is linked from a C source. Raise `BadInput` if no compiler here can make it."""

    def build(folder: Path) -> None:
        if shutil.which("cc") and Path("/usr/include/stdio.h").exists():
            compiler = ["cc"]
        else:
            found = toolchain.find("")
            compiler = [found.clang, *found.flags]
        done = execution.run([*compiler, "-O1", source, *flags, "-o", source.stem], Limits(), folder)
        if done.outcome() != "ok":
            raise BadInput(f"a C compiler for this machine is needed, and {compiler[0]} fails: {done.cause}")

    key = hashlib.sha256(source.read_bytes() + repr(flags).encode()).hexdigest()[:16]
    return provided(f"built/{source.stem}-{key}", build) / source.stem


def library(source: Path) -> Path:
    """Return a library to preload, as `program` does."""
    return program(source, "-shared", "-fPIC", "-ldl")
