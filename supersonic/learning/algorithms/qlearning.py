"""Watkins's Q-learning: one update on each step, with no replay and no target network.

States are vectors, so a linear function of them replaces the table.
"""

import numpy as np

from supersonic.learning.algorithms.base import DISCOUNT, EPSILON, ValueBased
from supersonic.learning.models.scorer import Network
from supersonic.learning.training.knobs import Knob


class QLearning(ValueBased):
    knobs = DISCOUNT | EPSILON | {"learning_rate": Knob(0.02, 1e-3, 0.5, log=True)}

    def train(self, until: int) -> None:
        weights, biases = (part.copy() for part in self.network.layers[0])
        values = self.network = Network(((weights, biases),), self.network.choice_inputs)
        env, errors = self.practice.environment(self.rng), []
        while self.steps < until:
            observation, _ = env.reset()
            over = False
            while not over:
                if self.rng.random() < self.settings["epsilon"]:
                    action = int(self.rng.choice(np.flatnonzero(env.action_masks())))
                else:
                    action = int(values.masked(observation).argmax())
                after, reward, over, _, _ = env.step(action)
                target = reward if over else reward + self.settings["discount"] * values.masked(after).max()
                errors.append(error := target - values.masked(observation)[action])
                features = np.pad(observation[: values.inputs], (0, values.choice_inputs))
                if action >= len(biases):  # A listed choice updates the weights of its action.
                    slot = values.slots(observation)[action - len(biases)]
                    action, features[values.inputs :] = round(slot[0] * len(biases)), slot[1:]
                # Dividing by the input's squared norm lets one learning rate suit a state of any size.
                step = self.settings["learning_rate"] * error / (1 + features @ features)
                weights[action] += step * features
                biases[action] += step
                observation = after
                self.steps += 1
        if errors:
            self.losses = {"td_loss": float(np.square(errors).mean())}
