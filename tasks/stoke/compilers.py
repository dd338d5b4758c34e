"""Runs gcc and clang, whose code at -O3 is the baseline."""

import copy
import hashlib
import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from supersonic.protocol import BadInput
from supersonic_tasks.common.builds import commands, database, sealed, toolchain
from supersonic_tasks.common.machine.downloads import conda_prefix
from supersonic_tasks.common.process import execution
from supersonic_tasks.common.process.execution import Limits
from supersonic_tasks.stoke.march import LEVELS, MACROS, X86_64
from supersonic_tasks.stoke.preprocessed import Preprocessed
from supersonic_tasks.stoke.syntax_tree import SyntaxTree

SECONDS = 300
"""The time that a compiler gets for one file."""
PINNED_GCC = "14"
TRAP_IF_UNDEFINED = ("-fsanitize=undefined", "-fsanitize-undefined-trap-on-error", "-O1")
_MACHINE_CODE = ("-w", "-g0", "-fno-lto")
_FILES = re.compile(
    r"\0(-M[FTQJ]|--?serialize-diagnostics|-dumpbase|-dumpdir|-aux-info|-x)\0[^\0]*"
    r"|\0(-[cSE-]|-M\w?\w?|-M[FTQJ][^\0]+|-Wp,-MM?D,[^\0,]*|--coverage|-pg?|-fno-inline"
    r"|(--?save-temps|-fdump-|-ftime-trace|-fprofile-|-ftest-coverage|-finstrument-|-fsanitize)[^\0]*)(?=\0|$)"
    r"|(?<!\0-include)\0[^-\0][^\0]*\.(c|cc|cp|cpp|cxx|c\+\+|C|o|a|so)(?=\0|$)"
)
"""In a command whose words each follow a NUL: its inputs, its other outputs, and its instrumentation."""
_PATCH_RECORD = re.compile(r"\t\.section\s+__patchable_function_entries.*\n(?:\t\.(?:align|quad).*\n)+")


