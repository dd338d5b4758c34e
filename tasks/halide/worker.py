"""Holds one pipeline's inputs, expected outputs and baselines, and forks for every job.

So a schedule that crashes or hangs ends only its own process, and whatever Halide leaks goes with it. The worker
itself runs nothing in parallel, since a thread pool would not survive a fork. Requests and replies are lines of JSON.
"""

import contextlib
import json
import os
import resource
import signal
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import halide as hl

from supersonic_tasks.common import timing
from supersonic_tasks.halide.harness import Harness
from supersonic_tasks.halide.tolerance import Tolerance

Reply = dict[str, Any]
HOPELESS = 3
"""A candidate this many times slower than the baseline, and than its rounds allow, is timed only once."""


@contextlib.contextmanager
def _deadline(seconds: float) -> Iterator[None]:
    signal.setitimer(signal.ITIMER_REAL, seconds)
    yield
    signal.setitimer(signal.ITIMER_REAL, 0)


class Jobs:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._held: dict[str, Any] = {}

    def prepare(self, plain: str, tolerance: Sequence[bool], seconds: float) -> Reply:
        with timing.working(), _deadline(seconds):
            self._harness = Harness(self._folder, plain, Tolerance(*tolerance))
        return {"sizes": list(self._harness.cases), "target": str(hl.get_host_target())}

    def hold(self, file: str) -> Reply:
        if file not in self._held:
            with timing.working():
                self._held[file] = self._harness.build(file).compiled()
        return {}

    def autoschedule(self, name: str, options: Mapping[str, str], file: str, seconds: float) -> Reply:
        with timing.working(), _deadline(seconds):
            content = self._harness.autoschedule(name, options)
        Path(file).write_bytes(content)
        return {}

    def measure(
        self,
        build: Mapping[str, str],
        against: Sequence[str],
        seconds: Sequence[float],
        rounds: Sequence[int],
        library: str = "",
        record: float = 0,
    ) -> Reply:
        """`seconds` are to compile, for one run, and for all rounds. `rounds` are the fewest and the most.

        `record` is the lowest ratio to the baseline so far, in a search.
        """
        with timing.working():
            with _deadline(seconds[0]):
                built = self._harness.build(**build)
                content = hl.serialize_pipeline(built.pipeline) if library else b""
                compiled = built.compiled()
            with _deadline(2 + 3 * seconds[1]):
                if difference := self._harness.difference(compiled):
                    return {"outcome": "wrong-output", "message": difference}
            if library:
                Path(f"{library}.hlpipe").write_bytes(content)
                built.pipeline.compile_to_static_library(
                    library, built.arguments, Path(library).name, hl.get_host_target()
                )

        def race(scale: int) -> list[list[float]]:
            def enough(times: list[list[float]]) -> bool:
                hopeless = record and min(times[0]) > HOPELESS * max(min(times[1]), 1000 * seconds[2] / rounds[0])
                late = len(times[0]) >= scale * rounds[0] and time.monotonic() > end
                return bool(hopeless or late or len(times[0]) >= scale * rounds[1])

            with _deadline(scale * (seconds[2] + (rounds[0] + 2) * (1 + len(against)) * seconds[1])):
                end = time.monotonic() + scale * seconds[2]
                return self._harness.race([compiled, *map(self._held.__getitem__, against)], enough)

        with timing.alone():
            times = race(1)
            # A lucky reading would hide every true gain after it. So one that beats the record is taken again.
            return {"times": race(3) if record and timing.typical_ratio(*times) < record else times}

    def answer(self, job: str, arguments: Mapping[str, Any]) -> Reply:
        try:
            return {"outcome": "ok", **getattr(self, job)(**arguments)}
        except MemoryError:
            return {"outcome": "memory", "message": "out of memory"}
        except hl.HalideError as error:
            message = " ".join(str(error).split())[:500]
            return {"outcome": "memory" if "Out of memory" in message else "invalid", "message": message}

    def forked(self, job: str, arguments: Mapping[str, Any]) -> Reply:
        reading, writing = os.pipe()
        if not (child := os.fork()):
            try:
                with open(writing, "w") as pipe:
                    json.dump(self.answer(job, arguments), pipe)
            except BaseException:
                sys.excepthook(*sys.exc_info())
                os._exit(1)
            os._exit(0)
        os.close(writing)
        with open(reading) as pipe:
            text = pipe.read()
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        return {"status": status} if status else json.loads(text)


def main(folder: str, memory: str) -> None:
    replies = open(os.dup(1), "w")  # noqa: SIM115
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # A pipeline may print.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(ValueError):  # Already held tighter.
        resource.setrlimit(resource.RLIMIT_DATA, (int(memory), int(memory)))
    jobs = Jobs(Path(folder))
    for job, arguments in map(json.loads, sys.stdin):
        reply = jobs.answer(job, arguments) if job in ("prepare", "hold") else jobs.forked(job, arguments)
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
