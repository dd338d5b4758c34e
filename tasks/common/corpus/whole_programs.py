"""The built-in benchmarks for speed that have many source files. programs.toml lists them."""

import functools
import shlex
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from supersonic.protocol import Program
from supersonic_tasks.common.corpus import sources
from supersonic_tasks.common.machine.downloads import source_package

_OWN = Path(__file__).with_name("programs")


@dataclass(frozen=True)
class WholeProgram:
    files: tuple[Path, ...]
    flags: tuple[str, ...]
    run: str
    """The shell command that runs it, once it is linked as `program`."""


@functools.cache
def _table() -> dict[str, Any]:
    return tomllib.loads(_OWN.with_suffix(".toml").read_text())


def benchmarks() -> tuple[Program, ...]:
    return tuple(Program(name, project=name.partition("/")[0], split=each["split"]) for name, each in _table().items())


def located(program: Program) -> WholeProgram | None:
    """Return the files of one of these benchmarks, downloading them if necessary, or `None` for another program."""
    if program.path or program.content or program.name not in _table():
        return None
    entry = sources.corpus()["projects"].get(program.name.partition("/")[0], {}) | _table()[program.name]
    folder = source_package(entry["package"], **sources.corpus()["packages"][entry["package"]]) / entry["folder"]
    files = sorted({file for pattern in entry["sources"].split() for file in folder.glob(pattern)})
    flags = [f"-I{folder / each[2:]}" if each.startswith("-I") else each for each in entry["flags"]]
    flags += [f"-iquote{folder}", f"-iquote{sources.DRIVERS}"]
    (own,) = _OWN.glob(f"{program.name.replace('/', '-')}.*")
    if own.suffix == ".lua":
        return WholeProgram(tuple(files), tuple(flags), f"./program - < {shlex.quote(str(own))}")
    return WholeProgram((*files, own), tuple(flags), "./program")
