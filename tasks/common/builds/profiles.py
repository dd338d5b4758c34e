"""Profile-guided optimisation with gcc and clang: the flags that collect and use a profile, and what it says is hot."""

import json
import os
import re
import shutil
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from supersonic.protocol import Artifact
from supersonic_tasks.common.process import execution
from supersonic_tasks.common.process.execution import Failed, Limits

FOLDER = "profile"
"""The name of the artifact, and of its folder."""
TOP = "SUPERSONIC_TOP"
"""The environment variable that tells an instrumented build its top folder."""
QUIET_CLANG = ("-Qunused-arguments",)
"""The same flags go to compilations and to links, and each has no use for some."""
SLOWDOWN = 100
"""An instrumented run may take so many times as long as the baseline. Threads that share counters are slow."""
MISMATCH = re.compile(rb"coverage-mismatch|hash mismatch|profile data may be (mismatched|out of date)")
"""Matches what a compiler says of a profile that does not fit the code."""
_WRAPPER = Path(__file__).with_name("with-profile")
_FUNCTION_NOTE = re.compile(rb"\0\0\0\x01.{4}(.{12}).{2}\0\0([\w.$]+)\0", re.S)
_NOTHING_WRITTEN = (
    "--run wrote no profile. The program must end by exit() or by returning from main, and not by a signal or _exit()"
)


class Site(NamedTuple):
    """A function, and the base name of its source file if that is known."""

    function: str
    file: str = ""


class Profile(ABC):
    """A folder into which an instrumented build writes its counts. `collect` makes them ready to use."""

    def __init__(self, compiler: Sequence[str], folder: Path) -> None:
        self._compiler, self.folder = compiler, folder

    @abstractmethod
    def collecting_flags(self, own: Collection[tuple[str, str]] = ()) -> list[str]:
        """Return the flags that instrument a build. Raise `Failed` if a tool is missing."""

    @abstractmethod
    def _forget_runs(self) -> None:
        """Drop the counts of the programs that the build itself has run."""

    @abstractmethod
    def _merge(self, left_out: Collection[str]) -> None:
        """Raise `Failed` if no counts were written."""

    @abstractmethod
    def flags(self, own: Collection[tuple[str, str]] = (), folder: Path | None = None) -> list[str]:
        """Return the flags that use the profile, or its copy in `folder`. `own` pairs sites with their own settings."""

    @abstractmethod
    def counts(self) -> Counter[Site]:
        """Return how many blocks or lines each function ran. It is empty if no tool here can read them."""

    @abstractmethod
    def _files(self) -> list[Path]: ...

    def collect(self, run: Callable[[], object], left_out: Collection[str]) -> None:
        """Run the instrumented build, and keep the counts of all but some functions. Raise `Failed` without any."""
        self._forget_runs()
        try:
            run()
        except Failed as failure:
            raise Failed("invalid", f"on the instrumented build, {failure}") from None
        self._merge(left_out)

    def artifacts(self) -> list[Artifact]:
        return [Artifact(FOLDER, f"{FOLDER}/{each.name}", each.read_bytes()) for each in sorted(self._files())]

    def _tool(self, *names: str) -> str:
        """Find the first of these tools that lies beside the compiler, or that the compiler knows of."""
        for name in names:
            asked = execution.run([*self._compiler, f"-print-prog-name={name}"], Limits(60)).stdout
            beside = Path(self._compiler[0]).resolve().with_name(name)
            if found := shutil.which(beside) or shutil.which(os.fsdecode(asked).strip()):
                return found
        return ""


