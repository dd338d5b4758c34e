"""Calls a function in a forked process, so that a crash, its threads and its memory all end with the call."""

import multiprocessing
import signal
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from supersonic.protocol import MachineFault
from supersonic_tasks.common.process.worker_loop import deadline
from supersonic_tasks.tvm.measure.errors import CallFailed

Result = TypeVar("Result")
STEP_SECONDS = 3600
"""The time limit of every step other than building or running a candidate, which have tighter ones."""


def isolated(function: Callable[[], Result]) -> Result:
    """Call a function in a forked process, and return its result.

    An error that is the machine's fault keeps its type. Any other error, or a crash, raises `CallFailed`.
    """
    context = multiprocessing.get_context("fork")
    receiving, sending = context.Pipe(duplex=False)
    process = context.Process(target=_call, args=(function, sending))
    process.start()
    sending.close()
    try:
        with receiving:
            result, error = receiving.recv()
    except EOFError:
        process.join()
        raise _error_of_exit(process.exitcode or 0) from None
    process.join()
    if error:
        raise error
    return result


def _call(function: Callable[[], Any], sending: Connection) -> None:
    try:
        with deadline(STEP_SECONDS):
            sending.send((function(), None))
    except (MemoryError, OSError, MachineFault) as error:
        sending.send((None, error))
    except Exception as error:  # The exceptions of TVM and ONNX Runtime cannot all be pickled.
        sending.send((None, CallFailed(str(error) or type(error).__name__)))


def _error_of_exit(status: int) -> Exception:
    if status in (-signal.SIGKILL, -signal.SIGTERM):
        return MachineFault("a worker was ended from outside, perhaps for lack of memory")
    cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
    return CallFailed(f"it crashes ({cause})")
