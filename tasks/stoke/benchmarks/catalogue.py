"""Lists the task's built-in programs, and finds their sources."""

import functools
import re
from pathlib import Path

from supersonic.protocol import BadInput, Program
from supersonic_tasks.common.corpus import sources as corpus
from supersonic_tasks.stoke.benchmarks import random_kernels
from supersonic_tasks.stoke.compile import units

_SPLITS = {"hackers-delight": "test", "training": "training", "validation": "validation"}
_HARVESTED = "harvested-"


@functools.cache
def functions() -> tuple[Program, ...]:
    written = [
        Program(function, project=project, split=split)
        for project, split in _SPLITS.items()
        for function in re.findall(r"^\w+ (\w+)\(.*\{", _file(project).read_text(), re.MULTILINE)
    ]
    seeds = range(random_kernels.COUNT)
    splits = ((seed, "validation" if seed < random_kernels.VALIDATION else "training") for seed in seeds)
    # A search takes from each project in turn, so these are many projects, and make up most of a large one.
    seeded = [
        Program(f"generated_{seed}", project=f"generated-{split}-{seed % 40}", split=split) for seed, split in splits
    ]
    return (*written, *seeded)


def text_of(function: str) -> bytes:
    """Return a C file that defines one of the `functions`."""
    project = next((each.project for each in functions() if each.name == function), None)
    if not project:
        raise BadInput(f"{function}: no such benchmark")
    if project in _SPLITS:
        return _file(project).read_bytes()
    return random_kernels.source(int(function.rpartition("_")[2])).encode()


def projects() -> tuple[Program, ...]:
    """Return the real projects whose functions clients train on."""
    names = (each.project for each in corpus.benchmarks() if each.split == "training" and each.name.endswith(".c"))
    return tuple(
        Program(_HARVESTED + each, project=_HARVESTED + each, split="training") for each in dict.fromkeys(names)
    )


def units_of(project: str) -> tuple[list[units.Unit], Path]:
    """Return the units of one of the `projects`, and its folder."""
    name = project.removeprefix(_HARVESTED)
    root, found = corpus.project_folder(name).resolve(), []
    for source in (corpus.locate(each, (), ()) for each in corpus.benchmarks() if each.project == name):
        flags = [f"-I{root / flag[2:]}" if flag.startswith("-I") else flag for flag in source.flags]
        found.append(units.of_file(root / source.file, flags))
    return found, root


def _file(project: str) -> Path:
    return Path(__file__).with_name(f"{project}.c")
