"""Schedules under the stock tools, and what a bad one costs."""

import json
import os
import random
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

import supersonic
from supersonic.protocol import Candidate, Program
from supersonic_tasks.common.builds import toolchain
from supersonic_tasks.common.tolerance import Tolerance
from supersonic_tasks.halide import printing
from supersonic_tasks.halide.choices import EDITS, Plan
from supersonic_tasks.halide.service import HalideTask

REDUCTIONS = """import halide as hl
def pipeline():
    x, y, c = hl.vars("x y c")
    image = hl.ImageParam(hl.UInt(8), 3, "image")
    image.set_estimates([(0, 400), (0, 300), (0, 3)])
    edge = hl.BoundaryConditions.repeat_edge(image)
    window, whole, rows = hl.RDom([(-1, 3), (-1, 3)]), hl.RDom([(0, 390), (0, 290)]), hl.RDom([(1, 289)])
    mixed, box, counts, total, down, out = hl.funcs("mixed lambda counts total down out")
    mixed[x, y, c] = hl.i32(edge[x, y, c]) * edge[x + 1, y, c] / 7 + edge[x, y + 1, c]
    box[x, y, c] += mixed[x + window.x, y + window.y, c]
    counts[x] = 0
    counts[hl.i32(edge[whole.x, whole.y, 0])] += 1
    total[c] += hl.i32(edge[whole.x, whole.y, c])
    down[x, y, c] = box[x, y, c]
    down[x, rows, c] += down[x, rows - 1, c]
    out[x, y, c] = down[x, y, c] + counts[hl.i32(edge[x, y, 1])] + total[c]
    return out.set_estimates([(0, 400), (0, 300), (0, 3)])
"""
ONLY_HALIDE = """import runpy, sys
import halide as hl
source, schedule, hlpipe = sys.argv[1:]
pixels = hl.Buffer(hl.Float(32), [322, 242])
for y in range(242):
    for x in range(322):
        pixels[x, y] = (x * 7 + y * y) % 31

def realised(change):
    names = runpy.run_path(source)
    names["source"].set(pixels)
    names["gain"].set(2.0)
    pipeline = change(names["pipeline"](), {each: names[each].parameter() for each in ("source", "gain")})
    result = pipeline.realize([320, 240])
    return [result[x, y] for y in range(240) for x in range(320)]

plain = realised(lambda f, _: f)
for change in (lambda f, _: runpy.run_path(schedule)["schedule"](f), lambda _, p: hl.deserialize_pipeline(hlpipe, p)):
    assert all(abs(one - other) <= 1e-5 * one for one, other in zip(plain, realised(change), strict=True))
assert not any(name.startswith("supersonic") for name in sys.modules)
"""
CALLER = """#include <math.h>
#include "blur.h"
static float in[242][322], out[240][320];
int main(void) {
    halide_dimension_t from[] = {{0, 322, 1, 0}, {0, 242, 322, 0}}, to[] = {{0, 320, 1, 0}, {0, 240, 320, 0}};
    struct halide_type_t type = {halide_type_float, 32, 1};
    halide_buffer_t a = {0, 0, (uint8_t *)in, 0, type, 2, from, 0}, b = {0, 0, (uint8_t *)out, 0, type, 2, to, 0};
    for (int y = 0; y < 242; y++) for (int x = 0; x < 322; x++) in[y][x] = 3;
    return blur(&a, 2, &b) || fabs(out[0][0] - 18) > 1e-3 || fabs(out[239][319] - 18) > 1e-3;
}
"""


def after(task, program, *actions):
    """Edit the default plan, which the task's starts are derived from."""
    candidate = Candidate(Plan(task.open(program).baseline.value).text())
    for action in actions:
        candidate = task.apply(program, candidate, action)
    return candidate