class GccProfile(Profile):
    """One .gcda file for each unit, with the script that finds them. Its sites are source files."""

    def __init__(self, compiler: Sequence[str], folder: Path, only_source: str = "") -> None:
        """`only_source` is the program's one file, as the command names it, if the user's own build is not known."""
        super().__init__(compiler, folder)
        (folder / _WRAPPER.name).write_bytes(_WRAPPER.read_bytes())
        (folder / _WRAPPER.name).chmod(0o755)
        if only_source:
            (folder / "only-source").write_bytes(os.fsencode(only_source))

    def collecting_flags(self, own: Collection[tuple[str, str]] = ()) -> list[str]:
        (self.folder / "collecting").touch()
        return ["-fprofile-generate", "-fprofile-update=prefer-atomic", *self._wrapper(own, self.folder)]

    def _forget_runs(self) -> None:
        for each in self.folder.glob("*.gcda"):
            each.unlink()

    def _merge(self, left_out: Collection[str]) -> None:
        (self.folder / "collecting").unlink()
        if not any(self.folder.glob("*.gcda")):
            raise Failed("invalid", _NOTHING_WRITTEN)
        for file in self.folder.glob("*.gcda"):
            notes, counts = file.with_suffix(".gcno").read_bytes(), file.read_bytes()
            # Both files begin a function's record with its number and two checksums. In the notes, its name follows.
            for head, name in _FUNCTION_NOTE.findall(notes):
                if os.fsdecode(name) in left_out:
                    counts = counts.replace(head, bytes(each ^ 0x55 for each in head[:3]) + head[3:])
            file.write_bytes(counts)

    def flags(self, own: Collection[tuple[str, str]] = (), folder: Path | None = None) -> list[str]:
        warnings = "-Wno-missing-profile", "-Wno-error=coverage-mismatch"
        return ["-fprofile-use", "-fprofile-correction", *warnings, *self._wrapper(own, folder or self.folder)]

    def _wrapper(self, own: Collection[tuple[str, str]], folder: Path) -> list[str]:
        return ["-wrapper", ",".join([str(folder / _WRAPPER.name), *map("=".join, own)])]

    def counts(self) -> Counter[Site]:
        own_name = Path(self._compiler[0]).resolve().name
        gcov, found = self._tool(re.sub(r"gcc|g\+\+", "gcov", own_name, count=1), "gcov"), Counter[Site]()
        command = [gcov, "--json-format", "--stdout", *map(str, self.folder.glob("*.gcda"))]
        for line in execution.run(command, Limits(), self.folder).stdout.splitlines() if gcov else ():
            for file in json.loads(line)["files"] if line.endswith(b"}") else ():
                for each in file["lines"]:
                    found[Site(each.get("function_name", ""), os.path.basename(file["file"]))] += each["count"]
        return +found

    def _files(self) -> list[Path]:
        return [each for each in self.folder.iterdir() if each.suffix != ".gcno"]


class ClangProfile(Profile):
    """One .profdata file. Its sites are functions."""

    FILE = "merged.profdata"

    def collecting_flags(self, own: Collection[tuple[str, str]] = ()) -> list[str]:
        major = execution.run([*self._compiler, "-dumpversion"], Limits(60)).stdout.decode().partition(".")[0]
        self._profdata = self._tool(f"llvm-profdata-{major}", "llvm-profdata")
        if not self._profdata:
            raise Failed("invalid", f"there is no llvm-profdata beside {self._compiler[0]}: install llvm-{major}")
        return [f"-fprofile-generate={self.folder}", "-fprofile-update=atomic", *self._naming(own), *QUIET_CLANG]

    def _forget_runs(self) -> None:
        for each in self.folder.glob("*.profraw"):
            each.unlink()

    def _merge(self, left_out: Collection[str]) -> None:
        # A program makes its file as it starts, and fills it as it ends.
        if not (raw := [each for each in self.folder.glob("*.profraw") if each.stat().st_size]):
            raise Failed("invalid", _NOTHING_WRITTEN)
        without = [f"--no-function=(^|;)({'|'.join(map(re.escape, sorted(left_out)))})$"] if left_out else []
        (self.folder / "options").write_text("\n".join(each.replace("\\", "\\\\") for each in without))
        done = execution.run([self._profdata, "merge", "@options", "-o", self.FILE, *raw], Limits(), self.folder)
        if done.outcome() != "ok":
            raise Failed("invalid", f"{self._profdata} fails: {done.cause}")

    def flags(self, own: Collection[tuple[str, str]] = (), folder: Path | None = None) -> list[str]:
        warnings = "-Wno-profile-instr-unprofiled", "-Wno-error=backend-plugin"
        return [f"-fprofile-use={(folder or self.folder) / self.FILE}", *self._naming(own), *warnings]

    def _naming(self, own: Collection[tuple[str, str]]) -> list[str]:
        # Without the first, a static function is known by its file's full path, and has no profile in another folder.
        options = "-static-func-full-module-prefix=false", *(f"-force-attribute={':'.join(each)}" for each in own)
        return [word for each in options for word in ("-mllvm", each)]

    def counts(self) -> Counter[Site]:
        command = [self._profdata, "show", "--all-functions", "--counts", self.FILE]
        listing, found = execution.run(command, Limits(), self.folder).stdout.decode(errors="replace"), Counter[Site]()
        for name, blocks in re.findall(r"^  (\S.*):\n(?:    .*\n)*?    Block counts: \[(.*)\]", listing, re.M):
            file, _, function = name.rpartition(";")
            found[Site(function, file)] += sum(map(int, re.findall(r"\d+", blocks)))
        return +found

    def _files(self) -> list[Path]:
        return [self.folder / self.FILE]


def why_not_instrumented(error: str) -> str:
    """Name the cause of an instrumented build's failure."""
    if re.search(r"clang_rt\.profile|cannot find -lgcov", error):
        return f"the compiler lacks its profile runtime, which for clang is in the package of compiler-rt ({error})"
    if re.search(r"undefined.*(__gcov|__llvm_profile)", error):
        return "{flags} does not reach the link, which needs it too for a profile"
    return f"with instrumentation, {error}"
