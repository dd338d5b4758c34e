"""Tree search that trains its own prior and value, as AlphaZero does. The search is in tree_search.py.

A move gets only a few simulations, so visit counts would say little. The prior is trained towards itself,
tilted by the action values that the search found (Danihelka et al., 2022).
"""

import numpy as np
import torch

from supersonic.environment.episode import Vector
from supersonic.learning.algorithms.actor_critic import ActorCritic
from supersonic.learning.algorithms.base import DISCOUNT, SHAPE, SHARPNESS
from supersonic.learning.algorithms.tree_search import Tree
from supersonic.learning.training.decisions import PracticeEnv
from supersonic.learning.training.knobs import Knob

MOVES_PER_UPDATE, EPOCHS = 32, 3


class MCTS(ActorCritic):
    knobs = SHAPE | SHARPNESS | DISCOUNT | {
        "learning_rate": Knob(6e-3, 1e-4, 2e-2, log=True),
        "simulations": Knob(3, 2, 8),
        "exploration": Knob(1.0, 0.1, 10.0, log=True),
        "tilt": Knob(0.5, 0.1, 2.0, log=True),
    }  # fmt: skip

    def train(self, until: int) -> None:
        env = self.practice.environment(self.rng)
        while self.steps < until:
            tree = Tree(self.actor.export(), self.critic.export(), self.settings, self.rng)
            examples: list[tuple[Vector, Vector, float]] = []
            while len(examples) < MOVES_PER_UPDATE:
                examples += self._play(env, tree)
            self.steps += tree.steps
            columns = zip(*examples, strict=True)
            observations, tilted, returns = (torch.tensor(np.array(column, np.float32)) for column in columns)
            for _ in range(EPOCHS):
                policy_loss = torch.nn.functional.cross_entropy(self.actor.masked(observations), tilted.softmax(-1))
                value_loss = torch.nn.functional.mse_loss(self.critic(observations).squeeze(-1), returns)
                self.optimiser.zero_grad()
                (policy_loss + value_loss).backward()
                self.optimiser.step()
            self.losses = {"policy_loss": policy_loss.item(), "value_loss": value_loss.item()}

    def _play(self, env: PracticeEnv, tree: Tree) -> list[tuple[Vector, Vector, float]]:
        """Search one episode, and return each move's observation, improved logits and return."""
        env.reset()
        path = list(tree.moves(env.decision))
        examples, future = [], 0.0
        for node in reversed(path):
            if node.visits.any():
                tilt = self.settings["tilt"] * (node.action_values() - node.value)
                examples.append((node.decision.observation, node.logits + tilt, future))
            future = node.reward + self.settings["discount"] * future
        return examples
