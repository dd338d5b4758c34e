"""What is exported takes all that the user's pipeline took."""

import re
import runpy
import shutil
import subprocess

import halide as hl
import numpy as np
import pytest

from supersonic.protocol import Candidate, Program
from supersonic_tasks.halide.autoscheduler import autoschedule
from supersonic_tasks.halide.measure.baselines import OWN
from supersonic_tasks.halide.space.choices import Plan
from tests.tasks.halide.pipelines import BLUR, REDUCTIONS, written

SOURCE = """import halide as hl
x, y = hl.Var("errno"), hl.Var("class")
photo, mask = (hl.ImageParam(hl.UInt(8), 2, name) for name in ("photo", "mask"))
masked, reach = hl.Param(hl.Bool(), "masked", True), hl.Param(hl.Int(32), "reach", 2)

def algorithm():
    across, faded, out = hl.Func("namespace"), hl.Func("isinstance"), hl.Func("operator")
    r = hl.RDom([(0, reach)])
    across[x, y] = hl.u8(hl.sqrt(hl.f32(photo[x, y]) * photo[x + 1, y] + 0.25))
    faded[x, y] = hl.u8(hl.sqrt(hl.f32(mask[x, y]) * mask[x, y] + 0.25))
    soft = hl.maximum(across[x, y + r])
    out[x, y] = hl.select(masked, hl.min(soft, faded[x, y], faded[x + 1, y], faded[x, y + 1]), soft)
    for image in photo, mask:
        image.set_estimates([(0, 257), (0, 129)])
    masked.set_estimate(True), reach.set_estimate(2)
    return out.set_estimates([(0, 256), (0, 128)])

def pipeline():
    out = algorithm()
    out.specialize(masked)
    return out
"""


SIZES = [(256, 128), (1, 1), (7, 3), (255, 1), (2, 131), (700, 300)]


CALLER = """#include <stdio.h>
#include "pipeline_switch.h"
static uint8_t pixels[3][3][3];
int main(void) {
    halide_dimension_t from[] = {{0, 3, 1, 0}, {0, 3, 3, 0}}, to[] = {{0, 1, 1, 0}, {0, 1, 3, 0}};
    halide_buffer_t buffers[3];
    for (int at = 0; at < 3; at++)
        buffers[at] = (halide_buffer_t){0, 0, pixels[at][0], 0, {halide_type_uint, 8, 1}, 2, at ? to : from, 0};
    pixels[0][1][0] = 4, pixels[0][1][1] = 9;
    int status = pipeline_switch(&buffers[1], &buffers[0], 0, 2, &buffers[2]);
    printf("%d %d", status, pixels[2][0][0]);
}
"""


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    (path := tmp_path_factory.mktemp("source") / "switch.py").write_text(SOURCE)
    return Program(path.name, str(path))


@pytest.fixture(scope="module")
def exported(task, program, tmp_path_factory):
    plan = Plan(1, {"height": 16, "width": 64, "storage": "folded", "inline": 0}, {"namespace": {"place": "root"}})
    written(task, program, Candidate(plan.text()), folder := tmp_path_factory.mktemp("exported"))
    return folder


def assert_takes_everything(program, folder):
    names, rng = runpy.run_path(program.path), np.random.default_rng(0)
    inputs = [names[each] for each in ("photo", "mask", "masked", "reach")]
    parameters = {each.name(): each.parameter() for each in inputs}
    pipelines = (
        names["pipeline"](),
        runpy.run_path(folder / "schedule/schedule.py")["schedule"](names["algorithm"]()),
        hl.deserialize_pipeline(str(folder / "pipeline_switch.hlpipe"), parameters),
    )
    own, *ours = (each.compile_to_callable(inputs) for each in pipelines)
    for width, height in SIZES:
        for masked, reach in (True, 2), (False, 2), (True, 9), (False, 1):
            photo = rng.integers(0, 256, (height + reach - 1, width + 1), np.uint8)
            mask = rng.integers(0, 256, (height + 1, width + 1) if masked else (1, 1), np.uint8)
            expected, found = np.zeros((2, height, width), np.uint8)
            own(photo, mask, masked, reach, expected)
            for each in ours:
                found[:] = 0
                each(photo, mask, masked, reach, found)
                assert (found == expected).all()


def test_our_schedule_takes_every_size_and_an_unused_input_of_any(program, exported):
    assert "ShiftInwards" in (exported / "schedule/schedule.py").read_text(), "the tuned size keeps its tails"
    assert_takes_everything(program, exported)


