import functools
from pathlib import Path

import pytest

from supersonic.protocol import Program
from supersonic_tasks.stoke.export.exporter import Exporter
from supersonic_tasks.stoke.export.versions import LAYOUT_NOISE
from supersonic_tasks.stoke.measure.native import Timings
from supersonic_tasks.stoke.service import StokeTask
from supersonic_tasks.stoke.x86 import reader
from supersonic_tasks.stoke.x86.lifter import lift

SETTINGS = {"proposals": "200000", "objective": "latency", "remember": "no"}
"""With the default objective, a timing decides whether a rewrite is exported at all."""


@pytest.fixture(scope="session")
def task_with():
    """Gives the one task that has these settings."""
    return functools.cache(
        lambda **given: StokeTask(SETTINGS | {key.replace("_", "-"): each for key, each in given.items()})
    )


@pytest.fixture(scope="session")
def task(task_with):
    return task_with()


@pytest.fixture(scope="session")
def load(task_with):
    """Opens text as a program, and gives the task, the program and its kernel."""

    def load(text, name="f.c", **settings):
        task, program = task_with(**settings), Program(name, content=text.encode())
        return task, program, task.kernel(program)

    return load


@pytest.fixture(scope="session")
def inputs():
    return Path(__file__).with_name("inputs")


@pytest.fixture(scope="session")
def graph_of():
    """Reads a rewrite that a test gives as assembly, so that the test needs no search."""

    def graph_of(kernel, text):
        return lift(reader.read(text, "rewrite.s"), kernel.interface, "x86-64-v3", "rewrite.s").pruned()

    return graph_of


@pytest.fixture
def untimed(monkeypatch):
    """Every rewrite takes 1 cycle where a baseline takes 4, but 9 in what is added here as (compiler, kind)."""
    lost = set()

    def timed(exporter, groups):
        def timings(name, is_theirs):
            return Timings(
                **{kind: [4 if is_theirs else 9 if (name, kind) in lost else 1] * 8 for kind in LAYOUT_NOISE}
            )

        return [{name: timings(name, group is exporter._baselines) for name in group} for group in groups]

    monkeypatch.setattr(Exporter, "_time", timed)
    return lost


@pytest.fixture
def one_level(monkeypatch):
    """A header's callers are built at one level, where a test is not about all of them."""
    monkeypatch.setattr("supersonic_tasks.stoke.export.header_check.LEVELS", ("-O2",))


@pytest.fixture(scope="session")
def exported(graph_of):
    """Exports a rewrite, and gives the result and the text of each artifact."""

    def exported(task, kernel, rewrite):
        result = Exporter(kernel, task._compilers, task.settings).best([graph_of(kernel, rewrite)])
        return result, {each.name: each.content.decode() for each in result.artifacts}

    return exported
