"""A task's own process: a socket in a private folder, and a life no longer than its parent's.

The child holds the read end of a pipe from its parent. However the parent ends, the pipe closes, and the
child ends all that it started and removes the folder. It leads its own session, so that whatever it
started can be found even after it was killed itself.
"""

import contextlib
import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Mapping
from pathlib import Path

from supersonic.protocol import access
from supersonic.protocol.errors import MachineFault

SOCKET_PATH_LIMIT = 107
_SOCKET = "task.sock"
_LOG = "service.log"
_OWNER = "owner"


def private_folder(prefix: str, room: int) -> Path:
    """Make a folder for this user alone, in which a socket's path may add `room` characters."""
    fits = len(os.fsencode(tempfile.gettempdir())) + len(prefix) + 10 + room <= SOCKET_PATH_LIMIT
    folder = Path(tempfile.mkdtemp(prefix=prefix, dir=None if fits else "/tmp"))
    (folder / _OWNER).symlink_to(f"{_place()} {os.getpid()}")  # A link is made whole, and even on a full disk.
    return folder


def remove_abandoned() -> int:
    """Remove the private folders that a reboot left, or a kill of all their processes at once. Returns how many."""
    host, boot, space = _place().split()
    removed = 0
    for link in {each for root in (tempfile.gettempdir(), "/tmp") for each in Path(root).glob("supersonic-*")}:
        with contextlib.suppress(OSError, ValueError):
            its_host, its_boot, its_space, pid = os.readlink(link / _OWNER).split()
            ended = its_boot != boot or (its_space == space and not os.path.exists(f"/proc/{pid}"))
            if ended and its_host == host and link.lstat().st_uid == os.getuid():
                shutil.rmtree(link)
                removed += 1
    return removed


def _place() -> str:
    """Where a process id means something: this machine, since it last started, in this namespace."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text()[:8]
    return f"{zlib.crc32(os.uname().nodename.encode())} {boot} {os.stat('/proc/self/ns/pid').st_ino}"


def end_session(leader: int) -> None:
    """Kill every other process in the session that `leader` started."""
    for pid in (int(name) for name in os.listdir("/proc") if name.isdigit()):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if pid != os.getpid() and os.getsid(pid) == leader:
                os.kill(pid, signal.SIGKILL)


class ServiceProcess:
    def __init__(self, task: str, settings: Mapping[str, str], directory: str) -> None:
        self.folder = private_folder("supersonic-", len(_SOCKET))
        self.address = f"unix:{self.folder / _SOCKET}"
        self.token = secrets.token_urlsafe(32)
        with open(self.folder / _LOG, "wb") as log:
            # -P: the user's folder may hold a `random.py`, or anything else that shadows a module.
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(self.folder), task, json.dumps(dict(settings))],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=directory,
                env=os.environ | {"TMPDIR": str(self.folder), access.TOKEN: self.token},
                start_new_session=True,
            )
        assert self.process.stdout
        with self.process.stdout as ready:
            started = ready.readline()
        if not started:
            words = self.last_words()
            self.close()
            raise MachineFault(f"the service of task '{task}' did not start: {words}")

    def last_words(self) -> str:
        with contextlib.suppress(OSError, IndexError):
            return (self.folder / _LOG).read_text(errors="replace").strip().splitlines()[-1]
        return "it gave no reason"

    def ended(self) -> bool:
        """Whether the process is gone. It is not reaped here, so its id stays ours until `close`."""
        return os.waitid(os.P_PID, self.process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None

    def close(self) -> None:
        end_session(self.process.pid)
        self.process.wait()
        assert self.process.stdin
        self.process.stdin.close()
        shutil.rmtree(self.folder, ignore_errors=True)


def _main(folder: str, task: str, settings: str) -> None:
    # Only the parent's two pipes move: what the task prints goes to the log, and it reads nothing.
    parent, ready = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    from supersonic.protocol import registry, server

    address, token = access.Address(f"{folder}/{_SOCKET}"), os.environ.pop(access.TOKEN)
    _running = server.serve(lambda: registry.load(task)(json.loads(settings)), address, token)
    with contextlib.suppress(BrokenPipeError):
        os.write(ready, b"ready\n")
        os.read(parent, 1)
    end_session(os.getpid())
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    _main(*sys.argv[1:])
