"""Runs a stock tool many times without loading it each time (see forkserver.c).

The fast path is the stock tool's own `main` with the recipe's own arguments, so it cannot disagree with
the recipe. A tool that cannot be kept loaded (a script, a static binary, no linker to build the shim with)
simply runs as a process.
"""

import contextlib
import os
import queue
import struct
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from supersonic.protocol import MachineFault
from supersonic_tasks.common.process import execution
from supersonic_tasks.common.process.execution import Finished, Limits

SHIM_SOURCE = Path(__file__).with_name("forkserver.c")
_SETUP_FAILED = 125


class WarmTool:
    """A tool that is kept loaded in fork servers.

    There is one server for each thread that runs the tool at the same time. They end with this process.
    """

    def __init__(self, path: str, shim: Path | None, prefix: Callable[[str | Path], list[str]] = lambda _: []) -> None:
        """`shim` is built from `SHIM_SOURCE`. `prefix` gives the words that confine a command in a folder."""
        self.path, self._prefix = path, prefix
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
            prefix = self._prefix(directory)
            done = execution.run([*prefix, self.path, *arguments], limits, None if prefix else directory)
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
            loading = f"LD_PRELOAD=/proc/self/fd/{shim.fileno()} LD_BIND_NOW=1"
            server = subprocess.Popen(
                [*self._prefix("/"), "sh", "-c", f'{loading} exec "$0" --version', self.path],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                pass_fds=[shim.fileno()],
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
