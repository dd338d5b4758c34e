"""Turns what the user names (files, folders and benchmarks) into programs."""

import itertools
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from supersonic.protocol import BadInput, Program
from supersonic.protocol.errors import suggestion
from supersonic.protocol.values import FOLDERS
from supersonic.storage import limits

Names = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


def listed(names: Names | None) -> list[str]:
    """Return one name, several or `None` as a list of strings."""
    if names is None:
        return []
    return [os.fspath(each) for each in ([names] if isinstance(names, str | os.PathLike) else names)]


def find(names: Sequence[str], suffixes: Sequence[str] = (), benchmarks: Sequence[Program] = ()) -> list[Program]:
    """Return the named programs, without repeats.

    A name is a path if one exists, and otherwise a benchmark or a project of benchmarks.
    """
    found: dict[str, Program] = {}
    for name in names:
        if os.path.isdir(name) and FOLDERS in suffixes:
            programs = [_file(name, os.path.basename(os.path.abspath(name)), os.path.abspath(name))]
        elif os.path.isdir(name):
            inside = _in_folder(name, tuple(suffixes), several=len(names) > 1)
            try:
                programs = list(itertools.islice(inside, limits.PROGRAMS + 1))
            except RecursionError:
                raise BadInput(f"the folders in {name} are nested too deeply") from None
            if not programs:
                kinds = f" (files that end in {', '.join(suffixes)})" if suffixes else ""
                raise BadInput(f"the folder {name} holds no programs{kinds}")
        elif os.path.isfile(name):
            programs = [_file(name, os.path.basename(name), os.path.dirname(os.path.abspath(name)))]
        else:
            programs = [each for each in benchmarks if name in (each.name, each.project)]
            if not programs:
                near = suggestion(name, [word for each in benchmarks for word in (each.name, each.project)])
                raise BadInput(f"{name}: no such file, folder or benchmark.{near}")
        if len(found) + len(programs) > limits.PROGRAMS:
            raise BadInput(f"with {name} there are more than {limits.PROGRAMS:,} programs, the most for one command")
        for program in programs:
            found.setdefault(os.path.realpath(program.path) if program.path else program.name, program)
    return _with_unique_names(list(found.values()))


def _in_folder(folder: str, suffixes: tuple[str, ...], several: bool) -> Iterator[Program]:
    """Yield a folder's programs. If `several` names were given it is one project; otherwise each subfolder is one."""
    for place, folders, files in os.walk(folder):
        folders[:] = sorted(each for each in folders if not each.startswith("."))
        for file in sorted(files):
            path = os.path.join(place, file)
            if not file.startswith(".") and file.endswith(suffixes or "") and os.path.isfile(path):
                inside = Path(path).relative_to(folder)
                project = Path(folder) if several or len(inside.parts) == 1 else Path(folder, inside.parts[0])
                yield _file(path, str(inside), os.path.abspath(project))


def _file(path: str, name: str, project: str) -> Program:
    try:
        (path + project).encode()
    except UnicodeEncodeError:
        raise BadInput(f"the path {path!a} is not valid UTF-8: rename it") from None
    if (size := os.path.getsize(path)) > limits.FILE_BYTES:
        raise BadInput(f"{path} has {size:,} bytes, and a program may have up to 1 GiB")
    return Program(name, path, project=project)


def _with_unique_names(programs: list[Program]) -> list[Program]:
    """Name files by their paths where their names collide."""
    counts = Counter(program.name for program in programs)
    return [
        Program(each.path, each.path, project=each.project) if each.path and counts[each.name] > 1 else each
        for each in programs
    ]
