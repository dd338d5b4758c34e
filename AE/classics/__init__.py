"""The named programs of the code-size case: the user's own copy, or else a stand-in that was written here.

`python -m AE` and `demo_run` both resolve names with this module. The latter finds it by an entry point.
"""

import os
from pathlib import Path

from supersonic.protocol import BadInput, Description, Program
from supersonic_tasks.llvm.service import SUFFIXES

VARIABLE = "SUPERSONIC_DATAPATH"
STAND_INS = Path(__file__).parent
STAND_IN_PROJECT = "stand-ins"
NAMES = (
    *("mandel-text", "revertBits", "hello", "spellcheck", "wordfreq", "reversefile", "lists1", "misr", "whetstone"),
    *("queens", "lists", "dt", "wc", "linpack-pc", "perlin", "objinst", "puzzle", "smallpt", "blowfish", "crc32"),
    *("dijkstra", "patricia", "qsort", "sha", "stringsearch", "stringsearch2", "susan", "adpcm", "dry", "bitcount"),
    *("recursive", "rijndael", "bzip2", "ghostscript", "gsm", "ispell", "jpeg-c", "jpeg-d", "lame", "tiff2bw"),
    *("tiff2rgba", "tiffdither", "tiffmedian"),
)


class Missing(BadInput):
    pass


def resolve(name: str, description: Description, datapath: Path | None = None) -> Program | None:
    """The classic that a name means. `None` if it means a benchmark of the task or a path, or nothing at all."""
    if any(name in (each.name, each.project) for each in description.benchmarks):
        return None
    if name in NAMES:
        return find(name, datapath)
    return None if os.path.exists(name) else _in_users_folder(name, datapath)


def find(name: str, datapath: Path | None = None) -> Program:
    """Its project is `classics` if it is the user's, and `stand-ins` if it is ours."""
    if program := _in_users_folder(name, datapath) or _in_folder(name, STAND_INS, STAND_IN_PROJECT):
        return program
    given = datapath or os.environ.get(VARIABLE)
    where = f"in {given}" if given else f"in a folder, and name that with --datapath or {VARIABLE}"
    raise Missing(f"{name} has no stand-in. Put it, as one file such as {name}.c or {name}.bc, {where}")


def is_stand_in(program: Program) -> bool:
    return program.project == STAND_IN_PROJECT


def options(program: Program) -> dict[str, str]:
    """The task's options for a program. A stand-in is run, since it checks itself. A user's file never is."""
    return {"check": "{program}"} if is_stand_in(program) else {}


def _in_users_folder(name: str, datapath: Path | None) -> Program | None:
    given = datapath or os.environ.get(VARIABLE)
    if not given:
        return None
    if not os.path.isdir(given):
        raise BadInput(f"the folder of programs {given} (--datapath, {VARIABLE}) is not there")
    return _in_folder(name, Path(given), "classics")


def _in_folder(name: str, folder: Path, project: str) -> Program | None:
    for suffix in SUFFIXES:
        if (file := folder / (name + suffix)).is_file():
            return Program(name, str(file.absolute()), project=project)
    return None
