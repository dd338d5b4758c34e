"""The run time of a unit's candidates: each object is linked, and run beside the baseline's program."""

import contextlib
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path

from supersonic.protocol import BadInput, Exported, Measurement
from supersonic_tasks.common import objects, timing
from supersonic_tasks.common.contest import Contest
from supersonic_tasks.common.executable import Executable
from supersonic_tasks.common.limited import Failed
from supersonic_tasks.llvm.unit import Unit


class Speed:
    def __init__(self, unit: Unit, run: str, link_flags: Sequence[str]) -> None:
        self._unit, self._run, self._link_flags = unit, run, link_flags
        folder = Path(tempfile.mkdtemp())
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        try:
            baseline = self._link(unit.baseline_file.read_bytes(), folder)
        except Failed as failure:
            raise BadInput(f"{unit.name} cannot be timed, as {failure}") from None
        self._contest = Contest(unit.name, baseline, repr((unit.digest, run, link_flags)))
        self.digest, self.baseline = self._contest.digest, self._contest.baseline

    def measure(self, plan: str) -> Measurement:
        try:
            with timing.working():
                content = self._unit.build(plan)
            if not (judged := self._unit.judge(content)).ok:
                return judged
            with self._linked(content) as built:
                return self._contest.measure(built)
        except Failed as failure:
            return failure.measurement

    def final(self, content: bytes) -> Exported:
        try:
            with self._linked(content) as built:
                return self._contest.final(built)
        except Failed as failure:
            return Exported(failure.measurement)

    @contextlib.contextmanager
    def _linked(self, content: bytes) -> Iterator[Executable]:
        with tempfile.TemporaryDirectory() as folder:
            yield self._link(content, Path(folder))

    def _link(self, content: bytes, folder: Path) -> Executable:
        built, program = folder / "unit.o", folder / "program"
        built.write_bytes(content)
        with timing.working():
            if failure := self._unit.link(built, program, self._link_flags):
                raise Failed("invalid", failure)
        return Executable.of(program, self._run, objects.read(program.read_bytes()).size)
