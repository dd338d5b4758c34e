"""A unit whose exported object must pass the user's `--check`, with the same output as the baseline."""

import math
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from supersonic.protocol import BadInput, Exported, Measurement
from supersonic_tasks.common.binary import traps
from supersonic_tasks.common.process import execution
from supersonic_tasks.common.process.execution import Failed, Finished, Limits
from supersonic_tasks.common.timing.executable import PROGRAM, filled
from supersonic_tasks.llvm.files.runnable_unit import RunnableUnit
from supersonic_tasks.llvm.units import stock_commands
from supersonic_tasks.llvm.units.compiler import Command, Compiler

SECONDS = 600
BASELINE_RUNS = 3


class CheckedUnit(RunnableUnit):
    def __init__(self, name: str, command: Command, compiler: Compiler, link_flags: Sequence[str], check: str) -> None:
        """Raises `BadInput` if the check fails on the baseline, so that this is known before any search."""
        super().__init__(name, command, compiler, link_flags)
        self._check, baseline, outputs, began = check, self.file.content, set(), time.monotonic()
        try:
            for _ in range(BASELINE_RUNS):
                if (done := self._checked(baseline, SECONDS)).status:
                    raise Failed("invalid", done.message)
                outputs.add(done.stdout)
        except Failed as failure:
            raise BadInput(f"--check fails on the baseline of {name}: {failure}") from None
        # If the output varies, as when a test runner prints times, only the exit status is compared.
        self._expected_output = outputs.pop() if len(outputs) == 1 else None
        # A check that passes an object full of traps does not run it. The time limit is short, since a trap may hang on
        # a board or an emulator.
        passes_with_traps = not self._difference(traps.trapped(baseline), math.ceil(2 + time.monotonic() - began))
        self.untested_reason = ""
        if passes_with_traps:
            self.untested_reason = "--check passes even if the object's code is broken, so it does not run it"

    def _tested(self, content: bytes, measurement: Measurement) -> Exported:
        if difference := self._difference(content):
            raise Failed("wrong-output", difference)
        return Exported(
            replace(measurement, message=self.untested_reason), "unchecked" if self.untested_reason else "tested"
        )

    def _difference(self, content: bytes, seconds: int = SECONDS) -> str:
        """Return how an object behaves differently from the baseline, or "" if it behaves the same."""
        try:
            done = self._checked(content, seconds)
        except Failed as failure:
            return str(failure)
        if done.status:
            return f"--check fails: {done.message[-300:]}"
        if self._expected_output not in (None, done.stdout):
            return "--check prints something else than for the baseline"
        return ""

    def _checked(self, content: bytes, seconds: int) -> Finished:
        with tempfile.TemporaryDirectory() as folder:
            built, program = (
                Path(folder, f"{stock_commands.stem(self.job.source)}.o"),
                Path(folder, "program"),
            )
            built.write_bytes(content)
            if PROGRAM in self._check:
                self.link(built, program)
            command = filled(self._check, {"{object}": built, PROGRAM: program})
            variables = {"SUPERSONIC_OBJECT": str(built)}
            done = execution.run(["sh", "-c", command], Limits(seconds, 1 << 46), variables=variables)
            # The folder's name differs on every run, and a check may well print it.
            return Finished(done.status, done.stdout.replace(folder.encode(), b""), done.stderr)
