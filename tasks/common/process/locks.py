"""The locks that keep a machine quiet for a timing, across all of a user's processes."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

from supersonic_tasks.common.machine.home import home


@contextlib.contextmanager
def _locked(name: str, mode: int) -> Iterator[None]:
    # TMPDIR would not do: every service has its own, and all must share the lock.
    folder = Path(os.environ.get("SUPERSONIC_LOCKS") or ("/tmp" if os.access("/tmp", os.W_OK) else home()))
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"supersonic-{os.getuid()}-{name}.lock"
    handle = os.open(path, os.O_CREAT | os.O_RDONLY | os.O_NOFOLLOW, 0o600)
    try:
        fcntl.flock(handle, mode)
        yield
    finally:
        os.close(handle)


@contextlib.contextmanager
def working() -> Iterator[None]:
    """Hold this around work that would disturb a timing. Any number of holders work at once."""
    with contextlib.ExitStack() as stack:
        with _locked("queue", fcntl.LOCK_EX):
            stack.enter_context(_locked("machine", fcntl.LOCK_SH))
        yield


@contextlib.contextmanager
def alone() -> Iterator[None]:
    """Hold this around a timing. It waits out this user's work and timings in any process, and blocks new ones."""
    with _locked("queue", fcntl.LOCK_EX), _locked("machine", fcntl.LOCK_EX):
        yield