class Compilers:
    """The gcc and clang commands, with the user's flags and `-march`.

    The methods compile text in place of a file: `file` names it in messages, and `folder` is searched for its includes.
    """

    def __init__(self, gcc: str, clang: str, march: str, flags: Sequence[str]) -> None:
        found = self.toolchain = toolchain.find(clang)
        self.commands = {"gcc": [_gcc(gcc)], "clang": [found.clang, *found.flags]}
        self.user_flags, self.march = tuple(flags), march
        self._directory = ""
        """Where a database's command runs."""
        self._root, self._patched = Path(), dict[Path, bytes]()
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

    def of_command(self, entry: database.Entry) -> "Compilers":
        """Return a database's command as the only compiler, without its files. Raise `BadInput` if it does not run."""
        words = commands.without_output(list(commands.expanded(entry.words, entry.directory)))
        real = copy.copy(self)
        real.user_flags, real._flags, real._directory = (), [], entry.directory
        real.commands = {
            "gcc": [entry.compiler, *_FILES.sub("", "".join(f"\0{each}" for each in words)).split("\0")[1:]]
        }
        if "__clang__" in real.macros("gcc"):
            real.commands = {"clang": [*real.commands["gcc"], "-Qunused-arguments"]}
        return real

    def seeing(self, root: Path, patched: Mapping[Path, bytes]) -> "Compilers":
        """Return the same compilers, for which some files under `root` hold other text."""
        other = copy.copy(self)
        other._root, other._patched = root, dict(patched)
        return other

    def macros(self, compiler: str, *flags: str) -> set[str]:
        """Return the names of the macros that a compiler defines with these flags."""
        listed = self._output(compiler, b"", "with --cflags", "", (*flags, "-w", "-dM", "-E"))
        return set(re.findall(r"^#define (\w+)", listed.decode(errors="replace"), re.MULTILINE))

    def preprocessed(self, compiler: str, source: bytes, file: str, folder: str, *flags: str) -> Preprocessed:
        output = self._output(compiler, source, file, folder, (*flags, "-w", "-dD", "-E"))
        return Preprocessed(
            output.decode(errors="surrogateescape"), source, Path(folder, Path(file).name), self._directory
        )

    def build(self, compiler: str, source: bytes, file: str, *flags: str) -> None:
        """Compile C text with all the warnings that the flags ask for. Raise `BadInput` if that fails."""
        self._output(compiler, source, file, "", ("-c", *flags))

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
            # Redirect the tree to a file, since it can be longer than the output that `execution.run` keeps.
            tree = Path(scratch, "tree.json")
            command = ["sh", "-c", 'exec "$@" > "$0"', str(tree), *self.commands["clang"], *self._flags]
            command += ["-fsyntax-only", "-w", "-Xclang", "-ast-dump=json"]
            self._compile("clang", command, source, file, folder, Path(scratch))
            return SyntaxTree.read(tree)

    def _output(self, compiler: str, source: bytes, file: str, folder: str, flags: Sequence[str]) -> bytes:
        with tempfile.TemporaryDirectory() as scratch:
            output = Path(scratch, "output")
            command = [*self.commands[compiler], *self._flags, *flags, "-o", str(output)]
            self._compile(compiler, command, source, file, folder, Path(scratch))
            if not output.exists():
                raise BadInput(f"with --cflags {shlex.join(self.user_flags)}, {compiler} writes no code")
            return output.read_bytes()

    def _compile(self, compiler: str, command: list[str], source: bytes, file: str, folder: str, scratch: Path) -> None:
        """Run a compiler on C text. With the user's words it can write only to `scratch`. Or raise `BadInput`."""
        path, directory, rules = scratch / "source.c", self._directory or os.getcwd(), list[sealed.Rule]()
        command = [*command, f"-ffile-prefix-map={scratch}/=", "-iquote", folder or str(scratch), str(path)]
        is_mounted = bool(self._patched) and sealed.method() == sealed.MOUNTS
        if self._patched and not is_mounted:  # No file can stand in for another, so paths move.
            tree = scratch / "tree"
            shutil.copytree(self._root, tree, True, shutil.ignore_patterns(scratch.name, ".git"), os.symlink)
            directory, *command = (
                re.sub(rf"{re.escape(str(self._root))}(?=/|$)", lambda _: str(tree), each)
                for each in (directory, *command)
            )
            source = source.replace(bytes(self._root), bytes(tree), 1)
        for original, text in self._patched.items():
            rules.append(("w", stand_in := scratch / "tree" / original.relative_to(self._root), original))
            stand_in.parent.mkdir(parents=True, exist_ok=True)
            stand_in.unlink(missing_ok=True)
            stand_in.write_bytes(text)
        path.write_bytes(source)
        if self.user_flags or self._directory or self._patched:
            command = [*sealed.prefix(directory, [scratch], rules if is_mounted else ()), *command]
        done = sealed.finished(command, Limits(SECONDS), {"TMPDIR": str(scratch), "CCACHE_DISABLE": "1"})
        if done.outcome() != "ok":
            errors = [line for line in done.message.splitlines() if "error" in line.lower()] or [done.message]
            raise BadInput(f"{compiler} cannot compile {file}: {errors[0].replace(str(path), file)[:500]}")

    def _require_target(self, march: str) -> None:
        """Refuse flags that forbid what a rewrite for this level would use."""
        macros = self.macros("clang", *self.user_flags)
        if not macros >= X86_64:
            raise BadInput(f"--cflags {shlex.join(self.user_flags)}: the stoke task is for 64-bit x86 code")
        if missing := [name for name, macro in MACROS.items() if name in LEVELS[march] and macro not in macros]:
            raise BadInput(f"--cflags rule out {', '.join(missing)}, which --march {march} has: give a lower --march")


def _gcc(name: str) -> str:
    if found := shutil.which(name or "gcc"):
        return found
    if name:
        raise BadInput(f"--gcc {name}: no such program")
    return str(conda_prefix(f"gcc-{PINNED_GCC}", [f"gcc={PINNED_GCC}"]) / "bin/gcc")
