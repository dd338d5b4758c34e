"""Turns a program into a file, its flags and the folder to compile it in."""

import functools
import hashlib
import os
import tempfile
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from supersonic.protocol import BadInput, Program
from supersonic_tasks.common.downloads import source_package
from supersonic_tasks.llvm.invocation import CXX, refusal

SUFFIXES = (".c", *CXX, ".ll", ".bc")


@dataclass(frozen=True)
class Source:
    file: str
    """As the user wrote it, since `__FILE__` is part of the object."""
    flags: tuple[str, ...]
    directory: str


def compile_flags(flags: tuple[str, ...]) -> tuple[str, ...]:
    for flag in flags:
        if reason := refusal(flag):
            raise BadInput(f"--cflags cannot hold {flag}: {reason}")
    return flags


@functools.cache
def _corpus() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("corpus.toml").read_text())


def benchmarks() -> tuple[Program, ...]:
    return tuple(
        Program(f"{name}/{file}", project=name, split=project["split"])
        for name, project in _corpus()["projects"].items()
        for file in project["files"]
    )


def locate(program: Program, flags: tuple[str, ...]) -> Source:
    if not (program.path or program.content):
        name, _, file = program.name.partition("/")
        project = _corpus()["projects"].get(name)
        if not project or file not in project["files"]:
            raise BadInput(f"{program.name}: no such benchmark")
        root = source_package(project["package"], **_corpus()["packages"][project["package"]])
        return Source(file, (*project["flags"], *flags), str(root / project["folder"]))
    file, directory = program.path, os.getcwd()
    if program.content:
        file = Path(program.name).name
        directory = os.path.join(tempfile.gettempdir(), hashlib.sha256(program.content).hexdigest())
        os.makedirs(directory, exist_ok=True)
        Path(directory, file).write_bytes(program.content)
    if not file.endswith(SUFFIXES):
        raise BadInput(f"{program.name}: not C, C++ or LLVM IR (a name must end in {', '.join(SUFFIXES)})")
    # clang would read these as an option and as a file of options.
    return Source(f"./{file}" if file.startswith(("-", "@")) else file, flags, directory)
