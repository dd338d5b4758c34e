"""Runs the user's `--check` on an object, and compares the result with the baseline's."""

import math
import tempfile
import time
from pathlib import Path

from supersonic.protocol import BadInput
from supersonic_tasks.common.binary import traps
from supersonic_tasks.common.process import execution
from supersonic_tasks.common.process.execution import Failed, Finished, Limits
from supersonic_tasks.common.timing.executable import PROGRAM, filled
from supersonic_tasks.llvm import recipe
from supersonic_tasks.llvm.linking import Linker

SECONDS = 600
BASELINE_RUNS = 3


class Behaviour:
    """The user's `--check` for one unit, with the output that it gives for the baseline."""

    def __init__(self, linker: Linker, check: str) -> None:
        """Raises `BadInput` if the check fails on the baseline, so that this is known before any search."""
        self._linker, self._check = linker, check
        baseline, outputs, began = linker.unit.baseline.plain.object, set(), time.monotonic()
        try:
            for _ in range(BASELINE_RUNS):
                if (done := self._run(baseline, SECONDS)).status:
                    raise Failed("invalid", done.message)
                outputs.add(done.stdout)
        except Failed as failure:
            raise BadInput(f"--check fails on the baseline of {linker.unit.name}: {failure}") from None
        # If the output varies, as when a test runner prints times, only the exit status is compared.
        self._expected_output = outputs.pop() if len(outputs) == 1 else None
        # A check that passes an object full of traps does not run it. The time limit is short, since a trap may hang on
        # a board or an emulator.
        passes_with_traps = not self.difference(traps.trapped(baseline), math.ceil(2 + time.monotonic() - began))
        self.untested_reason = ""
        """Why passing the check does not count as a test. Empty if it does count."""
        if passes_with_traps:
            self.untested_reason = "--check passes even if the object's code is broken, so it does not run it"

    def difference(self, content: bytes, seconds: int = SECONDS) -> str:
        """Return how an object behaves differently from the baseline, or "" if it behaves the same."""
        try:
            done = self._run(content, seconds)
        except Failed as failure:
            return str(failure)
        if done.status:
            return f"--check fails: {done.message[-300:]}"
        if self._expected_output not in (None, done.stdout):
            return "--check prints something else than for the baseline"
        return ""

    def _run(self, content: bytes, seconds: int) -> Finished:
        with tempfile.TemporaryDirectory() as folder:
            built, program = Path(folder, f"{recipe.stem(self._linker.unit.job.source)}.o"), Path(folder, "program")
            built.write_bytes(content)
            if PROGRAM in self._check:
                self._linker.link(built, program)
            command = filled(self._check, {"{object}": built, PROGRAM: program})
            variables = {"SUPERSONIC_OBJECT": str(built)}
            done = execution.run(["sh", "-c", command], Limits(seconds, 1 << 46), variables=variables)
            # The folder's name differs on every run, and a check may well print it.
            return Finished(done.status, done.stdout.replace(folder.encode(), b""), done.stderr)
