"""Internalises the inline functions of a benchmark's module, as a link would.

A C++ object holds copies of inline functions that the linker merges or drops, so its size says little about what an
edit saves. In a closed module, which exports only its strong symbols, every byte counts, as in a linked file.
"""

import hashlib
from pathlib import Path

from supersonic.protocol import BadInput
from supersonic_tasks.common.binary import objects
from supersonic_tasks.common.builds.toolchain import Toolchain
from supersonic_tasks.common.corpus.sources import Source
from supersonic_tasks.common.machine.home import provided
from supersonic_tasks.common.process import execution
from supersonic_tasks.common.process.execution import Limits

MODULE = "closed.bc"


def closed(name: str, source: Source, tools: Toolchain, flags: tuple[str, ...]) -> Source:
    """Build the closed module of a source, once, and return it as a new source. `flags` are the user's own.

    The module is optimised at -Oz first, as it would be before link-time optimisation.
    """

    def run(*command: str | Path) -> None:
        if (done := execution.run(command, Limits(), source.directory, {"SOURCE_DATE_EPOCH": "0"})).outcome() != "ok":
            raise BadInput(f"{name} does not compile: {done.message[:300]}")

    def build(folder: Path) -> None:
        module, built, strong = folder / "open.bc", folder / "open.o", folder / "strong.txt"
        run(tools.clang, *tools.flags, *source.flags, "-Oz", "-w", "-c", "-emit-llvm", source.file, "-o", module)
        run(tools.clang, *tools.flags, *flags, "-O0", "-w", "-c", module, "-o", built)
        strong.write_text("\n".join(sorted(objects.read(built.read_bytes()).defined)))
        run(
            tools.opt,
            "-passes=internalize,globaldce",
            f"-internalize-public-api-file={strong}",
            module,
            "-o",
            folder / MODULE,
        )
        for each in (module, built, strong):
            each.unlink()

    key = hashlib.sha256(repr((tools.fingerprint, source)).encode()).hexdigest()[:16]
    return Source(MODULE, flags, str(provided(f"built/closed-{key}", build)))
