"""Runs gcc and clang, whose code at -O3 is the baseline."""

import copy
import hashlib
import re
import shlex
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from supersonic.protocol import BadInput
from supersonic_tasks.common.builds import toolchain
from supersonic_tasks.common.machine.downloads import conda_prefix
from supersonic_tasks.common.process import execution
from supersonic_tasks.common.process.execution import Limits
from supersonic_tasks.stoke.march import LEVELS, MACROS
from supersonic_tasks.stoke.syntax_tree import SyntaxTree

SECONDS = 300
"""The time that a compiler gets for one file."""
PINNED_GCC = "14"
TRAP_IF_UNDEFINED = ("-fsanitize=undefined", "-fsanitize-undefined-trap-on-error", "-O1")
_MACHINE_CODE = ("-w", "-g0", "-fno-lto")
_PATCH_RECORD = re.compile(r"\t\.section\s+__patchable_function_entries.*\n(?:\t\.(?:align|quad).*\n)+")


class Compilers:
    """The gcc and clang commands, with the user's flags and `-march`.

    The methods compile text in place of a file: `file` names it in messages, and `folder` is searched for its includes.
    """

    def __init__(self, gcc: str, clang: str, march: str, flags: Sequence[str]) -> None:
        found = self.toolchain = toolchain.find(clang)
        self.commands = {"gcc": [_gcc(gcc)], "clang": [found.clang, *found.flags]}
        self.user_flags = tuple(flags)
        self._flags = ["-O3", *flags, f"-march={march}"]
        banner = execution.run([*self.commands["gcc"], "--version"], Limits(20)).stdout.decode(errors="replace")
        version = re.search(r"\d+\.\d+\.\d+(?!\S)", banner)
        if "Free Software Foundation" not in banner or not version:
            raise BadInput(f"--gcc {gcc or 'gcc'}: this is not gcc")
        flags_digest = hashlib.sha256(repr(self._flags).encode()).hexdigest()[:8]
        self.fingerprint = f"gcc-{version[0]}-{found.fingerprint}-{march}-{flags_digest}"
        if flags:
            self._require_target(march)

    def without_flags(self) -> "Compilers":
        """Return the same compilers without the user's flags, for code that is all our own."""
        plain = copy.copy(self)
        plain.user_flags, plain._flags = (), [self._flags[0], self._flags[-1]]
        return plain

    def assembly(self, compiler: str, source: bytes, file: str, folder: str, *flags: str) -> str:
        """Compile C text to assembly in AT&T syntax."""
        if compiler == "gcc":  # It would turn one of two equal functions into a jump to the other.
            flags = ("-fno-ipa-icf", *flags)
        flags = ("-S", *_MACHINE_CODE, *flags)
        text = self._output(compiler, source, file, folder, flags).decode(errors="replace")
        if re.search(r"^\s*\.intel_syntax", text, re.MULTILINE):
            if "#APP" in text:
                raise BadInput(f"{file} has inline assembly in Intel syntax, which cannot be read")
            text = self._output(compiler, source, file, folder, (*flags, "-masm=att")).decode(errors="replace")
        # gcc records a patchable entry inside or before its function, and clang assembles that only after it.
        return _PATCH_RECORD.sub("", text) + "".join(_PATCH_RECORD.findall(text)) if compiler == "gcc" else text

    def object(self, compiler: str, source: bytes, file: str, folder: str, *flags: str) -> bytes:
        return self._output(compiler, source, file, folder, ("-c", *_MACHINE_CODE, *flags))

    def syntax_tree(self, source: bytes, file: str, folder: str) -> SyntaxTree:
        with tempfile.TemporaryDirectory() as scratch:
            # Redirect the tree to a file, since it can be longer than the output that `limited.run` keeps.
            tree = Path(scratch, "tree.json")
            command = ["sh", "-c", 'exec "$@" > "$0"', str(tree), *self.commands["clang"], *self._flags]
            _compile("clang", [*command, "-fsyntax-only", "-w", "-Xclang", "-ast-dump=json"], source, file, folder)
            return SyntaxTree.read(tree)

    def _output(self, compiler: str, source: bytes, file: str, folder: str, flags: Sequence[str]) -> bytes:
        with tempfile.TemporaryDirectory() as scratch:
            output = Path(scratch, "output")
            command = [*self.commands[compiler], *self._flags, *flags, "-o", str(output)]
            _compile(compiler, command, source, file, folder)
            if not output.exists():
                raise BadInput(f"with --cflags {shlex.join(self.user_flags)}, {compiler} writes no code")
            return output.read_bytes()

    def _require_target(self, march: str) -> None:
        """Refuse flags that forbid what a rewrite for this level would use."""
        command = [*self.commands["clang"], f"-march={march}", *self.user_flags, "-w", "-dM", "-E", "-o", "-"]
        macros = _compile("clang", command, b"", "with --cflags", "").decode(errors="replace").split()
        if "__x86_64__" not in macros or "__LP64__" not in macros:
            raise BadInput(f"--cflags {shlex.join(self.user_flags)}: the stoke task is for 64-bit x86 code")
        if missing := [name for name, macro in MACROS.items() if name in LEVELS[march] and macro not in macros]:
            raise BadInput(f"--cflags rule out {', '.join(missing)}, which --march {march} has: give a lower --march")


def _compile(compiler: str, command: Sequence[str], source: bytes, file: str, folder: str) -> bytes:
    """Run a compiler on C text, and return its standard output. Raise `BadInput` with its first error."""
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "source.c")
        path.write_bytes(source)
        mapped = (f"-ffile-prefix-map={scratch}/=", "-iquote", folder or scratch)
        done = execution.run([*command, *mapped, path], Limits(SECONDS))
    if done.outcome() != "ok":
        errors = [line for line in done.message.splitlines() if "error" in line.lower()] or [done.message]
        raise BadInput(f"{compiler} cannot compile {file}: {errors[0].replace(str(path), file)[:500]}")
    return done.stdout


def _gcc(name: str) -> str:
    if found := shutil.which(name or "gcc"):
        return found
    if name:
        raise BadInput(f"--gcc {name}: no such program")
    return str(conda_prefix(f"gcc-{PINNED_GCC}", [f"gcc={PINNED_GCC}"]) / "bin/gcc")
