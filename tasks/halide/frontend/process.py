"""Runs the loader on a program, and reports its failure as bad input."""

import json
import signal
import sys
from collections.abc import Mapping
from pathlib import Path

from supersonic.protocol import BadInput, Program
from supersonic_tasks.common.process import execution, locks
from supersonic_tasks.common.process.execution import Limits
from supersonic_tasks.halide.measure.compilers import CPP_SUFFIXES
from supersonic_tasks.halide.pipeline import ports

SUFFIXES = (".py", ".hlpipe", *CPP_SUFFIXES)
MAX_FILE_BYTES = 256 << 20


def load(program: Program, folder: Path, settings: Mapping[str, str]) -> None:
    """Serialise the program into `folder` in a separate process. Raise `BadInput` if that fails."""
    source, settings = f"benchmark:{program.name}", dict(settings)
    if program.path or program.content:
        path = Path(program.path).absolute() if program.path else folder / f"source{Path(program.name).suffix}"
        if path.suffix not in SUFFIXES:
            kinds = "Python (.py), a C++ generator (.cpp) nor a serialised pipeline (.hlpipe)"
            raise BadInput(f"{program.name} is neither {kinds}")
        if not program.path:
            path.write_bytes(program.content)
        if path.is_file() and path.stat().st_size > MAX_FILE_BYTES:
            raise BadInput(f"{program.name} is too large: a pipeline's file may have {MAX_FILE_BYTES >> 20} MB")
        source = str(path)
    else:
        settings |= dict.fromkeys(("estimate", "generator", "parameter"), "")  # Benchmarks ignore these.
    with locks.working():
        command = [sys.executable, "-P", "-m", "supersonic_tasks.halide.frontend.loader", source, str(folder)]
        done = execution.run(
            [*command, json.dumps(settings)], Limits(600, 32 << 30), variables={"PYTHONDONTWRITEBYTECODE": "1"}
        )
    if (folder / ports.ERROR).exists():
        raise BadInput(f"{program.name} {(folder / ports.ERROR).read_text()[:1000]}")
    if done.outcome() != "ok" or not (folder / ports.ORDER).exists():
        cause = "it took too long" if done.outcome() == "timeout" else done.message.splitlines()[-1][:500]
        cause += ", as Halide does on an expression that is nested too deeply" * (done.status == -signal.SIGSEGV)
        raise BadInput(f"{program.name} cannot be loaded: {cause}")
