"""One compiler's command on one text, and what can be had from it."""

import os
import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from supersonic.protocol import BadInput
from supersonic_tasks.common.builds import sealed
from supersonic_tasks.common.process.execution import Limits
from supersonic_tasks.stoke.compile.preprocessor_output import Preprocessed
from supersonic_tasks.stoke.compile.syntax_tree import SyntaxTree

LIMITS = Limits(seconds=300)
TRAP_IF_UNDEFINED = ("-fsanitize=undefined", "-fsanitize-undefined-trap-on-error", "-O1")
_MACHINE_CODE = ("-w", "-g0", "-fno-lto")
_PATCH_RECORD = re.compile(r"\t\.section\s+__patchable_function_entries.*\n(?:\t\.(?:align|quad).*\n)+")


@dataclass(frozen=True)
class Compilation:
    """Compiles `source` in place of a file. The methods raise `BadInput` with the compiler's first error."""

    compiler: str
    """`gcc` or `clang`."""
    command: tuple[str, ...]
    source: bytes
    file: str
    """Its name in messages."""
    folder: str = ""
    """Where the text's includes are looked for."""
    directory: str = ""
    """Where a command with the user's words runs. It can then write to none of their files."""
    root: Path = Path()
    patched: tuple[tuple[Path, bytes], ...] = ()
    """Files under `root`, each with the text that the compiler reads in its place."""

    def __str__(self) -> str:
        return f"in {self.file} under {Path(self.command[0]).name}"

    @property
    def path(self) -> Path:
        """The file that the text stands for, if it has a folder."""
        return Path(self.folder, Path(self.file).name).resolve() if self.folder else Path()

    def with_flags(self, *flags: str) -> Self:
        return replace(self, command=(*self.command, *flags))

    def with_patch(self, root: Path, patched: Mapping[Path, bytes]) -> Self:
        return replace(self, directory=self.directory or os.getcwd(), root=root, patched=tuple(patched.items()))

    def assembly(self, *flags: str) -> str:
        """Return assembly in AT&T syntax."""
        if self.compiler == "gcc":  # It would turn one of two equal functions into a jump to the other.
            flags = ("-fno-ipa-icf", *flags)
        text = self._output("-S", *_MACHINE_CODE, *flags).decode(errors="replace")
        if re.search(r"^\s*\.intel_syntax", text, re.MULTILINE):
            if "#APP" in text:
                raise BadInput(f"{self.file} has inline assembly in Intel syntax, which cannot be read")
            text = self._output("-S", *_MACHINE_CODE, *flags, "-masm=att").decode(errors="replace")
        # gcc records a patchable entry inside or before its function, and clang assembles that only after it.
        return _PATCH_RECORD.sub("", text) + "".join(_PATCH_RECORD.findall(text)) if self.compiler == "gcc" else text

    def object(self, *flags: str) -> bytes:
        return self._output("-c", *_MACHINE_CODE, *flags)

    def failure(self) -> str:
        """Return why it does not compile with all the warnings that its flags ask for, or "" if it does."""
        try:
            self._output("-c")
        except BadInput as error:
            return str(error)
        return ""

    def macros(self) -> set[str]:
        """Return the names of the macros that the command defines before any text."""
        listed = replace(self, source=b"")._output("-w", "-dM", "-E").decode(errors="replace")
        return set(re.findall(r"^#define (\w+)", listed, re.MULTILINE))

    def preprocessed(self) -> Preprocessed:
        output = self._output("-w", "-dD", "-E").decode(errors="surrogateescape")
        return Preprocessed(output, self.source, self.path, self.directory)

    def syntax_tree(self) -> SyntaxTree:
        with tempfile.TemporaryDirectory() as scratch:
            # Redirect the tree to a file, since it can be longer than the output that `execution.run` keeps.
            tree = Path(scratch, "tree.json")
            command = ["sh", "-c", 'exec "$@" > "$0"', str(tree), *self.command]
            self._run([*command, "-fsyntax-only", "-w", "-Xclang", "-ast-dump=json"], Path(scratch))
            return SyntaxTree.read(tree)

    def _output(self, *flags: str) -> bytes:
        with tempfile.TemporaryDirectory() as scratch:
            output = Path(scratch, "output")
            self._run([*self.command, *flags, "-o", str(output)], Path(scratch))
            if not output.exists():
                raise BadInput(f"with your flags, {self.compiler} writes no code")
            return output.read_bytes()

    def _run(self, command: Sequence[str], scratch: Path) -> None:
        path, source, directory = scratch / "source.c", self.source, self.directory
        tree, rules = scratch / "tree", list[sealed.Rule]()
        moves = self.patched and sealed.method() != sealed.MOUNTS
        if moves:  # No file can be mounted in another's place, so the command is pointed to a tree of links.
            shutil.copytree(self.root, tree, True, shutil.ignore_patterns(scratch.name, ".git"), os.symlink)
            root = re.compile(rf"{re.escape(str(self.root))}(?=/|$)")
            directory, *command = (root.sub(lambda _: str(tree), each) for each in (directory, *command))
            source = source.replace(bytes(self.root), bytes(tree), 1)
        for file, text in self.patched:
            stand_in = tree / file.relative_to(self.root)
            stand_in.parent.mkdir(parents=True, exist_ok=True)
            stand_in.unlink(missing_ok=True)
            stand_in.write_bytes(text)
            rules += [] if moves else [("w", stand_in, file)]
        path.write_bytes(source)
        seal = sealed.prefix(directory, [scratch], rules) if directory else []
        inputs = f"-ffile-prefix-map={scratch}/=", "-iquote", self.folder or scratch, path
        done = sealed.finished([*seal, *command, *inputs], LIMITS, {"TMPDIR": str(scratch), "CCACHE_DISABLE": "1"})
        if done.outcome() != "ok":
            errors = [line for line in done.message.splitlines() if "error" in line.lower()] or [done.message]
            first = errors[0].replace(str(path), self.file)
            raise BadInput(f"{self.compiler} cannot compile {self.file}: {first[:500]}")
