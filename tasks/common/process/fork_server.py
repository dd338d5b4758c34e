"""Runs a stock tool many times without loading it each time (see forkserver.c).

The fast path is the stock tool's own `main` with the recipe's own arguments, so it cannot disagree with
the recipe. A tool that cannot be kept loaded (a script, a static binary, no linker to build the shim with)
simply runs as a process.
"""

import contextlib
import hashlib
import os
import queue
import struct
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from supersonic.protocol import MachineFault
from supersonic_tasks.common.machine.home import provided
from supersonic_tasks.common.process import execution
from supersonic_tasks.common.process.execution import Finished, Limits

_SOURCE = Path(__file__).with_name("forkserver.c")
_SETUP_FAILED = 125


def build_shim(compiler: Sequence[str]) -> Path | None:
    """Build the fork server, as `build_library` does."""
    return build_library(compiler, _SOURCE)


def build_library(compiler: Sequence[str], source: Path) -> Path | None:
    """Build a library to preload, once, with a C compiler for this machine. Return None if that compiler cannot."""

    def build(folder: Path) -> None:
        command = [*compiler, "-O1", "-shared", "-fPIC", str(source), "-ldl", "-o", f"{source.stem}.so"]
        execution.run(command, Limits(), folder).outcome()

    key = hashlib.sha256(source.read_bytes() + repr(compiler).encode()).hexdigest()[:16]
    library = provided(f"built/{source.stem}-{key}", build) / f"{source.stem}.so"
    return library if library.exists() else None


class WarmTool:
    """A tool that is kept loaded in fork servers.

    There is one server for each thread that runs the tool at the same time. They end with this process.
    """

    def __init__(self, path: str, shim: Path | None) -> None:
        self.path = path
        with open(path, "rb") as file:
            self._shim = shim if file.read(4) == b"\x7fELF" else None
        self._idle: queue.SimpleQueue[subprocess.Popen[bytes]] = queue.SimpleQueue()

    @property
    def warm(self) -> bool:
        return self._shim is not None

    def run(self, arguments: Sequence[str], limits: Limits, directory: str | Path) -> Finished:
        """Run the tool. All that it prints is in `stderr`."""
        try:
            server: subprocess.Popen[bytes] | None = self._idle.get_nowait()
        except queue.Empty:
            server = self._start()
        if server is None:
            done = execution.run([self.path, *arguments], limits, directory)
            return Finished(done.status, b"", done.stdout + done.stderr)
        assert server.stdin and server.stdout  # noqa: PT018
        with tempfile.NamedTemporaryFile() as log:
            fields = (limits.seconds, limits.wall_seconds, limits.memory, directory, log.name, self.path)
            request = b"".join(os.fsencode(str(field)) + b"\0" for field in (*fields, *arguments))
            with contextlib.suppress(BrokenPipeError):
                server.stdin.write(struct.pack("I", len(request)) + request)
                server.stdin.flush()
            reply = server.stdout.read(4)
            if len(reply) < 4:
                _end(server)
                raise MachineFault(f"the warm {self.path} was ended from outside")
            self._idle.put(server)
            status = os.waitstatus_to_exitcode(struct.unpack("i", reply)[0])
            if status == _SETUP_FAILED:
                raise MachineFault(f"{self.path} could not be started in {directory}")
            return Finished(status, b"", log.read(execution.OUTPUT_LIMIT))

    def _start(self) -> subprocess.Popen[bytes] | None:
        if self._shim is None:
            return None
        # The shim is passed by descriptor, because LD_PRELOAD splits a path at its spaces. If it does not load, the
        # tool prints its version and exits, without the server's greeting.
        with open(self._shim, "rb") as shim:
            server = subprocess.Popen(
                [self.path, "--version"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                pass_fds=[shim.fileno()],
                env=os.environ | {"LD_PRELOAD": f"/proc/self/fd/{shim.fileno()}", "LD_BIND_NOW": "1"},
            )
        assert server.stdout
        if server.stdout.read(4) == b"warm":
            return server
        _end(server)
        self._shim = None
        return None


def _end(server: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(BrokenPipeError), server:
        server.kill()
