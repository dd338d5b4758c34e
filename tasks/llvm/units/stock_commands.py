"""Writes a unit's `recipe.json`, which holds the stock commands that rebuild its object."""

import json
import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from supersonic_tasks.llvm.clang.cc1 import OBJECT, Job
from supersonic_tasks.llvm.clang.steps import Steps
from supersonic_tasks.llvm.edits.edit import Settings

FORMAT = 1
_HERE = "\0"
"""A placeholder for the folder that the commands are run from. No real argument can contain it."""


def stem(source: str) -> str:
    """Return a source's name without its suffix, changed if a tool would take it for an option or a response file."""
    return re.sub(r"^[-@]", "_", Path(source).stem)


def file_names(job: Job) -> dict[str, str]:
    """Return the name that the recipe's commands give each of the job's output files, by option."""
    return {option: os.path.basename(file) for option, file in job.products.items()} | {OBJECT: f"{stem(job.source)}.o"}


def script(steps: Steps, settings: Settings | None) -> list[str]:
    """Return shell commands that leave the object in the current folder. Without `settings` they build the baseline."""
    outputs = {option: f"{_HERE}/{name}" for option, name in file_names(steps.job).items()}
    before, after = (f"{_HERE}/{stem(steps.job.source)}.{kind}.bc" for kind in ("front", "tuned"))
    if settings is None:
        commands = [steps.plain_command(outputs)]
    else:
        commands = [
            steps.front_command(outputs | {OBJECT: before}),
            steps.optimiser_command(settings, before, after),
            steps.generator_command(settings, after, outputs),
        ]
    return [f"(here=$PWD && cd {shlex.quote(steps.job.directory)} && {_joined(each)})" for each in commands]


def content(steps: Steps, version: str, plan: str, settings: Settings | None) -> bytes:
    """Return the bytes of `recipe.json`."""
    recipe = {
        "format": FORMAT,
        "llvm": version,
        "source": steps.job.source,
        "object": file_names(steps.job)[OBJECT],
        "edits": plan.split(),
        "commands": script(steps, settings),
    }
    return json.dumps(recipe, indent=2).encode() + b"\n"


def _joined(command: Sequence[str]) -> str:
    return " ".join(map(_quoted, command))


def _quoted(word: str) -> str:
    """Quote a word for the shell, with `$here` in place of each `_HERE`."""
    parts = [shlex.quote(part) if part else "" for part in word.split(_HERE)]
    return '"$here"'.join(parts) or "''"
