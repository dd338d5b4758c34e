"""Actions, and the schedules that they lead to."""

import random
import re

import psutil
import pytest

from supersonic.protocol import Candidate, Program
from supersonic_tasks.halide.schedule import printer
from supersonic_tasks.halide.space.choices import Plan
from supersonic_tasks.halide.space.search_space import CHOICE_FEATURES
from tests.tasks.halide.pipelines import REDUCTIONS, after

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


EDITED = [
    ("counts", "rfactor=parallel", ".parallel(slice)"),
    ("total", "rfactor=vector", ".vectorize(slice)"),
    ("lambda", "unroll=2", ".unroll(lambda_r1)"),
    ("mixed", "place=root", "mixed.compute_root()"),
    ("mixed", "copy=stage", "mixed.in_([lambda_])"),
    ("repeat_edge", "copy=clone", "repeat_edge.clone_in("),
    ("down", "reduce=block", ".reorder(xi, u2, down_r0, x"),
]


@pytest.mark.parametrize("edits", [EDITED[:4], EDITED[4:]])
def test_edits_show_in_the_schedule_and_keep_the_pixels(task, reductions, edits):
    (program, space), plan = reductions, Plan(1)
    for func, action, call in edits:
        assert call not in printer.python(space.schedule(plan.text()))
        plan = plan.edited(action, [func])
    assert all(call in printer.python(space.schedule(plan.text())) for _, _, call in edits)
    measured = task.measure(program, Candidate(plan.text()))
    assert measured.ok, measured.message


def test_producers_can_be_computed_for_each_step_of_a_reduction(task, reductions):
    program, space = reductions
    plan = Plan(1).edited("reduce=step", ["lambda"]).edited("place=root", ["lambda"]).edited("place=tile", ["mixed"])
    assert "mixed.compute_at(lambda_, lambda_r0)" in printer.python(space.schedule(plan.text()))
    assert task.measure(program, Candidate(plan.text())).message == ""


def test_a_scatter_gets_its_values_from_vectors_and_a_region_can_be_even(task, reductions):
    program, space = reductions
    plan = Plan(1).edited("copy=scatter", ["repeat_edge"]).edited("place=root", ["mixed"]).edited("even=on", ["mixed"])
    source = printer.python(space.schedule(plan.text()))
    assert source.count(".in_([") == 1  # Only `counts` has no pure innermost dimension to vectorise.
    assert ".align_bounds(x, 2, 0)" in source
    assert task.measure(program, Candidate(plan.text())).message == ""


def test_a_factored_consumer_gets_no_copy(task, reductions):
    plan = Plan(1).edited("copy=scatter", ["repeat_edge"]).edited("rfactor=parallel", ["counts"])
    assert task.measure(reductions[0], Candidate(plan.text())).message == ""


def test_a_func_that_is_too_large_to_store_whole_is_stored_for_each_tile(task):
    space = task.job(
        Program("huge.py", content=UNCLAMPED.replace("400", "40_000").replace("30", "300_0").encode())
    )._space
    assert space.placed(Plan(1).edited("place=tile", ["second"]).text())["second"].place == "tile"
    assert space.placed(Plan(1).edited("place=root", ["second"]).text())["second"].place == "inline"


def test_a_choice_names_what_it_saves(reductions):
    choices = {
        each.key: dict(zip(CHOICE_FEATURES, each.features, strict=True))
        for each in reductions[1].choices(Plan(1).text())
    }
    assert choices["all:axis=1", ""]["saved transposed lanes"] < 0 < choices["all:unroll=2", ""]["saved rolled steps"]


def test_a_reduction_whose_length_is_a_parameter_is_not_unrolled(task):
    source = REDUCTIONS.replace("(-1, 3), (-1, 3)", "(-1, 3), (-1, image.channels())")
    space = task.job(Program("varying.py", content=source.encode()))._space
    assert re.findall(r"unroll\(lambda_r\d", printer.python(space.schedule(Plan(1, {"unroll": 2}).text()))) == [
        "unroll(lambda_r0"
    ]


def test_a_sliding_window_can_be_folded(task, blur):
    candidate = after(task, blur, "all:inline=0", "all:strips", "all:storage=folded")
    assert "fold_storage(y, 4)" in printer.python(task.job(blur).space.schedule(candidate.plan))
    assert task.measure(blur, candidate).ok


def test_what_cannot_apply_is_masked(task, blur):
    space, plan = task.job(blur).space, after(task, blur).plan
    choices = space.choices(plan)
    opened = {funcs: {each.action for each in choices if each.site == site} for site, funcs in space.sites.items()}
    assert all(each.action.startswith("all:") != bool(each.site) for each in choices)
    assert {"place=root", "place=row"} <= opened["wide",]
    assert not any(name.startswith(("place", "rfactor", "reduce", "all:")) for name in opened["blur",])


def test_sliding_windows_stay_inside_an_input_that_has_no_boundary_condition(task, tmp_path):
    (tmp_path / "chain.py").write_text(UNCLAMPED)
    program = Program("chain.py", str(tmp_path / "chain.py"))
    starts = task.open(program).starts
    space = task.job(program).space
    sliding = space.apply(Plan(1).text(), "all:strips")
    for site in space.sites:
        sliding = space.apply(sliding, "place=slide", site)
    assert "store_at" in printer.python(space.schedule(sliding))
    for each in Candidate(sliding), *starts[:2]:
        assert task.measure(program, each).message == ""


@pytest.mark.slow
def test_random_edits_are_legal_and_leave_no_memory_behind(task, reductions):
    (program, space), rng = reductions, random.Random(0)
    candidate, failures = task.open(program).starts[0], []
    task._workers.ask("prepare")  # An earlier test may have killed the worker.
    worker = psutil.Process(task._workers._idle.queue[-1]._process.pid)
    before = worker.memory_info().rss
    for _ in range(4):
        edited = candidate
        for _ in range(4):
            edited = task.apply_at(program, edited, *rng.choice(space.choices(edited.plan)).key)
        if (measured := task.measure(program, edited)).ok:
            candidate = edited
        elif measured.outcome != "timeout":
            failures.append((edited.plan, measured))
    assert not failures
    assert worker.memory_info().rss < before + (2 << 20)


def test_a_block_may_be_as_wide_as_a_short_output(task):
    plan = Plan(1).edited("all:block=3x4", ())
    assert task.measure(Program("generated-15"), Candidate(plan.text())).message == ""


def test_a_block_is_never_taken_from_the_heap(task):
    space = task.job(Program("generated-15"))._space
    plan = Plan(1).edited("place=block", ["total"]).text()
    assert ".store_in(hl.MemoryType.Stack)" in printer.python(space.schedule(plan))


def test_tiles_that_overlap_count_as_more_work(task):
    space = task.job(Program("generated-15"))._space
    whole, tiled = (space.placed(Plan(1, {"rows": 6, "height": each}).text())["output"] for each in (1 << 20, 64))
    assert (whole.points, tiled.shape.tile[1]) == (48 * 300 * 217, 54)
    assert tiled.points == pytest.approx(whole.points * 6 * 54 / 300)
