"""Runs a command, and reports its wall time and the peak memory of all its processes together.

    python -m AE.benchmarks.usage [--every SECONDS] COMMAND...

Memory is the sum of proportional set sizes, so a library that several processes share counts once.
"""

import argparse
import contextlib
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import psutil


def proportional_bytes(root: psutil.Process) -> int:
    total = 0
    for process in (root, *root.children(recursive=True)):
        with contextlib.suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total


def watched(
    command: Sequence[str], memory: Callable[[psutil.Process], int], every: float, **options: Any
) -> tuple[int, float, list[float]]:
    """Run a command. Return its status, its seconds, and its megabytes at every so many seconds."""
    began, megabytes = time.monotonic(), []
    with subprocess.Popen(command, **options) as process:
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                megabytes.append(memory(psutil.Process(process.pid)) / 1e6)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(every)
    return process.returncode, time.monotonic() - began, megabytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--every", type=float, default=2.0, help="seconds between samples of the memory")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    status, seconds, megabytes = watched(options.command, proportional_bytes, options.every)
    print(f"{seconds:.2f} s, {max(megabytes, default=0):.0f} MB at the peak", file=sys.stderr)
    sys.exit(status)


if __name__ == "__main__":
    main()
