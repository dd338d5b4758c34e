"""Runs an object, by its own `main` or by the user's check, and compares it with the baseline."""

import functools
import re
import shlex
import tempfile
from pathlib import Path

from supersonic.protocol import BadInput
from supersonic_tasks.common import limited
from supersonic_tasks.common.limited import Finished, Limits
from supersonic_tasks.llvm.sources import CXX
from supersonic_tasks.llvm.unit import Unit

MAIN_LIMITS = Limits(seconds=10)
CHECK_LIMITS = Limits(seconds=600, memory=1 << 46)


class Behaviour:
    def __init__(self, unit: Unit, check: str, link_flags: tuple[str, ...]) -> None:
        self._unit, self._check, self._link_flags = unit, check, link_flags

    @functools.cached_property
    def expected(self) -> Finished | str:
        """What the baseline does, or the reason why there is nothing to compare with."""
        if not self._check and "main" not in self._unit.baseline.defined:
            return "it has no main, and no --check was given"
        baseline = self._unit.baseline_file.read_bytes()
        try:
            first = self._run(baseline)
        except OSError as error:
            return f"its main cannot run on this machine: {error.strerror}"
        if self._check:
            if isinstance(first, str) or first.status:
                reason = first if isinstance(first, str) else first.message
                raise BadInput(f"--check fails on the baseline of {self._unit.name}: {reason}")
            if _same(first, self._run(None)):
                return "--check passes without the object, so it does not test it; use {object} in it"
        if isinstance(first, str):
            return first
        if first.status < 0:
            return f"its baseline does not run to the end: {first.message[:200]}"
        if not _same(first, self._run(baseline)):
            return "its output differs from run to run"
        return first

    def difference(self, content: bytes) -> str:
        """Say how an object behaves otherwise than the baseline, or nothing if it does not."""
        if isinstance(self.expected, str):
            return ""
        actual = self._run(content)
        if isinstance(actual, str):
            return actual
        return "" if _same(self.expected, actual) else "its output or exit status is not the baseline's"

    def _run(self, content: bytes | None) -> Finished | str:
        with tempfile.TemporaryDirectory() as folder:
            built, program = Path(folder, f"{self._unit.commands.stem}.o"), Path(folder, "program")
            if content is not None:
                built.write_bytes(content)
                if (not self._check or "{program}" in self._check) and (failure := self._link(built, program)):
                    return failure
            if not self._check:
                return limited.run(["./program"], MAIN_LIMITS, folder)
            slots = {"{object}": built, "{program}": program}
            command = re.sub("|".join(map(re.escape, slots)), lambda m: shlex.quote(str(slots[m[0]])), self._check)
            done = limited.run(["sh", "-c", command], CHECK_LIMITS, variables={"SUPERSONIC_OBJECT": str(built)})
            # The folder's name differs on every run, and a check may well print it.
            return Finished(done.status, done.stdout.replace(folder.encode(), b""), done.stderr)

    def _link(self, built: Path, program: Path) -> str:
        commands = self._unit.commands
        needed = self._unit.baseline.needed
        cxx = commands.source.file.endswith(CXX) or any(name.startswith(("_Z", "__cxa")) for name in needed)
        driver = [commands.toolchain.clang, *(["--driver-mode=g++"] if cxx else []), *commands.flags]
        inputs = ["-Qunused-arguments", "-x", "none", str(built), *self._link_flags, "-lm"]
        done = limited.run([*driver, *inputs, "-o", program], Limits(), commands.source.directory)
        if done.outcome() == "ok":
            return ""
        cause = re.search(r"undefined.*|$", done.message)
        return f"it does not link (see --ldflags): {(cause and cause[0]) or done.message.splitlines()[0]}"


def _same(expected: Finished, actual: Finished | str) -> bool:
    return not isinstance(actual, str) and (expected.status, expected.stdout) == (actual.status, actual.stdout)
