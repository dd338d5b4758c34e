"""Python files and serialised pipelines, and what is refused."""

from pathlib import Path

import halide as hl
import pytest

from supersonic.protocol import BadInput, Program
from supersonic_tasks.halide.measure.baselines import OWN
from supersonic_tasks.halide.pipeline import definitions
from supersonic_tasks.halide.service import HalideTask
from tests.tasks.halide.pipelines import STRIPS, scheduled

GENERATOR = """import halide as hl
x, y, c = hl.vars("x y c")

@hl.generator(name="swap")
class Swap:
    shift = hl.GeneratorParam(1)
    pixels = hl.InputBuffer(hl.UInt(8), 3)
    add = hl.InputScalar(hl.Int(32))
    threaded = hl.InputScalar(hl.Bool())
    swapped = hl.OutputBuffer(hl.UInt(8), 3)
    pair = hl.OutputBuffer([hl.Int(32), hl.Bool()], 1)

    def generate(g):
        g.swapped[x, y, c] = g.pixels[x, y, 2 - c] >> g.shift
        g.pair[x] = (g.pixels[x, 0, 0] + g.add, g.pixels[x, 1, 1] > 9)
        if g.using_autoscheduler():
            g.pixels.set_estimates([(0, 200), (0, 100), (0, 3)])
            g.add.set_estimate(4)
            g.swapped.set_estimates([(0, 200), (0, 100), (0, 3)])
            g.pair.set_estimates([(0, 200)])
            g.swapped.bound(x, 0, 200)
        else:
            for each in g.pixels, g.swapped.output_buffer():
                each.dim(0).set_stride(3).dim(2).set_stride(1).set_bounds(0, 3)
            g.swapped.specialize(g.threaded).parallel(y)

if __name__ == "__main__":
    hl.main()
"""


def test_a_generator_keeps_the_arguments_layouts_and_sizes_of_its_own_schedule(task):
    program = Program("swap.py", content=GENERATOR.encode())
    start = task.open(program).starts[0]
    exported = task.export(program, start)
    assert (exported.check, OWN in exported.figures, len(task.job(program).bench.small)) == ("tested", True, 4)
    header = next(each.content for each in exported.artifacts if each.file == "library/swap.h")
    assert b"int swap(struct halide_buffer_t *_pixels_buffer, int32_t _add, bool _threaded, struct " in header


@pytest.fixture(scope="module")
def hlpipe(blur, tmp_path_factory):
    path, names = tmp_path_factory.mktemp("serialised") / "blur.hlpipe", {}
    exec(scheduled(blur, STRIPS).content.replace(b'"blur"', b'"saved"'), names)
    hl.serialize_pipeline(hl.Pipeline(names["pipeline"]()), str(path))
    return path


def test_an_hlpipe_asks_for_the_estimates_that_it_lost_and_may_have_a_schedule(task, hlpipe):
    program = Program(hlpipe.name, str(hlpipe))
    with pytest.raises(BadInput, match="--estimate gain=VALUE --estimate source=WxH"):
        task.open(program)
    job = HalideTask(task.settings | {"estimate": "source=322x242 gain=2"}).job(program)
    assert [each.remark for each in job.baselines if each.name == OWN] == [""]
    assert job.measure(job.starts()[0]).ok


def test_a_damaged_hlpipe_is_refused(task, hlpipe):
    content = hlpipe.read_bytes()
    with pytest.raises(BadInput, match=r"is not an \.hlpipe file"):
        task.open(Program("cut.hlpipe", content=content[: len(content) // 2]))
    for length in range(0, len(content) // 2, 7):
        with pytest.raises(definitions.Damaged):
            definitions.read(content[:length])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("blur.set_estimates([(0, 320), (0, 240)])", "pass", "lacks estimates: call set_estimates, .* blur=WxH"),
        ("wide[x, y] = hl.sqrt(", "wide.define_extern('far', [], hl.Float(32), 2); (", "calls 'far'.*--link"),
        ("return blur", "return 1 / 0", "raised ZeroDivisionError at line 14"),
        ("* gain", "* sum([gain] * 400)", "nested over 300 deep"),
        ("return blur", "return [blur]", "returns list"),
        ("return blur", "import os; os.abort()", "cannot be loaded: ended by signal 6"),
        ("def pipeline", "def other", r"neither pipeline\(\) nor a generator"),
        ("(0, 322)", "(0, 100)", "does not run at its estimated sizes.*source is accessed at 321"),
    ],
)
def test_bad_input_says_what_to_do(task, blur, old, new, message):
    with pytest.raises(BadInput, match=message):
        task.open(Program("bad.py", content=Path(blur.path).read_text().replace(old, new).encode()))


@pytest.mark.parametrize(
    ("estimate", "message"),
    [("source", "NAME=WxHxC"), ("sauce=3x3", "no input or output 'sauce'. It has: "), ("source=5", "2 dimensions")],
)
def test_a_bad_estimate_is_named(blur, estimate, message):
    with pytest.raises(BadInput, match=message):
        HalideTask({"estimate": estimate}).open(blur)


def test_a_file_that_is_too_large_is_refused(task, tmp_path):
    with (tmp_path / "large.hlpipe").open("wb") as file:
        file.truncate(3 << 30)
    with pytest.raises(BadInput, match="too large"):
        task.open(Program("large.hlpipe", file.name))
