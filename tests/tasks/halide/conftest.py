import pytest

from supersonic.protocol import Program
from supersonic_tasks.halide.service import HalideTask

BLUR = """import halide as hl

x, y = hl.Var("x"), hl.Var("y")
source, gain = hl.ImageParam(hl.Float(32), 2, "source"), hl.Param(hl.Float(32), "gain")


def pipeline():
    source.set_estimates([(0, 322), (0, 242)])
    gain.set_estimate(1.5)
    wide, blur = hl.Func("wide"), hl.Func("blur")
    wide[x, y] = hl.sqrt(source[x, y] + source[x + 1, y] + source[x + 2, y])
    blur[x, y] = (wide[x, y] + wide[x, y + 1] + wide[x, y + 2]) * gain
    blur.set_estimates([(0, 320), (0, 240)])
    return blur
"""


@pytest.fixture(scope="session")
def task():
    return HalideTask({"threads": "2", "baseline-seconds": "3", "compile-seconds": "10"})


@pytest.fixture(scope="session")
def blur(tmp_path_factory):
    path = tmp_path_factory.mktemp("a folder") / "blur.py"
    path.write_text(BLUR)
    return Program("blur.py", str(path))
