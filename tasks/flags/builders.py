"""The two ways to build a program with given flags: one source file, or the user's command in a copy of a folder."""

import hashlib
import os
import re
import shlex
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from supersonic.protocol import Artifact, BadInput
from supersonic_tasks.common import options
from supersonic_tasks.common.binary import assembly, objects
from supersonic_tasks.common.builds import profiles, replay, sealed, trees
from supersonic_tasks.common.corpus.sources import CXX, Source
from supersonic_tasks.common.corpus.whole_programs import WholeProgram
from supersonic_tasks.common.machine.home import provided
from supersonic_tasks.common.process.execution import Failed, Finished, Limits
from supersonic_tasks.common.timing.executable import Executable, Runs, filled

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
    is_object: bool = False
    """Whether the build stops at an object, which must define and need the same symbols as the baseline's."""
    printed: bytes = b""
    """What the build printed."""


class Builder(Protocol):
    """Builds one program with any flags."""

    identity: str
    """A string that changes whenever an input of the build changes."""
    text: str
    """The program's source code, for its observation."""
    assembly: str
    """The program's inline assembly."""

    def build(self, flags: Sequence[str], folder: Path, seconds: int, linked: bool) -> Built:
        """Build, or raise `Failed`. `folder` is empty, and lasts as long as the result is used."""


def succeeded(done: Finished, whose: str = "") -> Finished:
    if (outcome := done.outcome()) != "ok":
        raise Failed(outcome, whose + done.cause)
    return done


class FileBuilder:
    """Builds one source file with the compiler itself."""

    def __init__(self, compiler: Sequence[str], source: Source, link_flags: Sequence[str], run: Runs) -> None:
        self._command, self.source, self._run = [*compiler, *source.flags], source, run
        cxx_runtime = ["-lstdc++"] if source.file.endswith(CXX) else []
        self._libraries = [*link_flags, *cxx_runtime, "-lm"]
        printed = self._compile(["-O2", "-E", source.file], 600).stdout.decode(errors="replace")
        # Each piece of output follows a line marker, which has the flag 3 if the piece is from a system header.
        _, *pieces = re.split(r'^# \d+ ".*"(.*)\n', printed, flags=re.M)
        self.text = "".join(text for marks, text in zip(pieces[::2], pieces[1::2], strict=True) if "3" not in marks)
        self.assembly = assembly.in_source(printed)
        self.identity = repr(("".join(pieces[1::2]) or printed, source.flags, self._libraries, run))
        if re.search(r"\.(incbin|include)\b", self.assembly):  # The text does not hold those files.
            with tempfile.TemporaryDirectory() as folder:
                self.identity += self.build(["-O2"], Path(folder), 600, linked=False).executable.digest.hex()

    def build(self, flags: Sequence[str], folder: Path, seconds: int, linked: bool) -> Built:
        file = folder / ("program" if linked else f"{Path(self.source.file).stem}.o")
        rest = self._libraries if linked else ["-c"]
        done = self._compile([*flags, self.source.file, *rest, "-o", str(file)], seconds)
        try:
            built = objects.read(content := file.read_bytes())
        except ValueError as error:
            raise Failed("invalid", f"{error}; give --build and --binary to measure another kind of file") from None
        artifacts = () if linked else (Artifact("object", file.name, content),)
        return Built(Executable.of(file, self._run, built.size), artifacts, not linked, done.stderr)

    def _compile(self, words: Sequence[str], seconds: int) -> Finished:
        command = [*self._command, *words]
        return succeeded(sealed.run(command, Limits(seconds, 1 << 46), self.source.directory, _STILL_CLOCK))


@dataclass(frozen=True)
class Commands:
    """The user's options for building and running a folder."""

    build: str
    run: Runs
    binary: str
    cc: str
    """The build's $CC, if the user named a compiler."""


