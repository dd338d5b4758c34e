import math

import pytest

from supersonic import Gain
from supersonic.learning import rewards
from supersonic.learning.training.knobs import defaults

RATIOS = [1e-6, 0.5, 0.97, 1.0, 1.01, 1.05, 2.0, 1e6]


@pytest.mark.parametrize("name", rewards.REWARDS)
@pytest.mark.parametrize("costs", [(), ("size",), ("time", "memory", "size")])
def test_better_code_earns_more(name, costs):
    reward = rewards.REWARDS[name]
    arguments = reward.arguments(defaults(reward.knobs), {"time": 1, "memory": 1, "size": 1})
    earned = [reward.function(Gain(ratio, dict.fromkeys(costs, ratio)), **arguments) for ratio in RATIOS]
    assert all(map(math.isfinite, earned))
    assert earned == sorted(earned)
    assert earned[RATIOS.index(1.01)] > earned[RATIOS.index(1.0)]


def test_each_is_the_function_that_it_is_named_for():
    gain = Gain(1.05, {"time": 1.2, "size": 0.9})
    assert rewards.relative_measure(gain) == 1.05
    assert rewards.tan(gain, 20) == pytest.approx(math.tan(1))
    assert rewards.tanh(gain, 20) == pytest.approx(math.tanh(1))
    assert (rewards.func(gain), rewards.func(Gain(1.0))) == (1, 0)
    assert rewards.weight(gain, {"time": 2, "memory": 5, "size": 1}) == pytest.approx(0.3)
