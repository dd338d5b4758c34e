"""Asks clang's or gcc's driver which jobs a command stands for. They spell each setting and output in one way."""

import os
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

from supersonic_tasks.common.builds import commands
from supersonic_tasks.common.builds.commands import Unsupported
from supersonic_tasks.common.process.execution import Finished

NOT_C = "it is not C or C++"
USES_LTO = "it uses LTO, which is tuned at the link: give the build to deploy with --build"


class NoObject(Unsupported):
    """The command does not compile C or C++ to an object: it preprocesses or assembles, for example."""


class Runner:
    """Runs tools without limits, as a build itself would. Deploy has subclasses that confine them."""

    def __call__(self, command: Sequence[str], directory: str) -> Finished:
        """Run a command in a folder. All that it prints is in `stderr`."""
        variables = os.environ | {"LC_ALL": "C"}  # gcc translates its messages.
        output = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        done = subprocess.run(command, cwd=directory, env=variables, **output)  # type: ignore[call-overload]
        return Finished(done.returncode, b"", done.stdout)

    def local(self, *parts: str | Path) -> Path:
        """Return where this process finds a path that a command names."""
        return Path(*parts)

    def printed(self, command: Sequence[str], directory: str) -> str:
        """Run a command and return what it printed, or raise `Failed`."""
        if (done := self(command, directory)).status:
            raise done.failure()
        return done.stderr.decode(errors="replace")


def ask(command: Sequence[str], directory: str, run: Runner) -> list[list[str]]:
    """Return the commands that the driver would run. Raise `Unsupported` if it refuses."""
    compiler, *words = commands.unwrapped(command) or [""]
    # The driver writes the diagnostics file even under -###, so it is redirected.
    writes_diagnostics = any("-serialize-diag" in each for each in commands.expanded(words, directory))
    redirect = ["--serialize-diagnostics", os.devnull] if writes_diagnostics else []
    try:
        printed = os.fsdecode(run([compiler, "-###", *commands.with_flags(words, *redirect)], directory).stderr)
    except OSError as error:
        raise Unsupported(f"its compiler {compiler} cannot be run: {error.strerror}") from None
    if error_line := re.search(r"^\S+: (?:fatal )?error: (.*)", printed, re.M):
        raise Unsupported(f"{os.path.basename(compiler)} refuses its command: {error_line[1]}")
    return commands.jobs_in(printed)
