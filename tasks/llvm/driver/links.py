"""Asks a compiler's driver what a link command means, and runs that command again with another output or more flags."""

import os
import re
import shutil
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from supersonic_tasks.common.binary import objects
from supersonic_tasks.common.binary.objects import Object
from supersonic_tasks.common.builds import commands
from supersonic_tasks.llvm.driver import jobs
from supersonic_tasks.llvm.driver.jobs import Runner

_STRIPS = ("-s", "--strip-all")
_IN_PLACE = threading.Lock()


@dataclass(frozen=True)
class Link:
    """A command of clang's or gcc's driver that links. It may compile sources first."""

    command: tuple[str, ...]
    directory: str
    linker: tuple[str, ...]
    """The linker's own command, as the driver would run it."""
    jobs: tuple[tuple[str, ...], ...]
    """The jobs that come before it."""

    @property
    def compiles(self) -> list[tuple[str, ...]]:
        """The jobs that compile C or C++."""
        return [each for each in self.jobs if each[1:2] == ("-cc1",) or os.path.basename(each[0]).startswith("cc1")]

    @property
    def by_gcc(self) -> bool:
        return os.path.basename(self.linker[0]) == "collect2"

    @property
    def output(self) -> Path:
        named = [file for option, file in zip(self.linker, self.linker[1:], strict=False) if option == "-o"]
        return Path(self.directory, named[-1] if named else "a.out")

    @property
    def words(self) -> list[str]:
        """The command, with its response files expanded."""
        return list(commands.expanded(self.command, self.directory))

    @property
    def names_itself(self) -> bool:
        """Whether the file holds its own path, as the name of its first symbol version."""
        return bool(self.option(r"--?version-script.*")) and not self.option(r"--?soname.*|-h")

    @property
    def redirected(self) -> set[str]:
        """The symbols whose uses the linker gives to another definition, even within the file that defines them."""
        return set(re.findall(r"(?:^|\0)--?(?:wrap|defsym)[=\0]([^=\0]+)", "\0".join(self.linker)))

    @property
    def llvm_options(self) -> list[str]:
        """The options that the linker passes on to LLVM."""
        return re.findall(r"\0--?(?:mllvm[=\0]|plugin-opt=)(-[^\0]*)", "\0".join(self.linker))

    def option(self, pattern: str) -> str:
        """Return the last of the linker's arguments that matches a pattern, or "" if none does."""
        return next((each for each in reversed(self.linker[1:]) if re.fullmatch(pattern, each)), "")

    def with_flags(self, flags: Sequence[str]) -> "Link":
        return replace(self, command=tuple(commands.with_flags(self.command, *flags)))

    def with_options(self, options: Sequence[str]) -> "Link":
        """Return the link with more options for the linker. `-Wl,` would split them at their commas."""
        return self.with_flags([word for option in options for word in ("-Xlinker", option)])

    def with_symbols(self) -> "Link":
        """Return the link without any option that strips its file. What an ELF file loads stays the same."""
        kept: list[str] = []
        for word in self.words:
            if word.startswith("-Wl,"):
                others = [each for each in word.split(",") if each not in _STRIPS]
                kept += [",".join(others)] if others[1:] else []
            elif word not in _STRIPS:
                kept.append(word)
            elif kept[-1] == "-Xlinker":
                kept.pop()
        return replace(self, command=tuple(kept))

    def source_text(self, run: Runner) -> str:
        """Return the preprocessed text of the sources that gcc compiles in this command."""
        if not self.compiles:
            return ""
        return run([*commands.without_output(self.words), "-E", "-P", "-w", "-g0"], self.directory).message

    def run_to(self, output: Path, run: Runner) -> tuple[Object, str]:
        """Link into another file. Return that file and what the tools printed, or raise `Failed`."""
        if self.names_itself:
            printed = self._run_in_place(output, run)
        else:
            printed = run.printed(commands.with_flags(self.command, "-o", str(output)), self.directory)
        return objects.read(output.read_bytes()), printed.replace(str(output), "")

    def _run_in_place(self, output: Path, run: Runner) -> str:
        """Link to the command's own output, move all that this writes beside `output`, and put the old file back."""
        own = run.local(self.output)
        with _IN_PLACE:
            kept = own.rename(own.with_name(f".{own.name}.kept"))
            before = set(own.parent.iterdir())
            try:
                return run.printed(self.command, self.directory)
            finally:
                for each in set(own.parent.iterdir()) - before:
                    if each == own or re.fullmatch(rf"{re.escape(own.name)}\.(lto\..*|.*\.bc|resolution.*)", each.name):
                        shutil.move(each, f"{output}{each.name.removeprefix(own.name)}")
                kept.rename(own)


def ask(command: Sequence[str], directory: str, run: Runner) -> Link | None:
    """Return the command as a link, or None if it does not link. Raise `Unsupported` if the driver refuses it."""
    found = [tuple(each) for each in jobs.ask(command, directory, run)]
    for at, job in enumerate(found):
        if re.search(r"(^|[-.])(l?ld|collect2)([-.]|$)", os.path.basename(job[0])):
            return Link(tuple(commands.unwrapped(command)), directory, job, tuple(found[:at]))
    return None
