"""Links a compiled pipeline into a program with runner.c, and runs that."""

import contextlib
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from importlib import metadata
from pathlib import Path
from typing import IO

import halide as hl

from supersonic.protocol import MachineFault
from supersonic_tasks.common.builds import native
from supersonic_tasks.common.machine.home import provided
from supersonic_tasks.common.process import execution
from supersonic_tasks.common.process.execution import Failed, Finished, Limits
from supersonic_tasks.common.timing import paired
from supersonic_tasks.halide.measure.compilers import archiver, compiler

FUNCTION = "pipeline"
_SOURCE = Path(__file__).with_name("runner.c")
_CPU_CHECK = Path(__file__).with_name("cpu_check.c")
_INCLUDE = Path(hl.install_dir(), "include")
_REFUSED, _MACHINE_FAULT = 3, 4


def link(code: Path, program: Path, externs: Sequence[str], function: str = FUNCTION) -> None:
    """`code` is an object without Halide's runtime, or a static library with it. `externs` define what it calls."""
    runner = native.program(_SOURCE, "-c", "-O2", "-fPIC", f"-I{_INCLUDE}")
    runtime = [_runtime()] if code.suffix == ".o" else [f"-Wl,-u,{function}_argv"]
    renamed = [f"-Wl,--defsym,{FUNCTION}_argv={function}_argv"] if function != FUNCTION else []
    driver = compiler("c++" if externs else "cc")
    _run([*driver, runner, *runtime, code, *externs, *renamed, "-lpthread", "-ldl", "-lm", "-o", program])


def archive(code: Path, header: Path) -> Path:
    """Write the static library for a header, and return it. `code` has its function, with the suffix `_tuned`."""
    library, check = header.with_suffix(".a"), code.with_name("cpu-check.o")
    (parameters,) = re.findall(rf"^int {header.stem}\((.*)\);", header.read_text(), re.MULTILINE)
    features = (each for each in str(hl.get_host_target()).split("-")[3:] if not each.startswith("tune_"))
    macros = {
        "HEADER": f'"{header.name}"',
        "NAME": header.stem,
        "PARAMETERS": parameters,
        "ARGUMENTS": ",".join(re.findall(r"(\w+)(?:,|$)", parameters)),
        "FEATURES": "".join(f"NEED({each})" for each in features),
    }
    defined = (f"-D{name}={value}" for name, value in macros.items())
    includes = "-I", _INCLUDE, "-iquote", header.parent
    _run([*compiler("cc"), "-O2", "-fPIC", "-c", *includes, *defined, _CPU_CHECK, "-o", check])
    library.unlink(missing_ok=True)
    _run([archiver(), "rcsD", library, check, code, _runtime()])
    return library


def needs(program: Path | str, case: Path) -> list[int]:
    """Return the minimum and extent that a program needs of each dimension of a case's buffers."""
    done = execution.run([program, case, "-"], Limits())
    if done.status:
        raise done.failure()
    return list(map(int, done.stdout.split()))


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


def _runtime() -> Path:
    """Return Halide's runtime, compiled once for the oldest processor of this architecture."""
    target = "-".join(str(hl.get_host_target()).split("-")[:3])

    def fill(folder: Path) -> None:
        hl.compile_standalone_runtime(str(folder / "runtime.o"), hl.Target(target))

    return provided(f"halide-runtime/{metadata.version('halide')}-{target}", fill) / "runtime.o"


def _run(command: Sequence[Path | str]) -> None:
    done = execution.run(command, Limits())
    if missing := re.search(rb"undefined (?:reference to .|symbol: )([^'\n]+)", done.stderr):
        raise Failed("invalid", f"it calls '{missing[1].decode()}': give the code that defines that with --link")
    if done.status:
        raise MachineFault(f"a pipeline could not be linked: {done.message}")
