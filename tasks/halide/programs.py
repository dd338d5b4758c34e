"""Links a compiled pipeline into a program with runner.c, and runs that."""

import contextlib
import hashlib
import os
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from importlib import metadata
from pathlib import Path
from typing import IO

import halide as hl

from supersonic.protocol import MachineFault
from supersonic_tasks.common.machine.home import provided
from supersonic_tasks.common.process import execution
from supersonic_tasks.common.process.execution import Failed, Finished, Limits
from supersonic_tasks.common.timing import paired
from supersonic_tasks.halide.native import compiler

FUNCTION = "pipeline"
_SOURCE = Path(__file__).with_name("runner.c")
_REFUSED, _MACHINE_FAULT = 3, 4


def link(code: Path, program: Path, function: str = FUNCTION) -> None:
    """`code` is an object without Halide's runtime, or a static library with it."""
    folder = _parts()
    runtime = [folder / "runtime.o"] if code.suffix == ".o" else [f"-Wl,-u,{function}_argv"]
    renamed = [f"-Wl,--defsym,{FUNCTION}_argv={function}_argv"] if function != FUNCTION else []
    _run_compiler([folder / "runner.o", *runtime, code, *renamed, "-lpthread", "-ldl", "-lm", "-o", program])


class Running(paired.SelfTimed):
    """A program that has run its pipeline once, and waits to time it."""

    def __init__(self, process: subprocess.Popen[bytes], errors: IO[bytes]) -> None:
        self._process, self._errors = process, errors
        self._answer()

    def seconds(self, repeats: int) -> float:
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(b"%d\n" % repeats)
        return self._answer()

    def _answer(self) -> float:
        assert self._process.stdout
        if line := self._process.stdout.readline():
            return float(line)
        status = self._process.wait()
        self._errors.seek(0)
        ended = Finished(status, b"", self._errors.read()[-500:])
        if status == _MACHINE_FAULT:
            raise MachineFault(f"a pipeline could not be run: {ended.message}")
        if status == _REFUSED:
            raise Failed("memory" if "Out of memory" in ended.message else "invalid", " ".join(ended.message.split()))
        raise ended.failure()


@contextlib.contextmanager
def started(program: Path | str, case: Path, outputs: Path | None = None) -> Iterator[Running]:
    command = [program, case, *filter(None, [outputs])]
    variables = {name: each for name, each in os.environ.items() if not name.startswith("MALLOC_")}
    with (
        tempfile.TemporaryFile() as errors,
        subprocess.Popen(
            command, 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors, env=variables
        ) as process,
    ):
        try:
            yield Running(process, errors)
        finally:
            process.kill()


def _parts() -> Path:
    """Return the folder with the runner's object and Halide's runtime, which are compiled once."""
    target = hl.get_host_target()

    def fill(folder: Path) -> None:
        include = Path(hl.install_dir(), "include")
        _run_compiler(["-O2", "-fPIC", "-c", "-I", include, _SOURCE, "-o", folder / "runner.o"])
        hl.compile_standalone_runtime(str(folder / "runtime.o"), target)

    identity = hashlib.sha256(_SOURCE.read_bytes() + f"{metadata.version('halide')} {target}".encode()).hexdigest()
    return provided(f"halide-runner/{identity[:16]}", fill)


def _run_compiler(arguments: Sequence[Path | str]) -> None:
    done = execution.run([*compiler("cc"), *arguments], Limits())
    if done.status:
        raise MachineFault(f"a pipeline could not be linked: {done.message}")
