"""A built program, and one timed run of it."""

import hashlib
import re
import shlex
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from supersonic.protocol import BadInput, Option
from supersonic_tasks.common.builds import native
from supersonic_tasks.common.builds.sealed import Copy
from supersonic_tasks.common.process import execution
from supersonic_tasks.common.process.execution import Failed, Limits

PROGRAM = "{program}"
_NEXT_RUN = "\n# The next --run:\n"
_STOPWATCH = Path(__file__).with_name("stopwatch.c")


def run_option(about: str) -> Option:
    """Return the option `--run`, which may be repeated."""
    return Option("run", f"{about} Of several, the last is kept out of a search for speed.", "", True, _NEXT_RUN)


@dataclass(frozen=True)
class Runs:
    """The user's `--run` commands."""

    searched: str
    """One shell command that runs all those which the profile and the search see."""
    held_out: str = ""

    @classmethod
    def of(cls, option: str, hold_out: bool) -> Self:
        *searched, last = runs = option.split(_NEXT_RUN)
        if searched and not all(map(str.strip, runs)):
            raise BadInput("one --run is empty")
        if hold_out and last in searched:
            raise BadInput("the last --run is kept out of the search, so it must differ from the others")
        searched, last = (searched, last) if hold_out and searched else (runs, "")
        return cls(" && ".join(f"({each}\n)" for each in searched) if searched[1:] else searched[0], last)

    def filled(self, slots: Mapping[str, object]) -> "Runs":
        return Runs(filled(self.searched, slots), filled(self.held_out, slots))


@dataclass(frozen=True)
class Run:
    """The time, memory and output of one run."""

    milliseconds: float
    memory: int
    """Peak resident bytes of its largest process."""
    checksum: bytes
    """A hash of its standard output. Empty if it printed nothing."""


@dataclass(frozen=True)
class Executable:
    """A build, with the command that runs it."""

    folder: Path
    """The folder that it was built in."""
    command: tuple[str, ...]
    directory: Path
    """The folder that it runs in."""
    size: int
    """Bytes of code and data, or 0 if they are not known."""
    digest: bytes
    """A hash that is equal for identical builds. Empty if it is not known."""
    files: tuple[Path, ...]
    """The ELF files that the build wrote."""
    copy: Copy | None = None
    """The copy of the user's tree that it was built in, if any. It is then confined to that."""
    held_out: str = ""
    """The shell command that runs it on the input which the search does not see, if there is one."""

    @classmethod
    def of(cls, file: Path, runs: Runs, size: int) -> Self:
        """Describe a linked file.

        It runs by the user's command in the current folder or, if there is none, by itself in its own folder.
        """
        runs, digest = runs.filled({PROGRAM: file}), hashlib.sha256(file.read_bytes()).digest()
        command = ("sh", "-c", runs.searched) if runs.searched else (f"./{file.name}",)
        directory = Path.cwd() if runs.searched else file.parent
        return cls(file.parent, command, directory, size, digest, (file,), held_out=runs.held_out)

    def on_held_out(self) -> Self:
        return replace(self, command=("sh", "-c", self.held_out), held_out="")

    def run(self, seconds: int) -> Run:
        """Run it once, within `seconds` of processor time. Raise `Failed` unless it exits with status 0."""
        with tempfile.NamedTemporaryFile(dir=self.copy.folder if self.copy else None) as report:
            command = [str(native.program(_STOPWATCH)), report.name, *self.command]
            done = (self.copy or execution).run(command, Limits(seconds, 1 << 46), self.directory)
            if (outcome := done.outcome()) != "ok":
                raise Failed("wrong-output" if outcome == "invalid" else outcome, f"--run fails: {done.message}")
            nanoseconds, kilobytes = map(int, report.read().split())
        printed = done.stdout.replace(bytes(self.folder), b"")  # Every build has another folder, and may print it.
        checksum = hashlib.sha256(printed).digest() if printed else b""
        return Run(nanoseconds / 1e6, 1024 * kilobytes, checksum)


def filled(command: str, slots: Mapping[str, object]) -> str:
    """Return a shell command with each slot replaced by its quoted value."""
    return re.sub("|".join(map(re.escape, slots)), lambda slot: shlex.quote(str(slots[slot[0]])), command)


def require_slot(run: str) -> None:
    """Raise `BadInput` if a `--run` command lacks the `{program}` slot."""
    if run and not all(PROGRAM in each for each in run.split(_NEXT_RUN)):
        raise BadInput(f"--run needs {PROGRAM} where the built program goes, as in '{PROGRAM} input.txt'")
