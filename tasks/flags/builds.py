"""The two ways to build a program with given flags: one source file, or the user's command in a copy of a folder."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from supersonic.protocol import Artifact, BadInput
from supersonic_tasks.common.binary import objects
from supersonic_tasks.common.binary.objects import Object
from supersonic_tasks.common.binary.registers import uses_frame_register
from supersonic_tasks.common.builds import trees
from supersonic_tasks.common.corpus.sources import CXX, Source
from supersonic_tasks.common.process import execution
from supersonic_tasks.common.process.execution import Failed, Limits
from supersonic_tasks.common.timing.executable import Executable, filled

SUFFIXES = (".c", *CXX)
FLAGS, SOURCE = "{flags}", "{source}"
TEXT_LIMIT = 1 << 20
_STILL_CLOCK = {"SOURCE_DATE_EPOCH": "0"}
_ELF = b"\x7fELF"


@dataclass(frozen=True)
class Built:
    """The result of one build."""

    executable: Executable
    artifacts: tuple[Artifact, ...] = ()
    interface: Object | None = None
    """The object file, if the build stops at one. It must define and need the same symbols as the baseline's."""


class Builder(Protocol):
    """Builds one program with any flags."""

    identity: str
    """A string that changes whenever an input of the build changes."""
    text: str
    """The program's source code, for its observation."""
    uses_frame_register: bool
    """Whether the program's inline assembly may use the frame pointer's register."""

    def build(self, flags: Sequence[str], folder: Path, seconds: int, linked: bool) -> Built:
        """Build in an empty folder, or raise `Failed`."""


def _run(command: Sequence[str], seconds: int, directory: str | Path, variables: dict[str, str]) -> bytes:
    done = execution.run(command, Limits(seconds, 1 << 46), directory, _STILL_CLOCK | variables)
    if (outcome := done.outcome()) != "ok":
        lines = done.message.splitlines()
        raise Failed(outcome, next((line for line in lines if re.search("error|undefined", line)), lines[-1]))
    return done.stdout


class FileBuilder:
    """Builds one source file with the compiler itself."""

    def __init__(self, compiler: Sequence[str], source: Source, link_flags: Sequence[str], run: str) -> None:
        self._command, self._source, self._run = [*compiler, *source.flags], source, run
        cxx_runtime = ["-lstdc++"] if source.file.endswith(CXX) else []
        self._libraries = [*link_flags, *cxx_runtime, "-lm"]
        printed = _run([*self._command, "-O2", "-E", source.file], 600, source.directory, {}).decode(errors="replace")
        # Each piece of output follows a line marker, which has the flag 3 if the piece is from a system header.
        _, *pieces = re.split(r'^# \d+ ".*"(.*)\n', printed, flags=re.M)
        self.text = "".join(text for marks, text in zip(pieces[::2], pieces[1::2], strict=True) if "3" not in marks)
        self.uses_frame_register = uses_frame_register(printed)
        self.identity = repr(("".join(pieces[1::2]) or printed, source.flags, self._libraries, run))

    def build(self, flags: Sequence[str], folder: Path, seconds: int, linked: bool) -> Built:
        file = folder / ("program" if linked else f"{Path(self._source.file).stem}.o")
        rest = self._libraries if linked else ["-c"]
        _run([*self._command, *flags, self._source.file, *rest, "-o", str(file)], seconds, self._source.directory, {})
        try:
            built = objects.read(content := file.read_bytes())
        except ValueError as error:
            raise Failed("invalid", f"{error}; give --build and --binary to measure another kind of file") from None
        artifacts = () if linked else (Artifact("object", file.name, content),)
        return Built(Executable.of(file, self._run, built.size), artifacts, None if linked else built)


@dataclass(frozen=True)
class Commands:
    """The user's options for building and running a folder."""

    build: str
    run: str
    binary: str
    cc: str
    """The build's $CC, if the user named a compiler."""


