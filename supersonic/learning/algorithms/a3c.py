"""Asynchronous advantage actor-critic (Mnih et al., 2016).

Each thread has its own environment and its own copy of the networks, and applies its gradients to the
shared ones without waiting for the others. So its results, unlike A2C's, vary from run to run.
"""

import copy
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

from supersonic.learning.algorithms.actor_critic import ActorCritic
from supersonic.learning.algorithms.base import DISCOUNT, ENTROPY, SHAPE, SHARPNESS
from supersonic.learning.training.knobs import Knob


class A3C(ActorCritic):
    knobs = SHAPE | SHARPNESS | DISCOUNT | ENTROPY | {
        "learning_rate": Knob(2e-3, 5e-5, 1e-2, log=True),
        "rollout": Knob(16, 4, 32),
        "threads": Knob(4, 2, 8),
    }  # fmt: skip

    def train(self, until: int) -> None:
        lock = threading.Lock()
        generators = self.rng.spawn(self.settings["threads"])
        with ThreadPoolExecutor(len(generators)) as pool:
            list(pool.map(lambda rng: self._work(until, rng, lock), generators))

    def _work(self, until: int, rng: np.random.Generator, lock: threading.Lock) -> None:
        env = self.practice.environment(rng)
        with lock:
            actor, critic = copy.deepcopy(self.actor), copy.deepcopy(self.critic)
        local = torch.nn.ModuleList([actor, critic])
        observation, _ = env.reset()
        while self.steps < until:
            with lock:
                local.load_state_dict(self.module.state_dict())
            behaviour = actor.export()
            rollout = []
            for _ in range(self.settings["rollout"]):
                scores = behaviour.masked(observation)
                action = int((scores + rng.gumbel(size=len(scores))).argmax())  # Samples the softmax.
                after, reward, over, _, _ = env.step(action)
                rollout.append((observation, action, reward, over))
                observation = env.reset()[0] if over else after

            returns = [float(critic.export()(observation)[0])]
            for _, _, reward, over in reversed(rollout):
                returns.append(reward + (0 if over else self.settings["discount"] * returns[-1]))
            observations = torch.tensor(np.array([step[0] for step in rollout]))
            advantages = torch.tensor(returns[:0:-1]) - critic(observations).squeeze(-1)  # Skips the bootstrap value.
            policy = torch.distributions.Categorical(logits=actor.masked(observations))
            objective = policy.log_prob(torch.tensor([step[1] for step in rollout])) * advantages.detach()
            loss = (0.5 * advantages**2 - objective - self.settings["entropy"] * policy.entropy()).mean()
            gradients = torch.autograd.grad(loss, list(local.parameters()))

            with lock:
                for parameter, gradient in zip(self.module.parameters(), gradients, strict=True):
                    parameter.grad = gradient
                self.optimiser.step()
                self.steps += len(rollout)
                self.losses = {"total_loss": loss.item()}
