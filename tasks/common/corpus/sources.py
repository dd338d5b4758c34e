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
from supersonic_tasks.common.machine.downloads import source_package

CXX = (".cc", ".cpp", ".cxx", ".c++", ".C")
DRIVERS = Path(__file__).with_name("workloads")


@dataclass(frozen=True)
class Source:
    """A source file, with the flags and the folder to compile it with."""

    file: str
    """The path as the user wrote it, since `__FILE__` is part of the object."""
    flags: tuple[str, ...]
    directory: str


@functools.cache
def corpus() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("corpus.toml").read_text())


def benchmarks() -> tuple[Program, ...]:
    """Return the built-in benchmarks for code size, which are source files of libraries."""
    return tuple(
        Program(f"{name}/{file}", project=name, split=project["split"])
        for name, project in corpus()["projects"].items()
        for file in project["files"]
    )


def workloads() -> tuple[Program, ...]:
    """Return the built-in benchmarks for run time, which are whole programs."""
    return tuple(
        Program(name, project=name.partition("/")[0], split=split)
        for split, names in corpus()["workloads"].items()
        for name in names
    )


def is_closed(program: Program) -> bool:
    """Return whether it is a benchmark whose inline functions the llvm task internalises."""
    project = corpus()["projects"].get(program.name.partition("/")[0], {})
    return not (program.path or program.content) and project.get("closed", False)


def project_folder(name: str) -> Path:
    """Return the sources of a benchmark project, downloading them if necessary."""
    project = corpus()["projects"][name]
    return source_package(project["package"], **corpus()["packages"][project["package"]]) / project["folder"]


def locate(program: Program, flags: tuple[str, ...], suffixes: tuple[str, ...]) -> Source:
    """Return the source of a program that is given by its path, by its content, or as a benchmark's name."""
    if not (program.path or program.content):
        return _benchmark(program.name, flags)
    file, directory = program.path, os.getcwd()
    if program.content:
        file = Path(program.name).name
        directory = os.path.join(tempfile.gettempdir(), hashlib.sha256(program.content).hexdigest())
        os.makedirs(directory, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=directory, delete=False) as partial:
            partial.write(program.content)
        os.replace(partial.name, Path(directory, file))  # A compiler may be reading the file that is there.
    if not file.endswith(suffixes):
        kinds = "C, C++ or LLVM IR" if ".ll" in suffixes else "C or C++"
        raise BadInput(f"{program.name}: not {kinds} (a name must end in {', '.join(suffixes)})")
    # A compiler would take a name that starts with - for an option, and one with @ for a response file.
    return Source(f"./{file}" if file.startswith(("-", "@")) else file, flags, directory)


def _benchmark(title: str, flags: tuple[str, ...]) -> Source:
    name, _, file = title.partition("/")
    project = corpus()["projects"].get(name)
    if any(title in names for names in corpus()["workloads"].values()):
        file, flags = str(DRIVERS / f"{name}-{file}.c"), ("-iquote", ".", *flags)
    elif not project or file not in project["files"]:
        raise BadInput(f"{title}: no such benchmark")
    return Source(file, (*project["flags"], *flags), str(project_folder(name)))
