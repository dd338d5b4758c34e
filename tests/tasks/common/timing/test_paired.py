from types import SimpleNamespace

import pytest

from supersonic_tasks.common.timing import paired


def test_a_brief_runner_is_not_charged_for_waking_after_a_slow_one(monkeypatch):
    machine = SimpleNamespace(now=0.0, awake=False, slow_runs=0)
    clock = SimpleNamespace(perf_counter=lambda: machine.now, monotonic=lambda: machine.now)
    monkeypatch.setattr(paired, "time", clock)

    def brief():
        machine.now += 2e-4 if machine.awake else 5e-4
        machine.awake = True

    def slow():
        machine.now += 0.01
        machine.awake = False
        machine.slow_runs += 1

    ours, theirs = paired.race([brief, slow], longest=10, seconds=10, rounds=(20, 20))
    assert ours == pytest.approx([0.2] * 20)
    assert theirs == pytest.approx([10] * 20)
    assert machine.slow_runs == 21
