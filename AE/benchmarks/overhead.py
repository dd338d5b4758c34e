"""How much of a deploy's wall time is SuperSonic's own, and how much is the compilers'.

    python -m AE.benchmarks.overhead PROGRAM...

It runs `supersonic deploy llvm PROGRAM... --jobs 1` on a cold store, with a clock around every run of clang,
opt and the checks. All other time, start-up included, is the framework's.
"""

import functools
import os
import sys
import time
from collections.abc import Callable, Mapping
from typing import Any

from AE.harness.deploys import cold_store
from AE.harness.timing import seconds_of
from supersonic_tasks.common.process import execution
from supersonic_tasks.common.process.fork_server import WarmTool
from supersonic_tasks.llvm.service import LlvmTask

LOG = "SUPERSONIC_TOOL_TIMES"


def clocked(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def run(*arguments: Any, **keywords: Any) -> Any:
        began = time.monotonic()
        result = function(*arguments, **keywords)
        with open(os.environ[LOG], "a") as log:
            print(time.monotonic() - began, file=log)
        return result

    return run


class ClockedTask(LlvmTask):
    def __init__(self, settings: Mapping[str, str] | None = None) -> None:
        execution.run = clocked(execution.run)
        WarmTool.run = clocked(WarmTool.run)  # type: ignore[method-assign]
        super().__init__(settings)


def main() -> None:
    with cold_store() as scratch:
        task = f"{__file__}:ClockedTask"
        command = ["-m", "supersonic", "deploy", task, *sys.argv[1:], "--jobs", "1", "--out", f"{scratch}/out"]
        wall = seconds_of([sys.executable, *command], env=os.environ | {LOG: f"{scratch}/times"})
        tools = sum(map(float, (scratch / "times").read_text().split()))
    print(f"{wall:.2f} s in all, {tools:.2f} s in the tools; the framework's share is {1 - tools / wall:.1%}")


if __name__ == "__main__":
    main()