@pytest.fixture(scope="module")
def exported(task, blur, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    result = task.export(blur, after(task, blur, "all:fuse=slide", "all:vectors=2"))
    for each in result.artifacts:
        (folder / each.file).parent.mkdir(exist_ok=True)
        (folder / each.file).write_bytes(each.content)
    return folder, result


def test_the_schedule_and_the_hlpipe_work_with_halide_alone(exported, task, blur):
    folder, result = exported
    kept = task.export(blur, None).artifacts[0].content
    assert b"autoscheduler" not in kept, "an autoscheduler's schedule is exported as plain calls"
    (folder / "baseline.py").write_bytes(kept)
    assert result.check == "tested"
    assert "store_at(blur" in (folder / "schedule/schedule.py").read_text()
    for schedule in ("schedule/schedule.py", "baseline.py"):
        subprocess.run(
            [sys.executable, "-c", ONLY_HALIDE, blur.path, folder / schedule, folder / "blur.hlpipe"], check=True
        )


def test_a_schedule_finds_its_funcs_by_name_and_refuses_another_pipeline(exported, blur, tmp_path):
    apply = "import runpy, sys; a, b = map(runpy.run_path, sys.argv[1:]); b['schedule'](a['pipeline']()).compile_jit()"

    def applied(old, new):
        (tmp_path / "changed.py").write_text(Path(blur.path).read_text().replace(old, new))
        command = [sys.executable, "-c", apply, tmp_path / "changed.py", exported[0] / "schedule/schedule.py"]
        return subprocess.run(command, capture_output=True, text=True)

    assert applied("def pipeline():", 'others = hl.Func("wide"), hl.Func("blur")\ndef pipeline():').returncode == 0
    assert "These Funcs differ: broad, wide" in applied('"wide"', '"broad"').stderr


def test_a_sliding_window_can_be_folded(task, blur):
    candidate = after(task, blur, "all:inline=0", "all:strips", "all:storage=folded")
    assert "fold_storage(y, 4)" in printing.python(task.job(blur).space.schedule(candidate.plan))
    assert task.measure(blur, candidate).ok


def test_the_library_links_into_a_c_program(exported):
    folder, clang = exported[0] / "library", toolchain.find("")
    (folder / "caller.c").write_text(CALLER)
    build = [clang.clang, *clang.flags, "caller.c", "blur.a", "-lm", "-lpthread", "-ldl", "-o", "caller"]
    subprocess.run(build, cwd=folder, check=True)
    subprocess.run([folder / "caller"], check=True)


def test_both_autoschedulers_are_reported_and_the_faster_is_the_baseline(exported):
    result = exported[1]
    times = [result.figures[name] for name in ("Mullapudi2016", "Adams2019") if name not in result.measurement.message]
    assert result.baseline.value == pytest.approx(min(times))


@pytest.fixture(scope="module")
def reductions(task):
    program = Program("reductions.py", content=REDUCTIONS.encode())
    return program, task.job(program).space


@pytest.mark.parametrize(
    ("func", "action", "call"),
    [
        ("counts", "rfactor=parallel", ".parallel(slice)"),
        ("total", "rfactor=vector", ".vectorize(slice)"),
        ("lambda", "unroll=2", ".unroll(lambda_r1)"),
        ("mixed", "place=root", "mixed.compute_root()"),
        ("mixed", "copy=stage", "mixed.in_([lambda_])"),
        ("repeat_edge", "copy=clone", "repeat_edge.clone_in("),
        ("down", "reduce=block", ".reorder(xi, u2, down_r0, x"),
    ],
)
def test_an_edit_shows_in_the_schedule_and_keeps_the_pixels(task, reductions, func, action, call):
    program, space = reductions
    start = after(task, program).plan
    plan = start.replace('"own":{}', f'"own":{{"{func}":{json.dumps(EDITS[action])}}}')
    before, text = (printing.python(space.schedule(each)) for each in (start, plan))
    assert call in text
    assert call not in before
    measured = task.measure(program, Candidate(plan))
    assert measured.ok, measured.message


def test_what_cannot_apply_is_masked(task, blur):
    space, plan = task.job(blur).space, after(task, blur).plan
    choices = space.choices(plan)
    opened = {funcs: {each.action for each in choices if each.site == site} for site, funcs in space.sites.items()}
    assert all(each.action.startswith("all:") != bool(each.site) for each in choices)
    assert {"place=root", "place=row"} <= opened["wide",]
    assert not any(name.startswith(("place", "rfactor", "reduce", "all:")) for name in opened["blur",])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("statement", "outcome"),
    [
        ("import ctypes; ctypes.string_at(8)", "crash"),
        ("while True: pass", "timeout"),
        ("pipeline.get_func(1).compute_root().vectorize(hl.Var('x'), 128, hl.TailStrategy.RoundUp)", "invalid"),
        # Only the odd size shows this one.
        ("pipeline.get_func(2).vectorize(hl.Var('x'), 32, hl.TailStrategy.RoundUp)", "invalid"),
    ],
)
def test_a_bad_schedule_costs_one_evaluation(blur, monkeypatch, statement, outcome):
    task = HalideTask({"threads": "2", "compile-seconds": "3"})
    start = task.open(blur).starts[0]
    with monkeypatch.context() as patch:
        patch.setattr(printing, "python", lambda *_: f"import halide as hl\ndef schedule(pipeline):\n    {statement}\n")
        assert task.measure(blur, start).outcome == outcome
    assert task.measure(blur, start).ok


