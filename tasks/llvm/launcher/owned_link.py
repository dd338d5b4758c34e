"""Runs a link of clang's, and then replaces its file by the owned pipeline's, if that is smaller."""

import os
import struct
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from supersonic.protocol import BadInput, MachineFault
from supersonic_tasks.common.builds import trees
from supersonic_tasks.common.builds.commands import Unserved, Unsupported
from supersonic_tasks.common.process import execution
from supersonic_tasks.common.process.execution import Failed, Finished, Limits
from supersonic_tasks.llvm.clang.steps import Tools
from supersonic_tasks.llvm.driver.jobs import Runner
from supersonic_tasks.llvm.driver.links import Link
from supersonic_tasks.llvm.edits.edit import Edit
from supersonic_tasks.llvm.launcher import cache
from supersonic_tasks.llvm.launcher.files import replace_file
from supersonic_tasks.llvm.launcher.recipes import Digests
from supersonic_tasks.llvm.launcher.variables import MEMO
from supersonic_tasks.llvm.owned import linker, plan
from supersonic_tasks.llvm.owned.program import OwnedProgram

LEAST_SECONDS, BYTES_PER_SECOND = 60, 20_000
"""Each of our steps may take this much processor time, and a second more for so many bytes of the user's bitcode."""


class NoSmaller(Unsupported):
    """Nothing is wrong, but the user's own file is as small as ours."""


class Passing(Runner):
    """Runs the user's own steps, whose standard output goes where the user sends it."""

    def __call__(self, command: Sequence[str], directory: str) -> Finished:
        done = subprocess.run(command, cwd=directory, stderr=subprocess.PIPE, close_fds=False)
        return Finished(done.returncode, b"", done.stderr)


class Limited(Runner):
    def __init__(self, seconds: int) -> None:
        self._limits = Limits(seconds, 1 << 46)

    def __call__(self, command: Sequence[str], directory: str) -> Finished:
        done = execution.run(command, self._limits, directory, {"LC_ALL": "C"})
        if (outcome := done.outcome()) in ("crash", "timeout", "memory"):
            what = {"crash": "crashes", "timeout": "takes too long", "memory": "runs out of memory"}[outcome]
            raise Failed(outcome, f"{os.path.basename(command[0])} {what}")
        if done.status and not (done.stdout or done.stderr):  # What it prints goes to a temporary file too.
            raise Failed("crash", f"{os.path.basename(command[0])} fails with no message, as it does on a full disk")
        return Finished(done.status, b"", done.stdout + done.stderr)


def is_for_a_user(link: Link) -> bool:
    """Return whether a link makes a finished file, and is not a build system's test of the compiler."""
    output = Path(os.path.abspath(link.output))
    is_test = output.stem == "conftest" or not trees.PROBE_FOLDERS.isdisjoint(output.parts)
    return not (is_test or str(output) == os.devnull or link.option("-r|--?relocatable|--?version|--?help"))


class OwnedLink:
    """Creating one raises `Unsupported` if the link cannot be served. It has then run nothing of the user's."""

    def __init__(self, link: Link) -> None:
        self._link, self.linked = link, False
        """Whether the user's own output has been written."""
        if link.by_gcc:
            raise Unserved("it is linked by gcc: build with clang, or find gcc's flags with supersonic deploy")
        if not (info := cache.compiler_info(link.command[0])) or info["problem"]:
            raise Unsupported(info["problem"] if info else f"there is no {link.command[0]}")
        self.version, self._edits = info["version"], {name: Edit(*each) for name, each in info["edits"].items()}
        self._tools = Tools(info["opt"], info["objdump"], info["version"], Runner())
        linker.require_ld_lld(link, self._tools)

    def run(self, recipe: Sequence[str]) -> Digests:
        """Link by the policy, and by what a recipe adds to it. Raise `Unsupported` if the user's own file must stay."""
        try:
            with tempfile.TemporaryDirectory(prefix="supersonic-cc-") as folder:
                return self._run(recipe, Path(folder))
        except OSError as error:
            raise Unsupported(f"{error.filename or 'a file'} cannot be used: {error.strerror}") from None
        except (BadInput, Failed, MachineFault, ValueError) as error:
            raise Unsupported(str(error).splitlines()[0]) from None
        except (LookupError, AssertionError, struct.error) as error:  # A fault of ours must not stop a build.
            raise Unsupported(f"supersonic-cc cannot read what the tools made: {repr(error)[:200]}") from None

    def _run(self, recipe: Sequence[str], folder: Path) -> Digests:
        command, printed = linker.linker_of(self._link, self._tools.running(Passing()), folder)
        own = linker.Linker(command, self._tools.running(Passing()), folder)
        self.linked = True
        print(printed + own.printed, end="", file=sys.stderr, flush=True)
        run = Limited(LEAST_SECONDS + sum(len(each.content) for each in own.inputs) // BYTES_PER_SECOND)
        memo = Path(os.environ[MEMO]) if os.environ.get(MEMO) else None
        program = OwnedProgram(own, self._link.command[0], self._tools.running(run), self._edits, folder, memo)
        chosen = plan.read(recipe, frozenset() if plan.inliner_in(recipe) else program.policy)
        try:
            built = program.build(chosen)
        except (Unsupported, Failed) as error:
            if own.is_thin or getattr(error, "outcome", "invalid") != "invalid":
                raise
            # From there, every function has the user's own code among its versions.
            built = program.build(chosen._replace(inliner=plan.BY_LINK))
        if built.file.size >= own.own.size:
            raise NoSmaller("that is no smaller")
        replace_file(str(self._link.output), built.file.content)
        if own.map_file:
            replace_file(str(own.map_file), built.map.encode())
        return Digests(built.file.digest, built.object.code_digest)
