"""Measures the run time of a unit's candidates: each object is linked, and timed against the baseline's program."""

import contextlib
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path

from supersonic.protocol import BadInput, Exported, Measurement
from supersonic_tasks.common.binary import objects
from supersonic_tasks.common.builds.minimal_plan import shortened
from supersonic_tasks.common.process import locks
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.common.timing.contest import Contest
from supersonic_tasks.common.timing.executable import Executable
from supersonic_tasks.llvm.linking import Linker


class Speed:
    """Times the candidates of one unit."""

    def __init__(self, linker: Linker, run: str) -> None:
        unit = linker.unit
        self._unit, self._linker, self._run = unit, linker, run
        folder = Path(tempfile.mkdtemp())
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        try:
            baseline = self._link(unit.baseline.plain.object, folder)
        except Failed as failure:
            raise BadInput(f"{unit.name} cannot be timed, as {failure}") from None
        self._contest = Contest(unit.name, baseline, repr((unit.digest, run, linker.link_flags)))
        self.digest, self.baseline = self._contest.digest, self._contest.baseline

    def measure(self, plan: str) -> Measurement:
        try:
            with self._linked(self._checked_object(plan)) as built:
                return self._contest.measure(built)
        except Failed as failure:
            return failure.measurement

    def shortened(self, plan: str) -> str:
        """Drop, in turn, each edit without which the program is as fast."""
        with self._linked(self._checked_object(plan)) as whole:

            def as_fast(fewer: list[str]) -> bool:
                with self._linked(self._checked_object("\n".join(fewer))) as built:
                    return self._contest.is_as_fast(built, whole)

            return "\n".join(shortened(plan.split(), as_fast))

    def final(self, content: bytes) -> Exported:
        """Time an object against the baseline afresh, for the export."""
        try:
            with self._linked(content) as built:
                return self._contest.final(built)
        except Failed as failure:
            return Exported(failure.measurement)

    def _checked_object(self, plan: str) -> bytes:
        with locks.working():
            checked = self._unit.evaluate(made := self._unit.build(plan))
        if not checked.ok:
            raise Failed(checked.outcome, checked.message)
        return made.object

    @contextlib.contextmanager
    def _linked(self, content: bytes) -> Iterator[Executable]:
        with tempfile.TemporaryDirectory() as folder:
            yield self._link(content, Path(folder))

    def _link(self, content: bytes, folder: Path) -> Executable:
        built, program = folder / "unit.o", folder / "program"
        built.write_bytes(content)
        with locks.working():
            self._linker.link(built, program)
        return Executable.of(program, self._run, objects.read(program.read_bytes()).size)
