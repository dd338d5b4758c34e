"""Learns a cost model: a price for each of the savings that a task's choices name, and a bias for each action.

A choice scores the priced sum of what it saves. Prices are few and positive, so a small survey settles them, and the
policy holds at positions far from any that it saw. It fits the measured effects themselves, whatever the reward.
"""

import numpy as np
from scipy import optimize

from supersonic.environment.encoder import INPUTS, SAVED
from supersonic.learning.algorithms.base import Algorithm
from supersonic.learning.models.scorer import Network
from supersonic.learning.training.knobs import Knob, Settings
from supersonic.learning.training.practice import Practice
from supersonic.protocol import BadInput

LIMIT = 0.5
"""Scores and effects level off at this share of the metric. How bad a bad choice is matters little."""
NOISE = 0.15
"""A larger error than this counts less than its square, since some timings are far off."""
PENALTIES = {"price_penalty": Knob(0.2, 0.02, 0.5, log=True), "bias_penalty": Knob(6.0, 0.5, 20.0, log=True)}
"""These pull the prices towards 1, and the biases towards 0."""
MARGIN = {"margin": Knob(0.03, 0.0, 0.1)}
"""A choice must be expected to save this share. The best of many small predictions is mostly error."""


class Pricing(Algorithm):
    knobs, memorises = PENALTIES | MARGIN, False

    def __init__(self, practice: Practice, settings: Settings, seed: int) -> None:
        if not practice.encoder.savings:
            raise BadInput(f"Pricing needs choice features whose names begin with '{SAVED}', and this task has none")
        super().__init__(practice, settings, seed)

    def train(self, until: int) -> None:
        """One fit is all that it takes."""
        if not self.steps:
            self._fit()
        self.steps = max(self.steps, until)

    def _fit(self) -> None:
        outcomes, encoder = self.practice.outcomes, self.practice.encoder
        count, actions = len(encoder.savings), outcomes.actions
        savings = outcomes.slots[:, INPUTS:][:, encoder.savings]
        saved = LIMIT * np.tanh([(1 - 1 / each.ratio) / LIMIT for each in outcomes.gains])
        penalties = np.repeat([self.settings[each] for each in PENALTIES], [count, len(encoder.actions)])

        def errors(values: np.ndarray) -> np.ndarray:
            scores = LIMIT * np.tanh(savings @ np.exp(values[:count]) / LIMIT) + values[count:][actions]
            return np.concatenate([(scores - saved) * np.sqrt(outcomes.weights), penalties * values])

        fit = optimize.least_squares(errors, np.zeros(len(penalties)), loss="soft_l1", f_scale=NOISE, max_nfev=50)
        prices = np.zeros((1, encoder.state_size + encoder.choice_size), np.float32)
        prices[0, encoder.state_size + np.array(encoder.savings)] = np.exp(fit.x[:count]) / LIMIT
        last = np.append(np.zeros(len(encoder.actions)), LIMIT).astype(np.float32)[:, None]
        biases = np.append(fit.x[count:] - self.settings["margin"], 0).astype(np.float32)
        layers = (prices, np.zeros(1, np.float32)), (last, biases)
        self.network, self.losses = Network(layers, encoder.choice_size), {"robust_loss": fit.cost / len(saved)}
