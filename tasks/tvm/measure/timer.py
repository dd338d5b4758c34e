"""Times models and libraries side by side, each in an ordinary process of its own, as a user's program would."""

import contextlib
import os
import pkgutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from supersonic.protocol import MachineFault
from supersonic_tasks.common.process import locks
from supersonic_tasks.common.process.execution import Failed, Finished
from supersonic_tasks.tvm.measure import outputs, runtimes

LEAST_SECONDS, LEAST_RUNS = 0.1, 3
"""A timing goes on until it has both."""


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
        ended = Finished(self._process.wait(), b"", self._errors.read_bytes())
        if ended.status in (-signal.SIGKILL, -signal.SIGTERM):
            raise MachineFault("a timed process was ended from outside, perhaps for lack of memory")
        raise Failed("crash", signal.strsignal(-ended.status) or "" if ended.status < 0 else ended.cause)


@contextlib.contextmanager
def started(file: str, threads: int, cases: Sequence[Path], folder: str = "", opener: str = "") -> Iterator[Timer]:
    """Start a timer, and wait until it has run every case. Given a folder, it saves their outputs there as CASE.npz.

    `opener` names a function like `runtimes.model`, for another runtime.
    """
    command = [sys.executable, "-P", "-m", __name__, file, str(threads), folder, opener, *map(str, cases)]
    variables = {name: each for name, each in os.environ.items() if not name.startswith(("TVM_", "MALLOC_"))}
    variables["TVM_NUM_THREADS"] = str(threads)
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


def _serve(file: str, threads: str, folder: str, opener: str, *cases: str) -> None:
    """Run each case. Then time the first, once for each line that is read."""
    model = pkgutil.resolve_name(opener) if opener else runtimes.model
    run = model(file, int(threads)) if file.endswith(".onnx") else runtimes.library(file)
    inputs = [outputs.stored(Path(each, outputs.INPUTS)) for each in cases]
    for case, found in zip(cases, map(run, inputs), strict=True):
        if folder:
            np.savez(Path(folder, f"{Path(case).name}.npz"), *found)
    print(0, flush=True)
    for _ in sys.stdin:
        run(inputs[0])  # The other process has had the caches.
        seconds: list[float] = []
        while len(seconds) < LEAST_RUNS or sum(seconds) < LEAST_SECONDS:
            began = time.perf_counter()
            run(inputs[0])
            seconds.append(time.perf_counter() - began)
        print(1000 * statistics.median(seconds), flush=True)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
