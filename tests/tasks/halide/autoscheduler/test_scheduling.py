"""The autoscheduler's call in Python."""

import subprocess
import sys

import halide as hl
import numpy as np
import pytest

from supersonic import BadInput
from supersonic.deploy import optimise, preparing
from supersonic.environment.evaluator import Evaluator
from supersonic.environment.problem import Budget
from supersonic.learning.components import Components
from supersonic.protocol.connection import TaskSpec
from supersonic.storage.request import MethodChoice
from supersonic_tasks.halide.autoscheduler import autoschedule, rollout, scheduling
from supersonic_tasks.halide.pipeline import analysis
from supersonic_tasks.halide.space import descent
from tests.tasks.halide.pipelines import BLUR, EXTERN, REDUCTIONS


def defined(source):
    names = {}
    exec(source, names)
    return names


def test_a_scheduled_pipeline_gives_the_right_pixels_at_any_size():
    names = defined(BLUR)
    blur = names["pipeline"]()
    source = autoschedule(blur, threads=2)
    assert ".vectorize(" in source
    assert ".parallel(" in source
    names["gain"].set(2.0)
    for width, height in (320, 240), (701, 33), (1, 1):
        image = np.random.default_rng(0).random((height + 2, width + 2), np.float32)
        names["source"].set(hl.Buffer(image))
        wide = np.sqrt(image[:, :-2] + image[:, 1:-1] + image[:, 2:])
        assert np.allclose(blur.realize([width, height]), 2 * (wide[:-2] + wide[1:-1] + wide[2:]))


def test_the_schedule_is_the_same_in_every_process_and_needs_no_ray():
    call = "from supersonic_tasks.halide.autoscheduler import autoschedule; print(autoschedule(pipeline()))"
    script = f"{REDUCTIONS}\n{call}\nimport sys; assert not {{'ray', 'grpc', 'torch'}} & sys.modules.keys()"
    runs = (subprocess.check_output([sys.executable, "-c", script], env={"PYTHONHASHSEED": each}) for each in "12")
    assert len(set(runs)) == 1


def test_the_schedule_follows_the_target_and_the_threads():
    def scheduled(target, threads):
        return autoschedule(defined(BLUR)["pipeline"](), target, threads).partition("import re")[2]

    assert scheduled("arm-64-linux", 4) != scheduled(hl.Target("x86-64-linux-avx512"), 4)
    assert ".parallel(" not in scheduled("arm-64-linux", 1)


def test_it_ends_where_the_shipped_clients_rollout_does(task, reductions):
    program, space = reductions
    with Evaluator(TaskSpec("halide", task.settings), logged=False) as evaluator:
        client = preparing.prepare(evaluator, MethodChoice(method="client"), Components.of([]))
        problem = optimise.explore(evaluator, evaluator.open(program), client.action_set, client.method, Budget(0), 0)
    ours = space.schedule(rollout.plan(space))
    assert ours.chains == space.schedule(problem.proposals[0].plan).chains
    assert ours.chains != space.schedule(descent.starts(space, 1)[0]).chains


def test_what_is_at_root_stays_there_and_only_estimates_that_matter_are_needed():
    source = BLUR.replace("return blur", "wide.compute_root(); return blur")
    source = source.replace("gain.set_estimate(1.5)", "").replace("source.set_estimates", "list")
    assert "wide.compute_root()" in autoschedule(defined(source)["pipeline"]())


@pytest.mark.parametrize(
    "length",
    ["hl.i32(hl.ceil(hl.strict_float(3.75 / scale)))", "hl.widening_add(hl.i16(hl.sqrt(18 / scale)), hl.i16(2))"],
)
def test_sizes_follow_from_the_estimates_through_intrinsics(length):
    x, scale, weight, out = hl.Var("x"), hl.Param(hl.Float(32), "scale"), hl.Func("weight"), hl.Func("out")
    scale.set_estimate(0.5)
    weight[x] = hl.exp(hl.f32(x))
    out[x] = hl.sum(weight[x + hl.RDom([(0, eval(length))]).x])
    functions, ports = scheduling._read(hl.Pipeline(out.set_estimates([(0, 100)])))
    assert analysis.analyse(functions, ports)[0].extents == (107,)


def test_the_funcs_around_an_extern_stage_are_scheduled():
    source = autoschedule(defined(EXTERN)["pipeline"](), threads=2)
    assert "flipped.compute_root()\n" in source
    assert "before.compute_root()\n        .split(" in source


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("blur.set_estimates", "list", "lacks estimates for 'blur.*set_estimates"),
        ("source[x, y] +", "source[x + hl.Param(hl.Int(32), 'shift'), y] +", "lacks estimates for 'shift'"),
        ("return blur", "return blur.parallel(y)", "has a schedule for 'blur"),
        ("return blur", "return hl.Func()", "a Func or a Pipeline that is defined"),
    ],
)
def test_a_bad_pipeline_is_refused(old, new, message):
    with pytest.raises(BadInput, match=message):
        autoschedule(defined(BLUR.replace(old, new))["pipeline"]())


@pytest.mark.parametrize(
    ("target", "threads", "message"),
    [("host-cuda", 2, "CPUs only"), ("pentium", 2, "not a target"), ("host", 0, "above 0")],
)
def test_a_bad_target_is_refused(target, threads, message):
    with pytest.raises(BadInput, match=message):
        autoschedule(defined(BLUR)["pipeline"](), target, threads)


def test_a_pipeline_with_too_many_funcs_is_refused():
    x, chain = hl.Var(), [hl.Func() for _ in range(scheduling.MAX_FUNCS + 1)]
    for at, func in enumerate(chain):
        func[x] = chain[at - 1][x] + 1 if at else x
    with pytest.raises(BadInput, match="has 1001 Funcs, and may have up to 1000"):
        autoschedule(chain[-1])
