"""A unit that is tuned for speed: each object is linked, and timed against the baseline's program."""

import contextlib
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from supersonic.protocol import BadInput, Choice, Exported, Measurement, Observation
from supersonic_tasks.common.binary import objects
from supersonic_tasks.common.builds import sealed
from supersonic_tasks.common.builds.minimal_plan import shortened
from supersonic_tasks.common.process import locks
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.common.timing.build_timer import BuildTimer
from supersonic_tasks.common.timing.executable import Executable
from supersonic_tasks.llvm.clang.steps import Products
from supersonic_tasks.llvm.files.runnable_unit import RunnableUnit
from supersonic_tasks.llvm.units.compiler import Command, Compiler


class TimedUnit(RunnableUnit):
    """All its other work holds a lock, so as not to overlap a timing."""

    def __init__(self, name: str, command: Command, compiler: Compiler, link_flags: Sequence[str], run: str) -> None:
        with locks.working():
            super().__init__(name, command, compiler, link_flags)
        self._run_command = run
        try:
            baseline = self._executable(self.file.content, sealed.scratch(self))
        except Failed as failure:
            raise BadInput(f"{name} cannot be timed, as {failure}") from None
        self._timer = BuildTimer(name, baseline, repr((self.digest, run, link_flags)))
        self.digest = self._timer.digest
        self.measurement = replace(self._timer.baseline, message=self.measurement.message)

    def measure(self, plan: str) -> Measurement:
        if self.mismatch and not plan:
            return self.measurement
        with self._linked(self._checked_object(plan)) as built:
            return self._timer.measure(built)

    def view(self, plan: str) -> tuple[Observation | None, Sequence[Choice]]:
        with locks.working():
            return super().view(plan)

    def export(self, plan: str | None) -> Exported:
        """Drop, in turn, each edit without which the program is as fast."""
        exported = super().export(plan)
        if not (plan and min(exported.interval, default=1) > 1):
            return exported
        with self._linked(self._checked_object(plan)) as whole:

            def as_fast(fewer: list[str]) -> bool:
                with self._linked(self._checked_object("\n".join(fewer))) as built:
                    return self._timer.is_as_fast(built, whole)

            shorter = "\n".join(shortened(plan.split(), as_fast))
        return exported if shorter == plan else super().export(shorter)

    def _rebuilt(self, plan: str | None) -> tuple[Products, bytes]:
        with locks.working():
            return super()._rebuilt(plan)

    def _tested(self, content: bytes, measurement: Measurement) -> Exported:
        with self._linked(content) as built:
            return self._timer.final(built)

    def _checked_object(self, plan: str) -> bytes:
        with locks.working():
            self._evaluate(made := self._build(plan))
        return made.object

    @contextlib.contextmanager
    def _linked(self, content: bytes) -> Iterator[Executable]:
        with tempfile.TemporaryDirectory() as folder:
            yield self._executable(content, Path(folder))

    def _executable(self, content: bytes, folder: Path) -> Executable:
        built, program = folder / "unit.o", folder / "program"
        built.write_bytes(content)
        with locks.working():
            self.link(built, program)
        return Executable.of(program, self._run_command, objects.read(program.read_bytes()).size)
