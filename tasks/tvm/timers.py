"""Times models and libraries side by side, each in a process of its own (see timer.py)."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from supersonic.protocol import MachineFault
from supersonic_tasks.common.process import locks
from supersonic_tasks.common.process.execution import Failed, Finished


class Timer:
    """The process is stopped between its timings, since both runtimes' threads go on spinning after a run."""

    def __init__(self, process: subprocess.Popen[bytes], errors: Path) -> None:
        self._process, self._errors = process, errors
        self._answer()

    def milliseconds(self) -> float:
        assert self._process.stdin
        self._process.send_signal(signal.SIGCONT)
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(b"\n")
        return self._answer()

    def _answer(self) -> float:
        assert self._process.stdout
        if line := self._process.stdout.readline():
            self._process.send_signal(signal.SIGSTOP)
            return float(line)
        ended = Finished(self._process.wait(), b"", self._errors.read_bytes()[-500:])
        if ended.status in (-signal.SIGKILL, -signal.SIGTERM):
            raise MachineFault("a timed process was ended from outside, perhaps for lack of memory")
        raise Failed("crash", ended.message)


@contextlib.contextmanager
def started(file: str, threads: int, archives: Sequence[Path]) -> Iterator[Timer]:
    """Start a timer, and wait until it has saved its outputs. `archives` are those of inputs and outputs in turn."""
    command = [sys.executable, "-P", "-m", f"{__package__}.timer", file, str(threads), *map(str, archives)]
    variables = {name: each for name, each in os.environ.items() if not name.startswith(("TVM_", "MALLOC_"))}
    with (
        tempfile.NamedTemporaryFile() as errors,
        subprocess.Popen(
            command, 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors, env=variables
        ) as process,
    ):
        try:
            with locks.working():
                timer = Timer(process, Path(errors.name))
            yield timer
        finally:
            process.kill()


def in_turn(timers: Sequence[Timer], blocks: int) -> list[Sequence[float]]:
    """Return each timer's milliseconds in each block."""
    with locks.alone():
        return list(zip(*([each.milliseconds() for each in timers] for _ in range(blocks)), strict=True))
