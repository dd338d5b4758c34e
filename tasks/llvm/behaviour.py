"""Runs an object, by its own `main` or by the user's check, and compares it with the baseline."""

import errno
import functools
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from supersonic.protocol import BadInput
from supersonic_tasks.common import limited
from supersonic_tasks.common.executable import PROGRAM, filled
from supersonic_tasks.common.limited import Finished, Limits
from supersonic_tasks.llvm.unit import Unit

MAIN_LIMITS = Limits(seconds=10)
CHECK_LIMITS = Limits(seconds=600, memory=1 << 46)
BASELINE_RUNS = 3
PARTS = ("status", "stdout", "stderr")


@dataclass(frozen=True)
class Expectation:
    parts: Mapping[str, object] = field(default_factory=dict)
    """Those parts of the baseline's behaviour that are the same on every run."""
    doubt: str = ""
    """Why meeting them does not count as a test, if it does not."""

    def missed(self, actual: Finished | str) -> str:
        if isinstance(actual, str):
            return actual
        return next(
            (f"its {name} is not the baseline's" for name, part in self.parts.items() if getattr(actual, name) != part),
            "",
        )


class Behaviour:
    def __init__(self, unit: Unit, check: str, link_flags: tuple[str, ...], alone: bool) -> None:
        """A unit that is not `alone` is part of a project, and is checked with the rest."""
        self._unit, self._check, self._link_flags, self._alone = unit, check, link_flags, alone

    @functools.cached_property
    def expected(self) -> Expectation:
        if not self._alone:
            return Expectation(doubt="--check does not compile it" if self._check else "no --check was given")
        if not self._check and "main" not in self._unit.baseline.defined:
            return Expectation(doubt="it has no main, and no --check was given")
        runs = []
        for _ in range(BASELINE_RUNS):
            done = self._run(self._unit.baseline_file.read_bytes())
            if self._check and (isinstance(done, str) or done.status):
                reason = done if isinstance(done, str) else done.message
                raise BadInput(f"--check fails on the baseline of {self._unit.name}: {reason}")
            if isinstance(done, str):
                return Expectation(doubt=done)
            if done.status < 0:
                return Expectation(doubt=f"its baseline does not run to the end: {done.message[:200]}")
            runs.append(done)
        # A test runner's status is its verdict, and it may well print times beside it.
        names = PARTS[:2] if self._check else PARTS
        steady = {name: getattr(runs[0], name) for name in names if len({getattr(each, name) for each in runs}) == 1}
        if self._check and not Expectation(steady).missed(self._run(None)):
            return Expectation(steady, "--check passes without the object, so it does not test it; use {object} in it")
        if not self._check and not {"status", "stdout"} <= steady.keys():
            return Expectation(steady, "its output differs from run to run")
        return Expectation(steady)

    def difference(self, content: bytes) -> str:
        """Say how an object behaves otherwise than the baseline, or nothing if it does not."""
        return self.expected.missed(self._run(content)) if self.expected.parts else ""

    def _run(self, content: bytes | None) -> Finished | str:
        with tempfile.TemporaryDirectory() as folder:
            built, program = Path(folder, f"{self._unit.commands.stem}.o"), Path(folder, "program")
            if content is not None:
                built.write_bytes(content)
                linked = not self._check or PROGRAM in self._check
                if linked and (failure := self._unit.link(built, program, self._link_flags)):
                    return failure
            if not self._check:
                try:
                    return limited.run(["./program"], MAIN_LIMITS, folder)
                except OSError as error:
                    if error.errno != errno.ENOEXEC:
                        raise
                    return "it is built for another kind of machine"
            command = filled(self._check, {"{object}": built, PROGRAM: program})
            done = limited.run(["sh", "-c", command], CHECK_LIMITS, variables={"SUPERSONIC_OBJECT": str(built)})
            # The folder's name differs on every run, and a check may well print it.
            return Finished(done.status, done.stdout.replace(folder.encode(), b""), done.stderr)
