"""The main loop of a worker process (see workers.py): it answers lines of JSON, and forks for every job.

A candidate that crashes or hangs thus ends only its own process, and whatever the compiler leaks goes with it. The
worker itself must run nothing in parallel, since a thread pool would not survive a fork.
"""

import contextlib
import json
import os
import resource
import signal
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NoReturn

Reply = dict[str, Any]
Answer = Callable[[str, Mapping[str, Any]], Reply]
"""Takes a job's name and arguments, and returns a reply with an `outcome`, and a `message` unless that is "ok"."""


@contextlib.contextmanager
def deadline(seconds: float) -> Iterator[None]:
    """End the process if the block takes longer."""
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def serve(answer: Answer, memory: int) -> NoReturn:
    """Answer the jobs on standard input until it closes, within `memory` bytes of data."""
    replies = open(os.dup(1), "w")  # noqa: SIM115
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # A user's program may print.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(ValueError):  # The limit is already lower.
        resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
    for job, arguments in map(json.loads, sys.stdin):
        reply = _forked(answer, job, arguments)
        print(json.dumps(reply), file=replies, flush=True)
    os._exit(0)  # Python's own shutdown takes up to a second of a core, which would disturb another process's timing.


def _forked(answer: Answer, job: str, arguments: Mapping[str, Any]) -> Reply:
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            with open(writing, "w") as pipe:
                json.dump(answer(job, arguments), pipe)
        except BaseException:
            sys.excepthook(*sys.exc_info())
            os._exit(1)
        os._exit(0)
    os.close(writing)
    with open(reading) as pipe:
        text = pipe.read()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return {"status": status} if status else json.loads(text or '{"status": 0}')
