"""Monte Carlo tree search with a learned prior and value (PUCT), by which `MCTS` trains.

A simulation walks down the tree and ends in one new step.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from supersonic.environment.episode import Vector
from supersonic.learning.models.scorer import Network
from supersonic.learning.training.decisions import Decision
from supersonic.learning.training.knobs import Settings


@dataclass(eq=False)
class Node:
    """A decision in the tree, with the visit count and total return of each option from it."""

    decision: Decision
    reward: float
    """The reward of the step that led here."""
    logits: Vector
    value: float
    noise: Vector
    visits: Vector
    returns: Vector
    children: dict[int, "Node"] = field(default_factory=dict)

    def action_values(self) -> Vector:
        """Return each option's mean return, or the node's own value for one that was never taken."""
        return np.where(self.visits > 0, self.returns / np.maximum(self.visits, 1), np.float32(self.value))


class Tree:
    """The search of one episode. Gumbel noise perturbs the prior and the moves."""

    def __init__(self, prior: Network, value: Network, settings: Settings, rng: np.random.Generator) -> None:
        self._prior, self._value, self._settings, self._rng = prior, value, settings, rng
        self.steps = 0

    def moves(self, decision: Decision) -> Iterator[Node]:
        """Play to the episode's end, and yield each root once it has been searched."""
        root = self._node(decision, 0.0)
        while root.decision.take:
            for _ in range(self._settings["simulations"]):
                self._simulate(root)
            yield root
            # Without noise, a step that loses at once is never played, so what follows it is never learned.
            values = root.action_values() + root.logits + root.noise
            root = root.children[max(root.children, key=values.__getitem__)]
        yield root

    def _simulate(self, node: Node) -> float:
        """Descend by PUCT until one new step is taken, and back up its discounted return."""
        if not node.decision.take:
            return 0.0
        discount, logits = self._settings["discount"], node.logits + node.noise
        open_ = np.isfinite(logits)
        if not discount:  # Nothing is gained by looking beyond a step, or by taking it twice.
            open_[list(node.children)] = False
            if not open_.any():
                return 0.0
        prior = np.exp(logits - logits.max())
        bonus = prior / prior.sum() * math.sqrt(1 + node.visits.sum()) / (1 + node.visits)
        option = int(np.where(open_, node.action_values() + self._settings["exploration"] * bonus, -np.inf).argmax())
        if child := node.children.get(option):
            result = child.reward + discount * self._simulate(child)
        else:
            child = node.children[option] = self._node(*node.decision.take(option))
            result, self.steps = child.reward + discount * child.value, self.steps + 1
        node.visits[option] += 1
        node.returns[option] += result
        return result

    def _node(self, decision: Decision, reward: float) -> Node:
        logits = self._prior.masked(decision.observation)
        noise = self._rng.gumbel(size=len(logits)).astype(np.float32)
        value = float(self._value(decision.observation)[0]) if decision.take else 0.0
        return Node(decision, reward, logits, value, noise, np.zeros_like(logits), np.zeros_like(logits))
