"""Runs the user's `--check` and `--run` on finished builds."""

import math
import time
from dataclasses import replace

from supersonic.protocol import BadInput, Exported
from supersonic_tasks.common.binary import traps
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.common.timing.contest import Contest
from supersonic_tasks.common.timing.executable import PROGRAM, Executable, filled
from supersonic_tasks.llvm.links.build import LIMITS, Build, Builder, first_build


class Checks:
    """Creating one runs both commands on the user's own build, and raises `BadInput` if either fails there."""

    def __init__(self, builder: Builder) -> None:
        self._check, self._run = builder.commands.check, builder.commands.run
        self._contest: Contest | None = None
        if not self.asked:
            return
        # This is a build of its own, since a check may clean or rebuild the folder that candidates are linked in.
        own = self._own = first_build(builder)
        began = time.monotonic()
        if self._check and (reason := own.shell(self._check, LIMITS)):
            raise BadInput(f"--check fails on your own build, in a copy of {builder.root}: {reason}")
        self._seconds = time.monotonic() - began
        if self._run:
            self._contest = Contest(builder.commands.binary, self._executable(own), "")

    @property
    def asked(self) -> bool:
        return bool(self._check or self._run)

    def failure(self, built: Build) -> str:
        """Return how a build fails either command, or "" if it passes."""
        if self._check and (reason := built.shell(self._check, replace(LIMITS, seconds=self._limit(60, 10)))):
            return f"--check fails: {reason}"
        try:
            if self._contest:
                self._contest.check(self._executable(built))
        except Failed as failed:
            return f"--run fails: {failed}"
        return ""

    def untested_reason(self, built: Build) -> str:
        """Return why passing does not test a build, or "" if it does."""
        if self._contest and not self._contest.doubt:
            return ""
        if not self._check:
            return self._contest.doubt if self._contest else "no --check was given"
        # With traps for code, firmware may spin for ever in its fault handler.
        with traps.laid_in([built.path]):
            return (
                ""
                if built.shell(self._check, replace(LIMITS, seconds=self._limit(5, 3)))
                else "--check does not run it"
            )

    def with_run_time(self, exported: Exported, built: Build) -> Exported:
        """Add the change in the time of `--run`, if that was given. Raise `Failed` if its output differs."""
        if not self._contest:
            return exported
        timed = self._contest.final(self._executable(built))
        assert timed.baseline
        before, after, (low, high) = timed.baseline.value, timed.measurement.value, timed.interval
        line = f"Run time: {before:.4g} ms before, {after:.4g} after. Speed: {low:.2f} to {high:.2f} times the old."
        figures = {**exported.figures, "ms before": before, "ms after": after}
        return replace(exported, figures=figures, changes=(*exported.changes, "", line))

    def _limit(self, least: int, factor: int) -> int:
        return math.ceil(least + factor * self._seconds)

    def _executable(self, built: Build) -> Executable:
        command = "sh", "-c", filled(self._run, {PROGRAM: built.path})
        return Executable(built.tree, command, built.tree, built.file.size, b"", (built.path,))
