import pytest

from supersonic.protocol import Program
from supersonic_tasks.stoke.service import StokeTask


@pytest.fixture(scope="session")
def task():
    return StokeTask({"proposals": "200000"})


@pytest.fixture(scope="session")
def load():
    """Opens text as a program, and gives the task, the program and its kernel."""

    def load(text, name="f.c", **settings):
        task = StokeTask({"proposals": "200000"} | {key.replace("_", "-"): value for key, value in settings.items()})
        program = Program(name, content=text.encode())
        return task, program, task.kernel(program)

    return load
