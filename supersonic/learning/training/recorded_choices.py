"""Training on recorded positions: taking a choice earns its measured effect, a loss in full, and leaving it earns 0."""

import numpy as np

from supersonic.environment.episode import Vector
from supersonic.learning.models.scorer import observations
from supersonic.learning.training.decisions import Decision, Demonstration
from supersonic.learning.training.outcomes import Outcomes

EPISODE_DECISIONS = 32
STAKES_POWER = 0.75
"""A decision is drawn in proportion to this power of its rewards' size, and they are divided by the same. The best
policy stays the same, and the few large effects no longer come as rare shocks."""
LEAST_COST = 1e-3
"""Taking an edit costs at least this, in typical rewards, so that one which changes nothing is left."""
UNSEEN_SHARE = 0.01


class RecordedChoices:
    """An episode is a run of decisions that have no bearing on each other."""

    def __init__(self, outcomes: Outcomes, rewards: np.ndarray, noise: float, caution: float) -> None:
        """Each edit is charged `caution` standard errors of its action's mean, so that luck teaches nothing."""
        self._outcomes, self._may_leave = outcomes, not outcomes.action_set.searches
        self._noise = (noise * (np.ptp(outcomes.states, axis=0) > 0)).astype(np.float32)
        actions, weights, count = outcomes.actions, outcomes.weights, len(outcomes.encoder.actions)
        if not (outcomes.action_set.walk or outcomes.action_set.searches):
            squares, tries = (np.bincount(actions, each, count) for each in ((weights * rewards) ** 2, weights))
            rewards = rewards - caution * np.sqrt(squares[actions]) / tries[actions] - LEAST_COST
        rows = outcomes.decisions
        self.slots, self._offered = rows.shape[1], rows >= 0
        table = np.where(self._offered, rewards[rows], 0)
        stakes = (np.abs(table).sum(axis=1) / self._offered.sum(axis=1) + 0.01) ** STAKES_POWER
        drawn = stakes * weights[rows[:, 0]]
        self._cumulative = np.cumsum(drawn) / drawn.sum()
        table = table / stakes[:, None]
        typical = np.sqrt(drawn @ (table**2).sum(axis=1) / (drawn @ self._offered.sum(axis=1)))
        self._rewards = (table / (typical or 1)).astype(np.float32)
        shown = np.where(self._offered, drawn[:, None], 0)[self._offered]
        own = actions[rows[self._offered]]
        totals, shares = (np.bincount(own, each, count) for each in (shown * self._rewards[self._offered], shown))
        self.means = (totals - UNSEEN_SHARE) / (shares + UNSEEN_SHARE)
        """Each action's mean reward, as episodes give it. One that they hardly show has -1."""

    def draw(self, rng: np.random.Generator, count: int) -> tuple[Vector, Vector]:
        """Return the observations of so many decisions, and each option's reward, the last being for leaving."""
        outcomes, drawn = self._outcomes, np.searchsorted(self._cumulative[:-1], rng.random(count))
        rows = outcomes.decisions[drawn]
        states = outcomes.states[outcomes.before[rows[:, 0]]]
        if self._noise.any():
            states = states + self._noise * rng.standard_normal(states.shape, np.float32)
        rewards = np.hstack([self._rewards[drawn], np.zeros((count, 1), np.float32)])
        return observations(states, outcomes.slots[rows], self._offered[drawn], self._may_leave, 0), rewards

    def begin(self, rng: np.random.Generator) -> Decision:
        seen, rewards = self.draw(rng, EPISODE_DECISIONS + 1)

        def decision(at: int) -> Decision:
            if at == EPISODE_DECISIONS:
                return Decision(seen[at])
            return Decision(seen[at], lambda option: (decision(at + 1), float(rewards[at, option])))

        return decision(0)

    def demonstration(self, rng: np.random.Generator) -> Demonstration:
        """Return an episode that takes each decision's best option."""
        seen, rewards = self.draw(rng, EPISODE_DECISIONS + 1)
        rewards = np.where(seen[:-1, -rewards.shape[1] :] > 0, rewards[:-1], -np.inf)
        return Demonstration(list(seen), rewards.argmax(axis=1).tolist(), rewards.max(axis=1).tolist())