class TreeBuilder:
    """Builds a folder with the user's `--build` command, each time in a fresh copy of a snapshot."""

    def __init__(self, root: Path, source: str, commands: Commands, snapshot: Path) -> None:
        self._commands, self._snapshot, self._source = commands, snapshot / (root.name or "root"), source
        trees.copy(root, self._snapshot, lambda path: (path / "pyvenv.cfg").exists())
        digest, self.text, self.uses_frame_register = hashlib.sha256(), "", False
        for file in _files(self._snapshot):
            content = file.read_bytes()
            if file.name.endswith(SUFFIXES) and len(self.text) < TEXT_LIMIT:
                self.text += content.decode(errors="replace")
            if b"asm" in content.lower() and b"\0" not in content:
                self.uses_frame_register |= uses_frame_register(content.decode(errors="replace"))
            digest.update(bytes(file.relative_to(self._snapshot)) + hashlib.sha256(content).digest())
        self.identity = repr((digest.hexdigest(), source, commands))

    def build(self, flags: Sequence[str], folder: Path, seconds: int, linked: bool) -> Built:
        tree, commands, slots = folder / self._snapshot.name, self._commands, {SOURCE: self._source}
        trees.copy(self._snapshot, tree, lambda _: False)
        before = {file: file.stat().st_mtime_ns for file in _files(tree)}
        # The flags are not quoted, so that the slot may stand inside quotes. They hold no shell metacharacters.
        script = " ".join(flags).join(filled(piece, slots) for piece in commands.build.split(FLAGS))
        _run(["sh", "-c", script], seconds, tree, {"CC": commands.cc} if commands.cc else {})
        written = [file for file in _files(tree) if before.get(file) != file.stat().st_mtime_ns]
        if not written:
            raise Failed(
                "invalid", "it wrote no file. It runs in a copy of the folder, so name files by relative paths"
            )
        contents = [file.read_bytes() for file in self._measured_files(tree, written)]
        size = sum(objects.read(each).size if each.startswith(_ELF) else len(each) for each in contents)
        # The digest covers every ELF file, since the measured ones alone do not show that two builds are the same.
        binaries = tuple(file for file in written if _elf_type(file))
        parts = [hashlib.sha256(file.read_bytes()).digest() for file in binaries]
        parts += [hashlib.sha256(each).digest() for each in contents]
        digest = hashlib.sha256(b"".join(parts)).digest() if parts else b""
        own = tuple(file for file in binaries if trees.PROBE_FOLDERS.isdisjoint(file.relative_to(tree).parts))
        return Built(Executable(folder, ("sh", "-c", filled(commands.run, slots)), tree, size, digest, own))

    def _measured_files(self, tree: Path, written: Sequence[Path]) -> list[Path]:
        """Return the file that `--binary` names, else the linked programs and shared libraries, else the objects."""
        if self._commands.binary:
            if (tree / self._commands.binary).resolve() not in {each.resolve() for each in written}:
                raise Failed("invalid", f"it did not write --binary {self._commands.binary}")
            return [tree / self._commands.binary]
        linked = [
            file
            for file in written
            if _elf_type(file) > 1 and trees.PROBE_FOLDERS.isdisjoint(file.relative_to(tree).parts)
        ]
        return linked or [file for file in written if _elf_type(file) == 1]


def root_of(path: str) -> tuple[Path, str]:
    """Return the folder that a program's build runs in, and the program's path from there."""
    given = Path(os.path.abspath(path))
    if not given.exists():
        raise BadInput(f"{path}: no such file or folder")
    if given.is_dir():
        root = given
    elif given.is_relative_to(Path.cwd()):
        root = Path.cwd()
    else:
        root = given.parent
    return root, os.path.join(".", given.relative_to(root))


def _files(tree: Path) -> Iterator[Path]:
    return (each for each in sorted(tree.rglob("*")) if each.is_file() and not each.is_symlink())


def _elf_type(file: Path) -> int:
    """Return the file's ELF type: 1 for an object, 2 or 3 for a linked file, and 0 if it is not ELF."""
    with file.open("rb") as stream:
        head = stream.read(18)
    return max(head[16:], default=0) if head.startswith(_ELF) else 0
