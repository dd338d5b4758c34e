"""Baselines that fail are named."""

import pytest

from supersonic.protocol import Program
from supersonic_tasks.halide.measure.baselines import OWN
from tests.tasks.halide.pipelines import scheduled

SCATTER = b"""import halide as hl

W, C, N = 13, 24, 4
src = hl.ImageParam(hl.Float(32), 1, "src")


def pipeline():
    x, y, r = hl.Var("x"), hl.Var("y"), hl.RDom([(0, W), (0, C * N)])
    picked, out = hl.Func("picked"), hl.Func("out")
    picked[x, y] = hl.max(src[y % C + C * x + W * C * (y // C)], 0.5)
    out[x] = hl.undef(hl.Float(32))
    out[r.x + W * (r.y % C) + 2 * W * C * (r.y // C)] = picked[r.x, r.y]
    src.set_estimates([(0, W * C * N)])
    out.set_estimates([(0, 2 * W * C * N)])
    return out
"""


@pytest.mark.parametrize(
    ("schedule", "remark"),
    [
        ('return blur.gpu_tile(x, y, hl.Var("a"), hl.Var("b"), 8, 8)', "runs 'blur' on a GPU"),
        (
            "r = hl.RDom([(1, 239)]); blur[x, r.x] += blur[x, r.x - 1]\n"
            "    blur.update().allow_race_conditions().vectorize(r.x, 8, hl.TailStrategy.GuardWithIf); return blur",
            "gives other pixels than the plain one",
        ),
    ],
    ids=["gpu", "race"],
)
def test_a_schedule_that_cannot_be_a_baseline_is_named(task, blur, schedule, remark):
    (own,) = (each for each in task.job(scheduled(blur, schedule)).baselines if each.name == OWN)
    assert (own.program, remark in own.remark) == ("", True)


@pytest.mark.slow
def test_a_failed_autoscheduler_is_named_when_the_baseline_is_kept(task):
    message = task.export(Program("scatter.py", content=SCATTER), None).measurement.message
    assert "is kept" in message
    assert message.count("Adams2019 gave no correct schedule") == 1


UNDEFINED = """import halide as hl
def pipeline():
    x, image, sums, out = hl.Var("x"), hl.ImageParam(hl.Int(32), 1, "image"), hl.Func("sums"), hl.Func("out")
    r = hl.RDom([(0, image.width())])
    sums[x] = hl.undef(hl.Int(32))
    sums[r.x] = image[r.x] + 1
    out[x] = sums[x] * 2
    image.set_estimates([(0, 4096)])
    out.set_estimates([(0, 4096)])
    sums.compute_root()
    out.vectorize(x, 16)
    return out
"""


def test_no_case_compares_points_that_the_pipeline_leaves_undefined(task):
    job = task.job(Program("undefined.py", content=UNDEFINED.encode()))
    assert job.baselines[0].program
    assert job.bench.small == ["a few rows"]  # The user's vectors would round the others up.
