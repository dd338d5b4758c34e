"""The algorithm that learns a cost model."""

import numpy as np
import pytest

from supersonic.environment.encoder import Encoder
from supersonic.learning import rewards
from supersonic.learning.algorithms.pricing import Pricing
from supersonic.learning.models.policy import Policy
from supersonic.learning.states.plain import Features
from supersonic.learning.training.experience import Experience, Situation, Sweep, Transition
from supersonic.learning.training.outcomes import Outcomes
from supersonic.learning.training.practice import Practice
from supersonic.protocol import ActionSet, BadInput, Choice, Observation

ACTIONS = ActionSet("edits", ("fuse", "spill"))
NAMES = "size", "saved loads", "saved stores"


def practice(names):
    """Loads cost three times what the task thinks, and stores a fifth. `spill` loses a tenth that no feature shows."""
    rng, seen, sweeps = np.random.default_rng(0), Observation("", (1.0,)), []
    for program in map(str, range(40)):
        steps = []
        for site, action in enumerate(ACTIONS.actions * 5):
            loads, stores = rng.standard_t(3, 2) * (0.02, 0.1)
            saved = min(3 * loads + 0.2 * stores - 0.1 * (action == "spill"), 0.8)
            ratio = (3 if rng.random() < 0.05 else 1) / (1 - saved)  # Some timings are far off.
            steps.append(Transition(Choice(action, str(site), (rng.random(), loads, stores)), ratio, {}))
        sweeps.append(Sweep(program, 0, (Situation(seen),), tuple(steps)))
    experience = Experience(tuple(sweeps), {each.program: seen for each in sweeps})
    encoder = Encoder.fit(Features.fit(experience.observations(), ""), ACTIONS.actions, experience.choices(), names)
    return Practice(Outcomes(experience, encoder, ACTIONS), rewards.relative_measure)


def test_it_finds_the_prices_and_keeps_them_in_a_checkpoint(tmp_path):
    trained, restored = (Pricing(practice(NAMES), {"margin": 0, "bias_penalty": 3}, 0) for _ in range(2))
    trained.train(100)
    trained.save(tmp_path / "checkpoint")
    restored.load(tmp_path / "checkpoint")
    restored.train(200)
    score = Policy(restored.practice.encoder, restored.export()).score
    assert score([1], "fuse", [0.5, 0.03, 0]) == pytest.approx(0.09, abs=0.01)
    assert score([1], "spill", [0.5, 0.03, 0]) == pytest.approx(0, abs=0.03)
    assert score([1], "fuse", [99, 0.1, -1]) > 0 > score([1], "fuse", [99, -0.1, 1]), "it holds beyond what it saw"


def test_a_task_that_names_no_savings_is_refused():
    with pytest.raises(BadInput, match="names begin with 'saved '"):
        Pricing(practice(("size", "loads", "stores")), {}, 0)
