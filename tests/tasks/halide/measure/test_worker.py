"""What a bad schedule costs."""

import os
import signal

import numpy as np
import pytest

from supersonic_tasks.common.tolerance import Tolerance
from supersonic_tasks.halide.schedule import printer
from supersonic_tasks.halide.service import HalideTask


@pytest.fixture(scope="module")
def impatient(task):
    return HalideTask(task.settings | {"compile-seconds": "3"})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("statement", "outcome"),
    [
        ("import ctypes; ctypes.string_at(8)", "crash"),
        ("import time; time.sleep(600)", "timeout"),
        ("pipeline.get_func(1).compute_root().vectorize(hl.Var('x'), 128, hl.TailStrategy.RoundUp)", "invalid"),
        # Only the odd size shows this one.
        ("pipeline.get_func(2).vectorize(hl.Var('x'), 32, hl.TailStrategy.RoundUp)", "invalid"),
    ],
)
def test_a_bad_schedule_costs_one_evaluation(impatient, blur, monkeypatch, statement, outcome):
    task, start = impatient, impatient.open(blur).starts[0]
    assert task.measure(blur, start).ok
    with monkeypatch.context() as patch:
        patch.setattr(printer, "python", lambda *_: f"import halide as hl\ndef schedule(pipeline):\n    {statement}\n")
        assert task.measure(blur, start).outcome == outcome
    assert task.measure(blur, start).ok


def test_a_schedule_that_changes_pixels_is_caught(task, reductions, monkeypatch):
    """A race in a scan: its rows are computed as the lanes of one vector."""
    program, space = reductions
    start = task.open(program).starts[0]
    edit = "down.update().allow_race_conditions().vectorize(down.rvars(0)[0], 17)"
    text = printer.python(space.plain()).replace("return pipeline", f"{edit}\n    return pipeline")
    monkeypatch.setattr(printer, "python", lambda *_: text)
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
