"""Finds and runs the C or C++ compiler for generators, and for the programs that run pipelines."""

import hashlib
import json
import shlex
import shutil
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from supersonic.protocol import BadInput
from supersonic_tasks.common.builds import toolchain
from supersonic_tasks.common.process import execution
from supersonic_tasks.common.process.execution import Limits

CPP_SUFFIXES = (".cpp", ".cc", ".cxx")
_LINKED = "linked.json"
_MESSAGE_LINES = 6


def compiler(name: str) -> list[str]:
    """Return the system's `cc` or `c++` or, if there is none, the pinned Clang in its place."""
    if found := shutil.which(name):
        return [found]
    pinned = toolchain.pinned()
    return [pinned.clang, *["--driver-mode=g++"] * (name == "c++"), *pinned.flags]


def archiver() -> str:
    return shutil.which("ar") or toolchain.beside((pinned := toolchain.pinned()).opt, "llvm-ar", pinned.version)


def halide_folder() -> Path:
    return Path(str(metadata.distribution("halide").locate_file("halide")))


def compile_cpp(arguments: Sequence[Path | str]) -> None:
    """Run the C++ compiler with Halide's headers. Raise `BadInput` with its first errors."""
    includes = (f"-I{halide_folder() / each}" for each in ("include", "share/tools"))
    done = execution.run([*compiler("c++"), "-std=c++17", "-w", "-fPIC", *includes, *arguments], Limits())
    if done.status:
        lines = done.stderr.decode(errors="replace").splitlines()
        errors = [each for each in lines if "error" in each or "undefined" in each or "multiple definition" in each]
        raise BadInput(f"does not compile: {' '.join((errors or lines)[:_MESSAGE_LINES]) or done.message}")


def prepare_linked(option: str, folder: Path) -> bytes:
    """Compile the sources that `--link` names, and note what to link in a pipeline's folder. Return a hash of that."""
    words, digest = list[str](), hashlib.sha256()
    for word in shlex.split(option):
        if word.startswith("-"):
            digest.update(word.encode())
        elif not (file := Path(word).absolute()).is_file():
            raise BadInput(f"--link {word}: no such file")
        else:
            if file.suffix in (".c", *CPP_SUFFIXES):
                source, file = file, folder / f"linked-{len(words)}.o"
                try:
                    compile_cpp(["-O2", "-c", *["-xc"] * (source.suffix == ".c"), source, "-o", file])
                except BadInput as problem:
                    raise BadInput(f"--link {word} {problem}") from None
            digest.update(file.read_bytes())
            word = str(file)
        words.append(word)
    (folder / _LINKED).write_text(json.dumps(words))
    return digest.digest() if words else b""


def linked(folder: Path) -> list[str]:
    return list(json.loads((folder / _LINKED).read_text()))
