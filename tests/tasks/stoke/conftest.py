from pathlib import Path

import pytest

from supersonic.protocol import Program
from supersonic_tasks.stoke import reader
from supersonic_tasks.stoke.export import Exporter
from supersonic_tasks.stoke.lifter import lift
from supersonic_tasks.stoke.service import StokeTask

SETTINGS = {"proposals": "200000", "objective": "latency", "remember": "no"}
"""With the default objective, a timing decides whether a rewrite is exported at all."""


@pytest.fixture(scope="session")
def task():
    return StokeTask(SETTINGS)


@pytest.fixture(scope="session")
def load():
    """Opens text as a program, and gives the task, the program and its kernel."""

    def load(text, name="f.c", **settings):
        task = StokeTask(SETTINGS | {key.replace("_", "-"): value for key, value in settings.items()})
        program = Program(name, content=text.encode())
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


@pytest.fixture(scope="session")
def exported(graph_of):
    """Exports a rewrite, and gives the result and the text of each artifact."""

    def exported(task, kernel, rewrite):
        result = Exporter(kernel, task._compilers, task.settings).best([graph_of(kernel, rewrite)])
        return result, {each.name: each.content.decode() for each in result.artifacts}

    return exported
