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
HERE = "\0"
"""A placeholder for the folder that the commands are run from. No real argument can contain it."""


def stem(source: str) -> str:
    """Return a source's name without its suffix, changed if a tool would take it for an option or a response file."""
    return re.sub(r"^[-@]", "_", Path(source).stem)


def file_names(job: Job) -> dict[str, str]:
    """Return the name that the recipe's commands give each of the job's output files, by option."""
    return {option: os.path.basename(file) for option, file in job.products.items()} | {OBJECT: f"{stem(job.source)}.o"}


def script(steps: Steps, settings: Settings | None, first: Sequence[Sequence[str]] = ()) -> list[str]:
    """Return shell commands that leave the object in the current folder. Without `settings` they build the baseline.

    The commands `first` make the job's source.
    """
    outputs = {option: f"{HERE}/{name}" for option, name in file_names(steps.job).items()}
    before, after = (f"{HERE}/{stem(steps.job.source)}.{kind}.bc" for kind in ("front", "tuned"))
    if settings is None:
        commands = [steps.plain_command(outputs)]
    else:
        commands = [
            steps.front_command(outputs | {OBJECT: before}),
            steps.optimiser_command(settings, before, after),
            steps.generator_command(settings, after, outputs),
        ]
    return [f"(here=$PWD && cd {shlex.quote(steps.job.directory)} && {_joined(each)})" for each in (*first, *commands)]


def content(job: Job, version: str, plan: str, commands: Sequence[str]) -> bytes:
    """Return the bytes of `recipe.json`."""
    recipe = {
        "format": FORMAT,
        "llvm": version,
        "source": job.source,
        "object": file_names(job)[OBJECT],
        "edits": plan.split(),
        "commands": commands,
    }
    return json.dumps(recipe, indent=2).encode() + b"\n"


def _joined(command: Sequence[str]) -> str:
    return " ".join(map(_quoted, command))


def _quoted(word: str) -> str:
    """Quote a word for the shell, with `$here` in place of each `HERE`."""
    parts = [shlex.quote(part) if part else "" for part in word.split(HERE)]
    return '"$here"'.join(parts) or "''"
