"""Builds, checks and times the schedules of one pipeline, through the workers."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from supersonic_tasks.common.process.workers import Workers
from supersonic_tasks.halide.pipeline import ports

MEMORY_BYTES = 8 << 30
COMPILE_SECONDS = RUN_SECONDS = 600
"""The limits for anything but a candidate of the search."""


class Bench:
    def __init__(self, folder: Path, workers: Workers, threads: int, plain: str, tolerance: Sequence[bool]) -> None:
        """`plain` is the source of the schedule that gives the expected outputs."""
        self.folder, self._workers, self._plain, self._tolerance = folder, workers, plain, tolerance
        self.ports, self.threads = ports.load(folder), threads

    def prepare(self) -> None:
        """Make the test cases and the program `plain`. `sizes` then names the cases, the estimated size first."""
        reply = self.ask("expect", plain=self._plain, seconds=RUN_SECONDS)
        self.sizes, self.target = reply["sizes"], reply["target"]

    def add_cases(self, program: str, settings: Sequence[tuple[str, float]], exact: bool) -> None:
        """Add what the user's program accepts: other values of scalars to `sizes`, and small images as `small`."""
        reply = self.ask("expect_more", program=program, settings=settings, exact=exact, seconds=RUN_SECONDS)
        self.sizes, self.small = [*self.sizes, *reply["switched"]], reply["small"]

    def ask(self, job: str, **arguments: Any) -> Mapping[str, Any]:
        return self._workers.ask(job, folder=str(self.folder), **arguments)

    def build(
        self,
        program: Path,
        sizes: Sequence[str],
        compile_seconds: float = COMPILE_SECONDS,
        run_seconds: float = RUN_SECONDS,
        **source: Any,
    ) -> None:
        """Build a program as `Jobs.build` does. Raise `Failed` unless it gives the expected outputs at these sizes."""
        self.ask("build", program=str(program), seconds=compile_seconds, **source)
        self.ask("check", program=str(program), sizes=sizes, tolerance=self._tolerance, seconds=run_seconds)

    def race(self, programs: Sequence[Path | str], longest: float = RUN_SECONDS, **race: Any) -> Any:
        """Return each program's milliseconds in each round. The arguments are those of `paired.race`."""
        return self.ask("time", files=list(map(str, programs)), longest=longest, **race)["times"]