class TreeBuilder:
    """Builds a folder with the user's `--build` command, each time in a fresh copy of a snapshot."""

    def __init__(self, root: Path, source: str, commands: Commands) -> None:
        self._commands, self._snapshot, self._source = commands, sealed.Snapshot(root), source
        digest, self.text, self.assembly = hashlib.sha256(), "", ""
        for file in trees.files_in(self._snapshot.tree):
            content = file.read_bytes()
            if file.name.endswith(SUFFIXES) and len(self.text) < TEXT_LIMIT:
                self.text += content.decode(errors="replace")
            if b"asm" in content.lower() and b"\0" not in content:
                self.assembly += " " + assembly.in_source(content.decode(errors="replace"))
            digest.update(bytes(file.relative_to(self._snapshot.tree)) + hashlib.sha256(content).digest())
        self.identity = repr((digest.hexdigest(), source, commands))
        self.writable: Path | None = None
        """A folder of ours that its builds and runs may write to."""
        self.records = False
        """Whether a build records its commands, for a `Replay`."""

    def build(self, flags: Sequence[str], folder: Path, seconds: int, linked: bool) -> Built:
        copy, commands, slots = self._snapshot.copy(), self._commands, {SOURCE: self._source}
        tree = copy.tree
        before = {file: file.stat().st_mtime_ns for file in trees.files_in(tree)}
        # The flags are not quoted, so that the slot may stand inside quotes. They hold no shell metacharacters.
        script = " ".join(flags).join(filled(piece, slots) for piece in commands.build.split(FLAGS))
        variables = _STILL_CLOCK | ({"CC": commands.cc} if commands.cc else {})
        if self.writable:
            copy.allow(self.writable)
        variables |= {profiles.TOP: str(copy.seen), **(replay.recording(copy) if self.records else {})}
        done = succeeded(
            copy.run(["sh", "-c", script], Limits(seconds, 1 << 46), variables=variables), "--build fails: "
        )
        written = [file for file in trees.files_in(tree) if before.get(file) != file.stat().st_mtime_ns]
        if not written:
            raise Failed(
                "invalid", "it wrote no file. It runs in a copy of the folder, so name files by relative paths"
            )
        contents = [file.read_bytes() for file in self._measured_files(tree, written)]
        size = sum(objects.read(each).size if each.startswith(_ELF) else len(each) for each in contents)
        # The digest covers every ELF file, since the measured ones alone do not show that two builds are the same.
        binaries = tuple(file for file in written if elf_type(file))
        parts = [hashlib.sha256(file.read_bytes()).digest() for file in binaries]
        parts += [hashlib.sha256(each).digest() for each in contents]
        digest = hashlib.sha256(b"".join(parts)).digest() if parts else b""
        own = tuple(file for file in binaries if trees.PROBE_FOLDERS.isdisjoint(file.relative_to(tree).parts))
        runs = commands.run.filled(slots)
        executable = Executable(tree, ("sh", "-c", runs.searched), copy.seen, size, digest, own, copy, runs.held_out)
        return Built(executable, printed=done.stdout + done.stderr)

    def _measured_files(self, tree: Path, written: Sequence[Path]) -> list[Path]:
        """Return the files that `--binary` names, else the linked programs and shared libraries, else the objects."""
        if self._commands.binary:
            names = options.paths(self._commands.binary, lambda name: (tree / name).is_file())
            for name in names:
                if (tree / name).resolve() not in written:
                    raise Failed("invalid", f"it did not write --binary {name}")
            return [tree / name for name in names]
        linked = [
            file
            for file in written
            if elf_type(file) > 1 and trees.PROBE_FOLDERS.isdisjoint(file.relative_to(tree).parts)
        ]
        return linked or [file for file in written if elf_type(file) == 1]


def of_benchmark(program: WholeProgram, compiler: Sequence[str]) -> TreeBuilder:
    """Return a builder that compiles each of a benchmark's files in an empty folder, and links them."""
    cc, cxx = f"{shlex.join([*compiler, *program.flags])} {FLAGS}", any(each.suffix != ".c" for each in program.files)
    lines = [f"{cc} -c {shlex.quote(str(each))}" for each in program.files]
    lines.append(f"{cc} {shlex.join(f'{each.stem}.o' for each in program.files)} {'-lstdc++' * cxx} -lm -o program")
    builder = TreeBuilder(
        provided("empty", lambda _: None), ".", Commands(" && ".join(lines), Runs(program.run), "", "")
    )
    builder.text = "".join(each.read_text(errors="replace") for each in program.files)[:TEXT_LIMIT]
    return builder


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


def elf_type(file: Path) -> int:
    """Return the file's ELF type: 1 for an object, 2 or 3 for a linked file, and 0 if it is not ELF."""
    with file.open("rb") as stream:
        head = stream.read(18)
    return max(head[16:], default=0) if head.startswith(_ELF) else 0
