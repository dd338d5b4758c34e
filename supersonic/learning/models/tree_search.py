"""Monte Carlo tree search with a learned prior and value (PUCT). Training and deploy both run this.

A simulation walks down the tree and ends in one new step, which is one evaluation. Evaluations are expensive, so an
edit that is reverted is closed in the whole tree, as it would be for the rest of a sweep.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from supersonic.environment.encoder import Encoder
from supersonic.environment.episode import Episode, Key, Vector
from supersonic.learning.models.scorer import Policy


@dataclass(eq=False)
class Node:
    """An episode in the tree, with the visit count and total return of each action from it."""

    episode: Episode
    reward: float
    """The reward of the step that led here."""
    observation: Vector
    logits: Vector
    value: float
    noise: Vector
    visits: Vector
    returns: Vector
    outputs: dict[Key, int]
    """Which of the scorer's outputs stands for each open option."""
    children: dict[int, "Node"] = field(default_factory=dict)

    def action_values(self) -> Vector:
        """Return each action's mean return, or the node's own value for an action that was never taken."""
        return np.where(self.visits > 0, self.returns / np.maximum(self.visits, 1), np.float32(self.value))


class Tree:
    """A search from one episode. With `explore`, Gumbel noise drawn from it perturbs the prior and the moves."""

    def __init__(
        self,
        policy: Policy,
        episode: Episode,
        encode: Encoder,
        reward: Callable[[Episode], float],
        explore: np.random.Generator | None = None,
    ) -> None:
        assert policy.value and policy.lookahead  # noqa: PT018
        self._prior, self._value, self._settings = policy.scores, policy.value, policy.lookahead
        self._encode, self._reward, self._rng = encode, reward, explore
        self._closed: set[Key] = set()
        self._left = min(episode.left, episode.problem.walk or math.inf)
        self.steps = 0
        self.root = self._node(episode, 0.0)

    def moves(self) -> Iterator[Node]:
        """Search until the budget or the actions run out. Yields each root once it has been searched."""
        while True:
            root, searched = self.root, 0
            while self._left > 0 and (searched < self._settings.simulations or not root.children):
                if not self._can_expand(root):
                    break
                self._simulate(root)
                searched += 1
            yield root
            if not root.children:
                return
            values = root.action_values()
            if self._rng:  # Without noise, a step that loses at once is never played, so what follows is never learned.
                values = values + root.logits + root.noise
            self.root = root.children[max(root.children, key=lambda action: values[action])]

    def _open(self, node: Node) -> np.ndarray:
        """Return a mask of the actions that are allowed at a node and not yet taken from it."""
        mask = np.isfinite(node.logits)
        mask[[*node.children, *(node.outputs[key] for key in self._closed if key in node.outputs)]] = False
        return mask

    def _can_expand(self, node: Node) -> bool:
        return bool(self._open(node).any()) or any(map(self._can_expand, node.children.values()))

    def _simulate(self, node: Node) -> float:
        """Descend by PUCT until one new step is taken, and back up its discounted return."""
        choices = self._open(node)
        choices[[action for action, child in node.children.items() if self._can_expand(child)]] = True
        logits = np.where(choices, node.logits + node.noise, -np.inf)
        prior = np.exp(logits - logits.max())
        bonus = prior / prior.sum() * math.sqrt(1 + node.visits.sum()) / (1 + node.visits)
        worth = node.action_values() + self._settings.exploration * bonus
        action = int(np.where(choices, worth, -np.inf).argmax())
        if action in node.children:
            child = node.children[action]
            result = child.reward + self._settings.discount * self._simulate(child)
        else:
            result = self._expand(node, action)
        node.visits[action] += 1
        node.returns[action] += result
        return result

    def _expand(self, node: Node, action: int) -> float:
        number = self._encode.option(node.episode, action)
        after = node.episode.step(number)
        self._left -= after.spent - node.episode.spent
        self.steps += 1
        reward = self._reward(after)
        if after.moved:
            child = node.children[action] = self._node(after, reward)
            return reward + self._settings.discount * child.value
        self._closed.add(node.episode.option(number).key)
        node.episode = after
        return reward + self._settings.discount * node.value

    def _node(self, episode: Episode, reward: float) -> Node:
        observation = self._encode(episode)
        logits = self._prior.masked(observation)
        zeros = np.zeros_like(logits)
        noise = self._rng.gumbel(size=len(logits)).astype(np.float32) if self._rng else zeros
        value = 0.0 if episode.over else float(self._value(observation)[0])
        keys = [*((name, "") for name in self._encode.actions), *(each.key for each in episode.place.choices)]
        outputs = {keys[each]: int(each) for each in np.flatnonzero(np.isfinite(logits))}
        return Node(episode, reward, observation, logits, value, noise, zeros.copy(), zeros.copy(), outputs)
