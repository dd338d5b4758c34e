"""Runs the user's `--check` and `--run` on finished builds."""

import math
import time
from dataclasses import replace

from supersonic.protocol import BadInput, Exported
from supersonic_tasks.common.binary import traps
from supersonic_tasks.common.builds.sealed import BUILD_LIMITS
from supersonic_tasks.common.process.execution import Failed, Limits
from supersonic_tasks.common.timing.build_timer import BuildTimer
from supersonic_tasks.common.timing.executable import PROGRAM, Executable, Runs
from supersonic_tasks.llvm.launcher.variables import TRAPS
from supersonic_tasks.llvm.linked.build import Build, Builder


class Checks:
    """Creating one runs both commands on the user's own build, and raises `BadInput` if either fails there."""

    def __init__(self, builder: Builder) -> None:
        self._check, self._run = builder.commands.check, builder.commands.run
        self._timer: BuildTimer | None = None
        self.seconds = 0.0
        if not self.asked:
            return
        # This is a build of its own, since a check may clean or rebuild the folder that candidates are linked in.
        own = builder.own_build(final=True)
        began = time.monotonic()
        if self._check and (reason := own.shell(self._check)):
            raise BadInput(f"--check fails on your own build, in a copy of {own.copy.root}: {reason}")
        self.seconds = time.monotonic() - began
        if self._run:
            self._timer = BuildTimer(builder.commands.binary, self._executable(own), "")

    @property
    def asked(self) -> bool:
        return bool(self._check or self._run)

    def require_passed(self, built: Build) -> None:
        """Raise `Failed` if a build fails either command."""
        if self._check and (reason := built.shell(self._check, self._limits(60, 10))):
            raise Failed("wrong-output", f"--check fails: {reason}")
        try:
            if self._timer:
                self._timer.check(self._executable(built))
        except Failed as failed:
            raise Failed("wrong-output", f"--run fails: {str(failed).removeprefix('--run fails: ')}") from None

    def untested_reason(self, built: Build, name: str) -> str:
        """Return why passing does not test one file of a build, or "" if it does."""
        if not self.asked:
            return "no --check was given"
        with traps.laid_in([built.copy.tree / name]):
            # With traps for code, firmware may spin for ever. A check may link the file again, and gets traps then too.
            if self._check and built.shell(self._check, self._limits(5, 3), variables={TRAPS: name}):
                return ""
            try:
                if self._timer and not self._timer.doubt:
                    self._timer.check(self._executable(built))
            except Failed:
                return ""
        return "--check does not run it" if self._check else self._doubt

    def with_run_time(self, exported: Exported, built: Build) -> Exported:
        """Add the change in the time of `--run`, if that was given. Raise `Failed` if its output differs."""
        if not self._timer:
            return exported
        timed = self._timer.final(self._executable(built))
        assert timed.baseline
        before, after, (low, high) = timed.baseline.value, timed.measurement.value, timed.interval
        line = f"Run time: {before:.4g} ms before, {after:.4g} after. Speed: {low:.2f} to {high:.2f} times the old."
        figures = {**exported.figures, "ms before": before, "ms after": after}
        return replace(exported, figures=figures, changes=(*exported.changes, "", line))

    @property
    def _doubt(self) -> str:
        return (self._timer and self._timer.doubt) or "--run does not run it"

    def _limits(self, least: int, factor: int) -> Limits:
        return replace(BUILD_LIMITS, seconds=math.ceil(least + factor * self.seconds))

    def _executable(self, built: Build) -> Executable:
        copy, names = built.copy, list(built.files)
        command = "sh", "-c", Runs.of(self._run, hold_out=False).filled({PROGRAM: copy.seen / names[0]}).searched
        return Executable(
            copy.tree, command, copy.seen, built.size, b"", tuple(copy.tree / each for each in names), copy
        )
