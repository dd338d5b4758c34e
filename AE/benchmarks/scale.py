"""How a deploy's time and memory grow with programs, evaluations and jobs.

The programs are copies of one small corpus file that differ in a constant, so that each costs the same and none is
answered by the store. Every row starts with an empty store.
"""

import subprocess
import sys
from pathlib import Path

import psutil

import supersonic
from AE.benchmarks.usage import watched
from AE.harness.deploys import cold_store
from AE.report.markdown import Table
from supersonic_tasks.common.corpus import sources

SOURCE = "zopfli", "cache.c"
CASES = ((10, 20, 2), (100, 20, 2), (100, 200, 2), (100, 20, 1))
"""Programs, evaluations for each, and jobs."""


def resident_bytes(driver: psutil.Process) -> int:
    """The memory of the command and of its task's service."""
    return sum(each.memory_info().rss for each in (driver, *driver.children()))


def measure(programs: int, evals: int, jobs: int, folder: Path) -> list[object]:
    project = sources.project_folder(SOURCE[0])
    for number in range(programs):
        (folder / f"{number}.c").write_text(f'#include "{SOURCE[1]}"\nint copy(void) {{ return {1000 + number}; }}\n')
    options = ["--evals", str(evals), "--jobs", str(jobs), f"--cflags=-I{project}", "--out", "run"]
    command = [sys.executable, "-m", "supersonic", "deploy", "llvm", ".", *options]
    status, seconds, memory = watched(command, resident_bytes, 0.5, cwd=folder, stdout=subprocess.DEVNULL)
    if status:
        sys.exit("the deploy failed")
    quarters = (max(memory[len(memory) * n // 4 : len(memory) * (n + 1) // 4], default=0) for n in range(4))
    return [supersonic.status(folder / "run")["evaluations"], f"{seconds:.1f}", ", ".join(f"{n:.0f}" for n in quarters)]


if __name__ == "__main__":
    table = Table("programs", "evals", "jobs", "evaluations", "seconds", "peak MB in each quarter")
    for case in CASES:
        with cold_store() as scratch:
            (scratch / "programs").mkdir()
            table.add(*case, *measure(*case, scratch / "programs"))
    print(table)
