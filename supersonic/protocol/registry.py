"""Finds a task in a file, or by its entry point. Built-in tasks are found in the same way as third-party ones."""

import contextlib
import inspect
import os
import re
import sys
import traceback
from importlib import util
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

from supersonic.protocol.errors import BadInput, choose
from supersonic.protocol.task import Task

ENTRY_POINT_GROUP = "supersonic.tasks"
ENVIRONMENTS = "gymnasium"
"""The task that serves a Gymnasium environment when the user gives the environment's id as the task."""


def is_environment(task: str) -> bool:
    """Say whether a task's name is a Gymnasium environment's id, such as `CartPole-v1`."""
    return re.fullmatch(r"(?!unix:)[\w.:/-]+-v\d+", task) is not None and task not in installed()


def is_file(task: str) -> bool:
    """Say whether a task is named as `FILE.py:Class`, or as a file whose class was forgotten."""
    return re.fullmatch(r"(?!unix:).*\.py(:(?!\d+$)\w*)?", task, re.DOTALL) is not None


def is_address(task: str) -> bool:
    return ":" in task and not is_file(task)


def full_name(task: str) -> str:
    """Return the name by which any process on this machine finds a task."""
    if is_file(task):
        return os.path.abspath(task)
    return task if is_address(task) else choose("task", task, sorted(installed()))


def installed() -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group=ENTRY_POINT_GROUP)}


def load(name: str) -> type[Task]:
    """Import and return a task's class."""
    found = _from_file(name) if is_file(name) else _from_entry_point(name)
    if not (isinstance(found, type) and issubclass(found, Task)):
        raise BadInput(f"task '{name}' is not a subclass of supersonic.Task")
    if inspect.isabstract(found):
        raise BadInput(f"task '{name}' does not define {', '.join(sorted(found.__abstractmethods__))}")
    return found


def _from_entry_point(name: str) -> Any:
    entry = installed()[full_name(name)]
    try:
        return entry.load()
    except (ImportError, AttributeError) as error:
        raise BadInput(f"task '{entry.name}' cannot be loaded from {entry.value}: {error}") from error


def _from_file(name: str) -> Any:
    """Run the file as a module. It may import the modules beside it, which never hide an installed one."""
    path, _, wanted = (f"{name}:" if name.endswith(".py") else name).rpartition(":")
    if not (file := Path(path).absolute()).is_file():
        raise BadInput(f"the task file {path} does not exist")
    spec = util.spec_from_file_location("_task_file", file)
    assert spec
    module = sys.modules[spec.name] = util.module_from_spec(spec)
    sys.path.append(str(file.parent))
    try:
        with contextlib.redirect_stdout(sys.stderr):
            # A cached compilation would miss an edit that was made within the same second.
            exec(compile(file.read_bytes(), file, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        lines = [each.lineno for each in traceback.extract_tb(error.__traceback__) if each.filename == str(file)]
        where = f" at line {lines[-1]}" if lines else ""
        raise BadInput(f"the task file {path} does not import: {type(error).__name__}{where}: {error}") from None
    if wanted not in vars(module):
        tasks = [key for key, each in vars(module).items() if inspect.isclass(each) and Task in each.__mro__[1:]]
        cause = f"has no class '{wanted}'" if wanted else "needs the name of its class, as in FILE.py:Class"
        raise BadInput(f"the task file {path} {cause}. Its tasks: {', '.join(tasks) or 'none'}")
    return vars(module)[wanted]
