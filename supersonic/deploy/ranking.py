"""A client's search with listed choices, where each evaluation is a timing and so can judge only one of them.

Every open option is ranked by the gain that the effect model expects of it, given that a loss is not kept. Each result
corrects that model for the program in hand: its surprise is spread to the options that resemble the one just tried.
"""

from dataclasses import dataclass

import numpy as np

from supersonic.deploy.editing import Rate, scorer_factors
from supersonic.environment.encoder import ChoiceInputs
from supersonic.environment.episode import Episode, Vector, columns_of
from supersonic.learning.models.effects import EFFECTS

WORST_EFFECT = -0.4
"""A larger loss, or a failure, counts as this: how bad it was says little about the options near it."""
BY_FEATURES, BY_ACTION, SHARED, NOISE = 0.5, 0.15, 0.05, 0.3
"""The shares of a surprise that belong to similar choices, to the same action, to all options, and to it alone."""
REACH = 0.5
"""Choices are similar within this share of the mean squared distance between those that are listed."""
SEARCH_FACTOR = 1.65
"""The most that the scorer may scale the worth of a search: one standard deviation of its scores. The many sites
score alike, which makes that deviation small, and the scorer's noise among the few plain actions would decide."""
_VALUES = EFFECTS.clip(WORST_EFFECT)


@dataclass(frozen=True)
class _Try:
    action: int
    inputs: Vector
    expected: float
    """The mean effect, or 0 if that is a loss: a smaller loss than expected must not draw the search to it."""


class Ranking:
    """Chooses the next option of one program's search. Call it with each episode that the last choice led to."""

    def __init__(self, scores: Rate, chances: Rate, inputs: ChoiceInputs, max_factor: float = np.inf) -> None:
        self._scores, self._chances, self._inputs, self._max_factor = scores, chances, inputs, max_factor
        self._tries: list[_Try] = []
        self._surprises: list[float] = []

    def __call__(self, episode: Episode) -> int:
        if len(self._tries) > len(self._surprises):
            effect = np.log(episode.outcome.ratio) if episode.outcome else -np.inf
            self._surprises.append(max(effect, WORST_EFFECT) - self._tries[-1].expected)
        columns, listed = columns_of(episode.problem.actions), self._inputs(episode.place.choices)
        actions = np.array([*columns.values(), *(columns[each.action] for each in episode.place.choices)])
        inputs = np.vstack([np.zeros((len(columns), listed.shape[1]), np.float32), listed])
        chances = self._chances(episode)
        effects = EFFECTS + self._corrections(actions, inputs, listed)[:, None]
        upsides = (chances * effects.clip(0))[:, 1:].sum(axis=1)
        factors = scorer_factors(np.where(episode.mask, self._scores(episode), np.nan))
        worth = (upsides + 1e-12) * factors.clip(1 / self._max_factor, self._max_factor)
        number = int(np.where(episode.mask, worth, -1).argmax())
        self._tries.append(_Try(actions[number], inputs[number], max(float(chances[number] @ _VALUES), 0)))
        return number

    def _corrections(self, actions: np.ndarray, inputs: Vector, listed: Vector) -> Vector:
        """Return each option's expected surprise, by Gaussian process regression on those of the tries."""
        if not self._tries:
            return np.zeros(len(actions), np.float32)
        tried = np.array([each.action for each in self._tries]), np.array([each.inputs for each in self._tries])
        scale = REACH * 2 * listed.var(axis=0).sum() + 1e-6 if len(listed) else 1.0

        def covariance(actions: np.ndarray, inputs: Vector) -> Vector:
            distances = (inputs**2).sum(axis=1)[:, None] - 2 * inputs @ tried[1].T + (tried[1] ** 2).sum(axis=1)
            same = actions[:, None] == tried[0]
            return SHARED + same * (BY_ACTION + BY_FEATURES * np.exp(-distances.clip(0) / scale))

        weights = np.linalg.solve(covariance(*tried) + NOISE * np.eye(len(self._tries)), self._surprises)
        return covariance(actions, inputs) @ weights
