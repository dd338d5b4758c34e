"""The pool of worker processes that builds and times code for all the programs of a service."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from supersonic.protocol import Measurement
from supersonic_tasks.common.machine.host import Host
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.common.process.workers import Workers

TARGET = "TVM_SUPERSONIC_TARGET"
"""The variable that names, in a worker, the processor to compile for. It is empty for this one."""
RACE_SECONDS = 0.04
"""About how long one candidate is timed for."""
RACE_ROUNDS = 5, 60
"""The fewest and the most rounds of that timing."""


def time_taken(milliseconds: float) -> Measurement:
    return Measurement(milliseconds, costs={"time": milliseconds})


@dataclass(frozen=True)
class Reference:
    """A library that candidates are compared with, and its run time. Its test data is stored in the same folder."""

    file: str
    milliseconds: float


class WorkerPool(Workers):
    """Workers that keep TVM loaded between jobs, with the settings that timings depend on."""

    def __init__(self, host: Host, compile_seconds: int, context: str, target: str = "") -> None:
        """`context` identifies the toolchain and the machine, in the keys of stored timings."""
        threads = str(host.threads)
        super().__init__(["supersonic_tasks.tvm.worker"], {"TVM_NUM_THREADS": threads, TARGET: target}, "TVM_")
        self.host, self.compile_seconds, self.context = host, compile_seconds, context

    def race(self, job: str, race: Mapping[str, Any], **arguments: Any) -> Any:
        """Build a candidate, and return its times and those of what it runs against."""
        settings = {"seconds": RACE_SECONDS, "rounds": RACE_ROUNDS, **race}
        return self.ask(job, seconds=self.compile_seconds, race=settings, **arguments)["times"]

    def reference(self, folder: Path, **program: Any) -> Reference:
        """Build and time the untuned program, and store its inputs and outputs in `folder`.

        The inputs have both signs, unless such inputs cause a crash, an infinity or a NaN.
        """
        try:
            reply = self.ask("reference", folder=str(folder), signed=True, **program)
            if reply["finite"]:
                return Reference(f"{folder}/untuned-True.so", reply["milliseconds"])
        except Failed as failure:
            if failure.outcome != "crash":
                raise
        reply = self.ask("reference", folder=str(folder), signed=False, **program)
        return Reference(f"{folder}/untuned-False.so", reply["milliseconds"])
