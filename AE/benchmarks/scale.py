"""How a deploy's time and memory grow with programs, evaluations and jobs.

    python -m AE.benchmarks.scale

The programs are copies of one small corpus file that differ in a constant, so that each costs the same and none is
answered by the store. Every row starts with an empty store.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

import supersonic
from AE.benchmarks.tables import row
from supersonic_tasks.common.corpus import sources

SOURCE = "zopfli", "cache.c"
CASES = ((10, 20, 2), (100, 20, 2), (100, 200, 2), (100, 20, 1))
"""Programs, evaluations for each, and jobs."""


def megabytes(driver: psutil.Process) -> float:
    """The resident memory of the command and of its task's service."""
    with suppress(psutil.Error):
        return sum(each.memory_info().rss for each in (driver, *driver.children())) / 1e6
    return 0


def measure(programs: int, evals: int, jobs: int, folder: Path) -> None:
    project = sources.project_folder(SOURCE[0])
    for number in range(programs):
        (folder / f"{number}.c").write_text(f'#include "{SOURCE[1]}"\nint copy(void) {{ return {1000 + number}; }}\n')
    options = ["--evals", str(evals), "--jobs", str(jobs), f"--cflags=-I{project}", "--out", "run"]
    command = [sys.executable, "-m", "supersonic", "deploy", "llvm", ".", *options]
    variables, began, memory = os.environ | {"SUPERSONIC_CACHE": str(folder / "cache")}, time.monotonic(), []
    with subprocess.Popen(command, cwd=folder, env=variables, stdout=subprocess.DEVNULL) as driver:
        while driver.poll() is None:
            memory.append(megabytes(psutil.Process(driver.pid)))
            with suppress(subprocess.TimeoutExpired):
                driver.wait(0.5)
    seconds, evaluations = time.monotonic() - began, supersonic.status(folder / "run")["evaluations"]
    if driver.returncode:
        sys.exit("the deploy failed")
    quarters = (max(memory[len(memory) * n // 4 : len(memory) * (n + 1) // 4], default=0) for n in range(4))
    row(*map(str, (programs, evals, jobs, evaluations)), f"{seconds:.1f}", ", ".join(f"{n:.0f}" for n in quarters))


if __name__ == "__main__":
    row("programs", "evals", "jobs", "evaluations", "seconds", "peak MB in each quarter", heading=True)
    for case in CASES:
        with tempfile.TemporaryDirectory() as scratch:
            measure(*case, Path(scratch))
