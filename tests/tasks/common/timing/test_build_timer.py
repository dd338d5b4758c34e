import random
from dataclasses import dataclass

import pytest

from supersonic_tasks.common.timing.build_timer import BuildTimer
from supersonic_tasks.common.timing.executable import Run


@dataclass
class Clockwork:
    """A program whose times are drawn, not measured."""

    files, held_out = (), ""

    milliseconds: float
    noise: float
    runs: int = 0
    size: int = 1

    def __post_init__(self):
        self.digest, self.rng = str(self.milliseconds).encode(), random.Random(self.milliseconds)

    def run(self, seconds):
        self.runs += 1
        return Run(self.milliseconds * self.rng.lognormvariate(0, self.noise), 1, b"same")


def timer(noise):
    return BuildTimer("clockwork", Clockwork(20, noise), f"clockwork {noise}")


def test_a_noisy_machine_takes_more_runs_and_still_shows_a_small_gain():
    quiet, noisy = Clockwork(19, 0.002), Clockwork(19, 0.1)
    for built in (quiet, noisy):
        low, high = timer(built.noise).final(built).interval
        assert 1 < low < 20 / 19 < high
    assert noisy.runs > 3 * quiet.runs


@pytest.mark.parametrize(("milliseconds", "most"), [(40, 2), (21, 8)])
def test_a_slower_candidate_is_given_up_early(milliseconds, most):
    judge, built = timer(0.01), Clockwork(milliseconds, 0.01)
    assert judge.measure(built).value > judge.baseline.value
    assert built.runs <= most
