"""Runs jobs in a worker process (see worker_loop.py), which is started on demand and restarted if it has ended."""

import contextlib
import json
import os
import queue
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping, Sequence
from typing import IO, Any

from supersonic.protocol import MachineFault
from supersonic_tasks.common.process import locks
from supersonic_tasks.common.process.execution import Failed, Finished

_VARIABLES = {
    # Without these two, the allocator's history moves timings severalfold.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
    "OPENBLAS_NUM_THREADS": "1",
    "PYTHONDONTWRITEBYTECODE": "1",
}


class Worker:
    """A worker process, whose first job is always `prepare`.

    `module` is the name of its Python module, followed by its arguments. It does not inherit the environment variables
    whose names begin with `hidden`.
    """

    def __init__(self, module: Sequence[str], variables: Mapping[str, str], hidden: str) -> None:
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(hidden)}
        self._module, self._variables = module, inherited | _VARIABLES | {**variables}
        self._lock = threading.RLock()
        self._process: subprocess.Popen[str] | None = None
        self._errors: IO[bytes]
        self._facts: Mapping[str, Any] = {}

    def facts(self) -> Mapping[str, Any]:
        """Return the worker's reply to `prepare`, starting the worker if necessary."""
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self._start()
            return self._facts

    def ask(self, job: str, **arguments: Any) -> Mapping[str, Any]:
        """Run a job and return its reply, or raise `Failed`."""
        with self._lock:
            self.facts()
            return self._exchange(job, arguments)

    def _stop(self) -> None:
        if self._process:
            with contextlib.suppress(BrokenPipeError), self._errors, self._process:
                self._process.kill()
        self._process = None

    def _start(self) -> None:
        self._stop()
        self._errors = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", *self._module],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            text=True,
            env=self._variables,
        )
        try:
            self._facts = self._exchange("prepare", {})
        except BaseException:
            self._stop()
            raise

    def _exchange(self, job: str, arguments: Mapping[str, Any]) -> Mapping[str, Any]:
        process = self._process
        assert process and process.stdin and process.stdout  # noqa: PT018
        self._errors.truncate(0)
        with contextlib.suppress(BrokenPipeError):
            print(json.dumps([job, arguments]), file=process.stdin, flush=True)
        line = process.stdout.readline()
        reply: dict[str, Any] = json.loads(line) if line else {"status": process.wait()}
        if "status" in reply:
            self._errors.seek(0)
            ended = Finished(reply["status"], b"", self._errors.read()[-500:])
            # Only the limit of memory, or a signal that the candidate's own code can cause, counts as its failure.
            exited = reply["status"] >= 0 and not ended.out_of_memory
            if exited or reply["status"] == -signal.SIGTERM or (not line and job != "prepare"):
                raise MachineFault(f"a worker failed: {ended.message}")
            raise Failed(ended.outcome(), "it took too long" if ended.outcome() == "timeout" else ended.message)
        if reply["outcome"] != "ok":
            raise Failed(reply["outcome"], reply["message"])
        return reply


class Workers:
    """Runs each job on an idle worker, or on a new one if all are busy. The arguments are those of a `Worker`."""

    def __init__(self, module: Sequence[str], variables: Mapping[str, str], hidden: str) -> None:
        self._arguments, self._idle = (module, variables, hidden), queue.LifoQueue[Worker]()

    def ask(self, job: str, **arguments: Any) -> Mapping[str, Any]:
        try:
            worker = self._idle.get_nowait()
        except queue.Empty:
            worker = Worker(*self._arguments)
        try:
            with locks.working():  # This may start the worker, which takes seconds of CPU time.
                worker.facts()
            return worker.ask(job, **arguments)
        finally:
            self._idle.put(worker)
