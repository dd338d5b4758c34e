"""Runs a command under limits of time and memory, and tells the command's own failures from the machine's."""

import contextlib
import os
import re
import resource
import select
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from supersonic.protocol import MachineFault, Measurement

OUTPUT_LIMIT = 64 << 20
_OUT_OF_MEMORY = (b"out of memory", b"std::bad_alloc", b"Cannot allocate memory", b"memory for thread-local data")
_DISK_FULL = (b"No space left on device", b"Disk quota exceeded")


@dataclass(frozen=True)
class Limits:
    """The time and memory that a command may use."""

    seconds: int = 600
    """Processor time. The wall clock allows more, so that a busy machine does not read as a slow command."""
    memory: int = 8 << 30
    """Bytes of address space."""

    @property
    def wall_seconds(self) -> int:
        return 3 * self.seconds


@dataclass(frozen=True)
class Finished:
    """The status and output of a command that has ended."""

    status: int
    """The exit status, or minus the signal. Running out of wall time reads as SIGALRM."""
    stdout: bytes
    stderr: bytes

    @property
    def message(self) -> str:
        text = self.stderr.decode(errors="replace").strip()
        return text or (f"ended by signal {-self.status}" if self.status < 0 else f"exit status {self.status}")

    @property
    def cause(self) -> str:
        """The line that best says why it failed: the first that names an error, or else the last two."""
        lines = (self.stderr.strip() or self.stdout).decode(errors="replace").strip().splitlines()
        errors = [line for line in lines if re.search("error|undefined|cannot find|Read-only", line)]
        return " ".join(errors[:1] or lines[-2:])[-300:] or self.message

    @property
    def out_of_memory(self) -> bool:
        return any(sign in self.stderr for sign in _OUT_OF_MEMORY)

    def outcome(self) -> str:
        """Classify a compiler's run as a measurement's outcome. Raise `MachineFault` if the machine is to blame."""
        if self.status == 0:
            return "ok"
        if self.status == -signal.SIGKILL or any(sign in self.stderr for sign in _DISK_FULL):
            raise MachineFault(f"a compiler could not finish: {self.message}")
        if self.status in (-signal.SIGXCPU, -signal.SIGALRM):
            return "timeout"
        if self.out_of_memory:
            return "memory"
        return "invalid" if self.status == 1 and b"Stack dump" not in self.stderr else "crash"

    def failure(self) -> "Failed":
        """Return a compiler's failure."""
        return Failed(self.outcome(), self.cause)

    def complaint(self) -> str:
        """Return why a user's command failed, or "" if it passed. Raise `MachineFault` if the machine is to blame."""
        self.outcome()
        printed = self.cause if self.stdout.strip() or self.stderr.strip() else ""
        return f"exit status {self.status}. {printed}".strip() if self.status else ""


class Failed(Exception):
    """A failure that is the candidate's own fault. The task catches it and reports its `measurement`."""

    def __init__(self, outcome: str, message: str) -> None:
        super().__init__(message[:500])
        self.outcome = outcome

    @property
    def measurement(self) -> Measurement:
        return Measurement(outcome=self.outcome, message=str(self))


def run(
    command: Sequence[str | Path],
    limits: Limits,
    directory: str | Path | None = None,
    variables: Mapping[str, str] | None = None,
) -> Finished:
    """Run a command to its end, and then kill any processes that it left behind."""
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            cwd=directory,
            env={**os.environ, **(variables or {})},
            process_group=0,
        )
        try:
            in_time = _supervise(process.pid, limits)
        finally:
            # The leader is not yet reaped, so the group's id cannot be anyone else's.
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        stdout.seek(0)
        stderr.seek(0)
        status = process.returncode if in_time else -signal.SIGALRM
        return Finished(status, stdout.read(OUTPUT_LIMIT), stderr.read(OUTPUT_LIMIT))


def _supervise(pid: int, limits: Limits) -> bool:
    """Apply the limits to a process and wait for it. Return whether it ended within its wall time."""
    # The limits are set from outside, because `preexec_fn` is unsafe in a process with threads.
    for kind, bounds in (
        (resource.RLIMIT_CORE, (0, 0)),
        (resource.RLIMIT_CPU, (limits.seconds, limits.seconds + 5)),
        (resource.RLIMIT_AS, (limits.memory, limits.memory)),
        (resource.RLIMIT_FSIZE, (16 * OUTPUT_LIMIT, 16 * OUTPUT_LIMIT)),
    ):
        with contextlib.suppress(ProcessLookupError, PermissionError):  # It has ended, or its limit is lower.
            resource.prlimit(pid, kind, bounds)
    handle = os.pidfd_open(pid)
    try:
        ended = select.poll()
        ended.register(handle, select.POLLIN)
        return bool(ended.poll(limits.wall_seconds * 1000))
    finally:
        os.close(handle)
