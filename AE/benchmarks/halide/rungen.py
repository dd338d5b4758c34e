"""Times a Halide library with RunGen, Halide's own C++ program for that. It shares no code with the task's timing."""

import functools
import os
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

import halide as hl

from AE.harness.timing import in_turns
from supersonic.protocol import Program
from supersonic.storage.provenance import cores
from supersonic_tasks.halide.service import HalideTask

HALIDE = Path(hl.install_dir())
LIBRARIES = "-ldl", "-lpthread"
ROUNDS = 5
_REGISTRATION = """#include "{name}.h"
extern "C" void halide_register_argv_and_metadata(
    int (*)(void **), const halide_filter_metadata_t *, const char *const *);
static const char *const none[] = {{nullptr}};
static int registered = (halide_register_argv_and_metadata({name}_argv, {name}_metadata(), none), 0);
"""


def main_object(folder: Path) -> Path:
    """Return RunGen's object file, which is compiled once for a folder."""
    if not (file := folder / "RunGenMain.o").exists():
        flags = "-std=c++17", "-O1", "-DHALIDE_NO_PNG", "-DHALIDE_NO_JPEG", f"-I{HALIDE / 'include'}"
        subprocess.run(["c++", *flags, "-c", HALIDE / "share/tools/RunGenMain.cpp", "-o", file], check=True)
    return file


def linked(library: Path, folder: Path) -> Path:
    """Link a static library, whose header lies beside it, into a program in its own folder."""
    source, program = library.with_name("registration.cpp"), library.with_name("bench")
    source.write_text(_REGISTRATION.format(name=library.stem))
    command = ["c++", f"-I{HALIDE / 'include'}", main_object(folder), source, library, *LIBRARIES, "-o", program]
    subprocess.run(list(map(str, command)), check=True)
    return program


def milliseconds(programs: Sequence[Path], pipeline: Program) -> list[float]:
    """Run the programs in turn, several times, and return the median of what each reports."""
    arguments = ["--benchmarks=all", "--benchmark_min_time=0.3"]
    for port in HalideTask().job(pipeline).ports:
        extents = f"[{','.join(map(str, port.extents))}]"
        value = f"random:0:{extents}" if port.kind == "input" else port.value
        arguments.append(f"--output_extents={extents}" if port.kind == "output" else f"{port.name}={value}")
    run = functools.partial(subprocess.check_output, env=os.environ | {"HL_NUM_THREADS": str(cores())}, text=True)
    return list(in_turns(programs, lambda each: reported(run([each, *arguments])), ROUNDS).values())


def reported(printed: str) -> float:
    """Return the milliseconds in what RunGen printed, or infinity if there are none."""
    found = re.search(r"best case of (\S+) sec/iter", printed)
    return 1000 * float(found[1]) if found else float("inf")