@pytest.mark.parametrize("base", ["Adams2019", OWN])
def test_a_baseline_that_is_read_back_takes_the_same(task, program, tmp_path, base):
    written(task, program, Candidate(Plan(1, base=base).text()), tmp_path)
    assert_takes_everything(program, tmp_path)


@pytest.fixture(scope="module")
def caller(exported):
    (exported / "library/caller.c").write_text(CALLER)
    build = ["cc", "caller.c", "pipeline_switch.a", "-lm", "-lpthread", "-ldl", "-o", "caller"]
    subprocess.run(build, cwd=exported / "library", check=True)
    return exported / "library/caller"


def test_the_library_takes_one_point(caller):
    assert subprocess.check_output(caller, text=True) == "0 6"


@pytest.mark.skipif(
    not (shutil.which("qemu-x86_64") and "avx2" in str(hl.get_host_target())), reason="needs qemu-user and AVX2"
)
def test_the_library_names_the_features_that_an_older_processor_lacks(caller):
    done = subprocess.run(["qemu-x86_64", "-cpu", "Nehalem", caller], capture_output=True, text=True, check=True)
    said = done.stdout + done.stderr
    assert "-1 0" in said
    assert "this machine lacks: avx avx2" in said
    assert "sse41" not in said


RESAMPLED = """import halide as hl
x, y, photo, step = hl.Var("x"), hl.Var("y"), hl.ImageParam(hl.UInt(8), 2, "photo"), hl.Param(hl.Int(32), "step", 1)

def pipeline():
    out = hl.Func("out")
    out[x, y] = photo[{}, y]
    photo.set_estimates([(0, 257), (0, 128)]), step.set_estimate(1)
    return out.set_estimates([(0, 256), (0, 128)])
"""


@pytest.mark.parametrize(("index", "constant"), [("x * step", True), ("x / 2", True), ("x + step", False)])
def test_a_candidate_is_timed_with_the_constants_that_its_export_has(task, monkeypatch, index, constant):
    program, sources = Program("resampled.py", content=RESAMPLED.format(index).encode()), []
    job = task.job(program)
    assert job.baselines
    build = job.bench.build
    monkeypatch.setattr(job.bench, "build", lambda *given, **named: (sources.append(named), build(*given, **named)))
    assert job.measure(plan := Plan(1, {"height": 8}).text()).ok
    assert ("(out_min_0 == 0)" in sources[-1]["schedule"]) == constant
    assert ("(out_min_0 == 0)" in job.at_any_size(plan)) == constant
    assert ("(step == 1)" in job.at_any_size(plan)) == (index == "x * step")


ANY_LAYOUT = REDUCTIONS.replace("return out", "image.dim(0).set_stride(hl.Expr()); return out")
UPSAMPLED = REDUCTIONS.replace("down[x, y, c] + counts", "down[x, y, c] + image[x / 2, y / 2, c] + counts")


@pytest.mark.parametrize("source", [ANY_LAYOUT, UPSAMPLED], ids=["any layout", "upsampled"])
def test_a_factored_reduction_is_specialised_once_it_is_factored(task, source):
    program = Program("factored.py", content=source.encode())
    plan = Plan(1).edited("rfactor=parallel", ["counts", "lambda"]).edited("rfactor=vector", ["total"]).text()
    assert "counts_partial.specialize(" in task.job(program).at_any_size(plan)
    assert task.measure(program, Candidate(plan)).message == ""


def test_a_pipeline_for_any_layout_has_dense_loads_for_the_planar_one_and_takes_the_others(tmp_path):
    source = BLUR.replace("return blur", "source.dim(0).set_stride(hl.Expr()); return blur")
    (tmp_path / "blur.py").write_text(source)
    names = runpy.run_path(tmp_path / "blur.py")
    autoschedule(blur := names["pipeline"](), threads=2)
    blur.compile_to_lowered_stmt(str(tmp_path / "blur.stmt"), blur.infer_arguments())
    assert re.search(r"source(\$\d+)?\[ramp\([^\]]*, 1, \d+\)", (tmp_path / "blur.stmt").read_text())
    names["gain"].set(2.0)
    for width, height in (320, 240), (7, 3):
        image = np.random.default_rng(0).random((height + 2, width + 2), np.float32)
        wide = np.sqrt(image[:, :-2] + image[:, 1:-1] + image[:, 2:])
        for each in image, np.repeat(image, 3, axis=1)[:, ::3]:
            names["source"].set(hl.Buffer(each))
            assert np.allclose(blur.realize([width, height]), 2 * (wide[:-2] + wide[1:-1] + wide[2:]))
