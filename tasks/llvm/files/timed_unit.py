"""A unit that is tuned for speed: each object is linked, and timed against the baseline's program."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from supersonic.protocol import BadInput, Choice, Exported, Measurement, Observation, Opened
from supersonic_tasks.common.binary import objects
from supersonic_tasks.common.binary.promises import Code, Promises
from supersonic_tasks.common.builds import sealed
from supersonic_tasks.common.process import locks
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.common.timing.build_timer import BuildTimer
from supersonic_tasks.common.timing.executable import Executable, Runs
from supersonic_tasks.common.timing.verdict import verdict
from supersonic_tasks.llvm.edits.edit import PROFILE
from supersonic_tasks.llvm.files.profiled_unit import ProfiledUnit
from supersonic_tasks.llvm.files.runnable_unit import RunnableUnit
from supersonic_tasks.llvm.units.clang_unit import ClangUnit
from supersonic_tasks.llvm.units.compiler import Command, Compiler
from supersonic_tasks.llvm.units.unit import Untunable

_INLINING = "opt:inline-threshold"
"""A unit that must not have these edits cannot have a profile either, which also decides what is inlined."""


class TimedUnit(RunnableUnit):
    """All its other work holds a lock, so as not to overlap a timing. A plan with `PROFILE` edits a `ProfiledUnit`."""

    def __init__(self, name: str, command: Command, compiler: Compiler, link_flags: Sequence[str], run: str) -> None:
        with locks.working():
            super().__init__(name, command, compiler, link_flags)
        self._runs = Runs.of(run, hold_out=True)
        try:
            baseline = self._executable(self.file.content, sealed.scratch(self))
        except Failed as failure:
            raise BadInput(f"{name} cannot be timed, as {failure}") from None
        self._timer = BuildTimer(name, baseline, repr((self.digest, run, link_flags)))
        self.digest, note = self._timer.digest, self.measurement.message
        self._profiled: ProfiledUnit | None = None
        if run and not self.mismatch:
            try:
                self._add_profile(name, baseline)
            except (Failed, Untunable) as reason:
                self._profiled, note = None, f"it is tuned without PGO, as {reason}"
        self.excluded |= self._profiled.excluded if self._profiled else {PROFILE.name}
        self.measurement = replace(self._timer.baseline, message=note)

    def _add_profile(self, name: str, baseline: Executable) -> None:
        if why := next((self.forbidden[each] for each in self.forbidden if each.startswith(_INLINING)), ""):
            raise Failed("invalid", why)
        with locks.working():
            self._profiled = ProfiledUnit(name, self, self._compiler, self._runs, self._timer.run_seconds)
            self._linked_baseline = Promises(self._code_of(baseline), contracts=self._baseline.contracts, whole=True)
        with self._linked(self._checked_object(PROFILE.name)) as built, locks.working():
            self._require_kept(built)
            self._timer.check(built)

    def opened(self) -> Opened:
        return self.opened_at([PROFILE.name, ""]) if self._profiled else super().opened()

    def measure(self, plan: str) -> Measurement:
        if self.mismatch and not plan:
            return self.measurement
        with self._linked(self._checked_object(plan)) as built:
            return self._timer.measure(built)

    def view(self, plan: str) -> tuple[Observation | None, Sequence[Choice]]:
        with locks.working():
            return ClangUnit.view(self._unit_for(plan), plan)

    def export_to(self, plan: str | None, out: str) -> Exported:
        if plan is None or (self.mismatch and not plan):
            with locks.working():
                return self.export(None)
        unit, profiled = self._unit_for(plan), self._profiled
        with locks.working():
            made, artifacts = unit.rebuilt(plan, self.job, os.path.abspath(out))
            unit.evaluate(made)
        with self._linked(made.object) as built:
            if profiled and unit is profiled:
                self._require_kept(built)
                artifacts = *artifacts, *profiled.profile.artifacts()
            plain, name = (profiled.plain, profiled.plain_name) if profiled else (None, "")
            exported, _ = verdict(self._timer, built, plain, name, may_fall_back=False)
        return replace(exported, artifacts=artifacts, changes=tuple(plan.split()))

    def _unit_for(self, plan: str) -> ClangUnit:
        if PROFILE.name not in plan.split():
            return self
        if not self._profiled:
            raise Failed("invalid", "it has no profile")
        self.edits_of(plan, self._compiler.actions)  # What the source rules out may no longer show in the bitcode.
        return self._profiled

    def _checked_object(self, plan: str) -> bytes:
        unit = self._unit_for(plan)
        with locks.working():
            unit.evaluate(made := unit.build(plan))
        return made.object

    def _require_kept(self, built: Executable) -> None:
        """Hold a program with a profile to the promises of the one without. Its object has other symbols."""
        if broken := self._linked_baseline.broken_by(self._code_of(built)):
            raise Failed("invalid", broken)

    def _code_of(self, built: Executable) -> Code:
        return self._steps.tools.code(objects.read(built.files[0].read_bytes()))

    @contextlib.contextmanager
    def _linked(self, content: bytes) -> Iterator[Executable]:
        with tempfile.TemporaryDirectory() as folder:
            yield self._executable(content, Path(folder))

    def _executable(self, content: bytes, folder: Path) -> Executable:
        built, program = folder / "unit.o", folder / "program"
        built.write_bytes(content)
        with locks.working():
            self.link(built, program)
        return Executable.of(program, self._runs, objects.read(program.read_bytes()).size)
