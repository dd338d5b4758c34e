"""Watkins's Q-learning: one update on each step, with no replay and no target network.

States are vectors, so a linear function of them replaces the table.
"""

import numpy as np

from supersonic.environment.encoder import ACTION, INPUTS, LISTED
from supersonic.learning.algorithms.base import DISCOUNT, EPSILON, ValueBased
from supersonic.learning.models.scorer import Network
from supersonic.learning.training.knobs import Knob


class QLearning(ValueBased):
    knobs = DISCOUNT | EPSILON | {"learning_rate": Knob(0.05, 1e-3, 0.5, log=True)}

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
                    action = values.act(observation)
                after, reward, over, _, _ = env.step(action)
                target = reward if over else reward + self.settings["discount"] * values.masked(after).max()
                errors.append(error := target - values.masked(observation)[action])
                for slot in values.slots(observation)[action : action + 1]:  # Leaving has no slot, and is worth 0.
                    features = np.concatenate([observation[: values.inputs], slot[INPUTS:]])
                    outputs = [int(slot[ACTION]), -1] if slot[LISTED] else [int(slot[ACTION])]
                    # Dividing by the input's squared norm lets one learning rate suit a state of any size.
                    step = self.settings["learning_rate"] * error / (1 + features @ features) / len(outputs)
                    weights[outputs] += step * features
                    biases[outputs] += step
                observation = after
                self.steps += 1
        if errors:
            self.losses = {"td_loss": float(np.square(errors).mean())}
