import math

import numpy as np
import pytest

from AE.peers import grid, nevergrad, opentuner
from AE.peers.space import Parameter, Space
from supersonic.environment.episode import Gain
from supersonic.environment.problem import BudgetSpent

PARAMETERS = {"a/size": Parameter((1, 2, 4, 8), ordered=True), "kind": Parameter("xyz"), "flag": Parameter("01")}


class Recorder:
    """A problem whose one best plan is `8z1`, and in which `y` fails."""

    finishing = ""

    left = 200

    def __init__(self):
        self.plans = []
        self.subject = self.opened = self
        self.observation = None

    def evaluate(self, place):
        if len(self.plans) == self.left:
            raise BudgetSpent
        self.plans.append(plan := place.candidate.plan)
        return None if "y" in plan else Gain(1 + math.log(int(plan[0])) + plan.count("z") + plan.endswith("1"))


@pytest.mark.parametrize("peer", [opentuner, nevergrad, grid])
def test_a_peer_begins_at_the_start_pays_for_nothing_twice_and_repeats_itself(peer, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("AE.peers.space.REPEATS", 40)
    monkeypatch.setattr(opentuner, "REPEATS", 40)
    space = Space.of_plans(PARAMETERS, [{"a/size": 2}], lambda chosen: "".join(str(chosen[n]) for n in PARAMETERS))
    problems = Recorder(), Recorder()
    for problem in problems:
        peer.method(space).run(problem, np.random.default_rng(1))
    plans = problems[0].plans
    assert plans[0] == "2x0"
    assert "8z1" in plans
    assert len(set(plans)) == len(plans)
    if peer is not opentuner:  # It orders its population by address, so a seed does not repeat it.
        assert plans == problems[1].plans
    assert not list(tmp_path.iterdir())