def test_a_schedule_that_changes_pixels_is_caught(task, reductions, monkeypatch):
    """A race in a scan: its rows are computed as the lanes of one vector."""
    program, space = reductions
    start = task.open(program).starts[0]
    edit = "down.update().allow_race_conditions().vectorize(down.rvars(0)[0], 17)"
    text = printing.python(space.plain()).replace("return pipeline", f"{edit}\n    return pipeline")
    monkeypatch.setattr(printing, "python", lambda *_: text)
    measured = task.measure(program, start)
    assert measured.outcome == "wrong-output"
    assert "values differ" in measured.message


def test_a_killed_worker_is_replaced(task, blur):
    start = task.open(blur).starts[0]
    for worker in task._workers._idle.queue:
        os.kill(worker._process.pid, signal.SIGKILL)
        worker._process.wait()
    assert task.measure(blur, start).ok


def test_tolerance_goes_by_type():
    floats, levels = np.linspace(1, 2, 20_000, dtype=np.float32), np.arange(20_000).astype(np.uint8) // 2
    outlier = floats.copy()
    outlier[7] = np.nan
    assert not Tolerance(True, False).difference(floats * np.float32(1 + 1e-6), floats)
    assert Tolerance(True, False).difference(floats * np.float32(1 + 1e-3), floats)
    assert "at (7,) it gives nan" in Tolerance(True, False).difference(outlier, floats)
    assert not Tolerance(True, True).difference(outlier, floats)
    assert not Tolerance(True, True).difference(levels + 2, levels)
    assert Tolerance(True, True).difference(levels + 3, levels)
    assert Tolerance(False, False).difference(levels + 1, levels)


def test_the_shipped_client_deploys(blur, tmp_path):
    result = supersonic.deploy("halide", blur.path, out=tmp_path, evals=4, threads=2, progress=False)
    (program,) = result.programs
    assert (result.client["origin"], program.evaluations) == ("shipped", 4)
    assert program.check == "baseline" or program.interval[0] > 1
    assert set(program.artifacts) == {"schedule", "hlpipe", "library"}


@pytest.mark.slow
def test_random_edits_are_legal_and_leave_no_memory_behind(task, reductions):
    (program, space), rng = reductions, random.Random(0)
    candidate, failures = task.open(program).starts[0], []
    task._workers.ask("prepare")  # An earlier test may have killed the worker.
    worker = psutil.Process(task._workers._idle.queue[-1]._process.pid)
    before = worker.memory_info().rss
    for _ in range(12):
        edited = candidate
        while edited == candidate:
            edited = task.apply_at(program, candidate, *rng.choice(space.choices(candidate.plan)).key)
        if (measured := task.measure(program, edited)).ok:
            candidate = edited
        elif measured.outcome != "timeout":
            failures.append((edited.plan, measured))
    assert not failures
    assert worker.memory_info().rss < before + (2 << 20)


UNCLAMPED = """import halide as hl
def pipeline():
    x, y = hl.vars("x y")
    image = hl.ImageParam(hl.Float(32), 2, "image")
    image.set_estimates([(0, 400), (0, 304)])
    first, second, product, summed, out = hl.funcs("first second product summed out")
    first[x, y] = hl.sqrt(image[x, y])
    second[x, y] = hl.sqrt(first[x, y - 1] + first[x, y + 1])
    product[x, y] = hl.sqrt(second[x, y])
    summed[x, y] = hl.sqrt(second[x, y - 1] + second[x, y + 1])
    out[x, y] = summed[x, y] + product[x, y - 1] + product[x, y + 1]
    return out.set_estimates([(0, 400), (2, 300)])
"""


def test_sliding_windows_stay_inside_an_input_that_has_no_boundary_condition(task, tmp_path):
    (tmp_path / "chain.py").write_text(UNCLAMPED)
    program = Program("chain.py", str(tmp_path / "chain.py"))
    starts = task.open(program).starts
    space = task.job(program).space
    sliding = space.apply(Plan(1).text(), "all:strips")
    for site in space.sites:
        sliding = space.apply(sliding, "place=slide", site)
    assert "store_at" in printing.python(space.schedule(sliding))
    for each in Candidate(sliding), *starts[:2]:
        assert task.measure(program, each).message == ""
