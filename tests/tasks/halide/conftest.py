import pytest

from supersonic.protocol import Program
from supersonic_tasks.halide.measure.bench import Bench
from supersonic_tasks.halide.service import HalideTask
from tests.tasks.halide.pipelines import BLUR, REDUCTIONS


@pytest.fixture(scope="module", autouse=True)
def _short_races():
    """No test asserts a time, so a race ends after its least number of rounds."""
    race = Bench.race
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Bench, "race", lambda *arguments, **named: race(*arguments, **named | {"seconds": 0.001}))
        yield


@pytest.fixture(scope="session")
def task():
    return HalideTask({"threads": "2", "baseline-seconds": "2", "compile-seconds": "10"})


@pytest.fixture(scope="session")
def blur(tmp_path_factory):
    path = tmp_path_factory.mktemp("a folder") / "blur.py"
    path.write_text(BLUR)
    return Program("blur.py", str(path))


@pytest.fixture(scope="session")
def reductions(task):
    program = Program("reductions.py", content=REDUCTIONS.encode())
    return program, task.job(program).space
