"""Tracks a distribution over each edit's effect on one program.

It begins as the effect model's prediction, and is updated after each evaluation. The effects of edits that are made
together are taken to add up. For an edit that has been kept, the belief is about removing it again.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from supersonic.environment.episode import Key, Vector
from supersonic.learning.models.effects import EFFECTS, NONE, SIZES, UPSIDES, bins_of, normalised

SAMPLES = 256
MAX_BUNDLE = 8
JOIN_FACTOR = 1.02
"""An edit joins a bundle if that raises the expected gain by this factor."""
INTERACTION = 0.3
"""How far a bundle's effect is expected to be from the sum of its edits' effects, as a share of their size."""
DRIFT = 0.1
"""The share of a belief that is blurred towards the prior each time the candidate changes."""
TRANSFER_RATE = 0.15
"""How far one result at a site moves the beliefs about the same action at other sites."""
FAILURE_EFFECT = -0.02
"""The effect that a failure counts as in a mean. It is small, because only the evaluation is lost."""
NOISE = 0.01
"""How far a timing is expected to be from the truth."""
SURPRISE = 0.03
"""For a timed edit, the chance of a gain of 5% to 30%, whatever the model says. Timings are dear, so its survey is
small, and misses the edits that gain much on few programs."""
_LARGE_GAINS = normalised(((EFFECTS > 0.05) & (EFFECTS < 0.3)).astype(np.float32))
_VALUES = np.concatenate([[FAILURE_EFFECT], EFFECTS[1:]]).astype(np.float32)
_SIGNS = np.sign(EFFECTS)

Rows = NDArray[np.intp]


class Beliefs:
    """Holds a distribution over `EFFECTS` for each edit."""

    def __init__(self, rng: np.random.Generator, timed: bool = False) -> None:
        self._rng, self._rows = rng, dict[Key, int]()
        self._noise: float = NOISE if timed else SIZES[0]
        self._surprise = SURPRISE if timed else 0.0
        self._prior = self._chances = np.zeros((0, len(EFFECTS)), np.float32)

    def meet(self, keys: Sequence[Key], chances: Vector) -> None:
        """Add the edits that are new, with the model's `chances` as their prior."""
        new = [at for at, key in enumerate(keys) if key not in self._rows]
        self._rows |= {keys[at]: row for row, at in enumerate(new, len(self._rows))}
        prior = (1 - self._surprise) * chances[new] + self._surprise * _LARGE_GAINS
        self._prior, self._chances = (np.vstack([each, prior]) for each in (self._prior, self._chances))

    def means(self, keys: Sequence[Key]) -> Vector:
        """Return each edit's expected effect."""
        return self._chances[self._rows_of(keys)] @ _VALUES

    def upsides(self, keys: Sequence[Key]) -> Vector:
        """Return each edit's expected gain, given that a loss is not kept."""
        return self._chances[self._rows_of(keys)] @ UPSIDES

    def bundle(self, keys: Sequence[Key], first: Key | None) -> tuple[list[Key], float]:
        """Greedily choose the edits, from `first` on, that together are expected to gain most. Return that gain too."""
        draws = self._draws(self._rows_of(keys))
        chosen = [keys.index(first)] if first else []
        total = draws[chosen].sum(axis=0)
        while len(chosen) < min(MAX_BUNDLE, len(keys)):
            expected = np.maximum(total + draws, 0).mean(axis=1)
            expected[chosen] = -1
            best = int(expected.argmax())
            if chosen and expected[best] <= JOIN_FACTOR * np.maximum(total, 0).mean():
                break
            chosen.append(best)
            total = total + draws[best]
        return [keys[each] for each in chosen], float(np.maximum(total, 0).mean())

    def random_small_edits(self, keys: Sequence[Key]) -> list[Key]:
        """Draw a few edits, favouring those with small effects. Where none gains alone, some may together."""
        weights = self._chances[self._rows_of(keys)] @ np.where(EFFECTS, np.exp(-np.abs(EFFECTS) / 0.002), 0.02) + 1e-9
        count = min(int(self._rng.integers(2, MAX_BUNDLE)), len(keys))
        return [keys[each] for each in self._rng.choice(len(keys), count, replace=False, p=weights / weights.sum())]

    def learn_together(self, keys: Sequence[Key], effect: float) -> None:
        """Update the beliefs about edits of which only the summed effect was measured."""
        rows = self._rows_of(keys)
        if effect == 0 or len(rows) == 1:
            self.set_known(keys, [effect] * len(keys))
            return
        if effect == -np.inf:  # One of them failed: blame each in proportion to its chance of failing.
            blame = normalised(self._chances[rows, 0] + 1e-6)[:, None]
            self._chances[rows] = (1 - blame) * self._chances[rows] + blame * (np.arange(len(EFFECTS)) == 0)
            return
        draws = self._draws(rows)
        others = (draws.sum(axis=0) - draws)[:, None, :]
        spread = INTERACTION * (abs(effect) + np.abs(others)) / 2 + self._noise
        likelihood = (np.exp(-np.abs(effect - EFFECTS[:, None] - others) / spread) / spread).mean(axis=2)
        self._chances[rows] = normalised(self._chances[rows] * (likelihood + 1e-3))

    def learn_separately(self, keys: Sequence[Key], effects: Sequence[float], untried: Sequence[Key]) -> None:
        """Record each edit's own measured effect, and shift the same actions at `untried` sites by the surprise."""
        surprises = np.sign(effects) - self._chances[self._rows_of(keys)] @ _SIGNS
        for action in {action for action, _ in keys}:
            own = surprises[[each == action for each, _ in keys]]
            rows = self._rows_of([key for key in untried if key[0] == action])
            tilt = np.exp(TRANSFER_RATE * own.sum() / np.sqrt(len(own)) * _SIGNS)
            self._chances[rows] = normalised(self._chances[rows] * tilt)
        self.set_known(keys, effects)

    def set_known(self, keys: Sequence[Key], effects: Sequence[float]) -> None:
        """Make the beliefs about these edits certain."""
        self._chances[self._rows_of(keys)] = np.arange(len(EFFECTS)) == bins_of(effects)[:, None]

    def kept(self, keys: Sequence[Key], drift: bool) -> None:
        """Mirror the beliefs about edits that the candidate now has, so that they describe removing them.

        With `drift`, also blur all the other beliefs, since those edits may now act differently.
        """
        rows = self._rows_of(keys)
        for table in (self._chances, self._prior):
            table[rows, 0] = 1e-6  # They did not fail, and neither will their removal.
            table[rows, 1:-1] = table[rows, -2:0:-1]
            table[rows] = normalised(table[rows])
        if drift:
            means = (self._chances @ EFFECTS)[:, None]
            nearby = normalised(self._prior * np.exp(-np.abs(EFFECTS - means) / (0.003 + np.abs(means) / 2)) + 1e-30)
            share = DRIFT * (1 - 0.7 * self._chances[:, [NONE]])
            share[rows] = 0
            self._chances += share * (nearby - self._chances)

    def _rows_of(self, keys: Sequence[Key]) -> Rows:
        return np.array([self._rows[key] for key in keys], np.intp)

    def _draws(self, rows: Rows) -> Vector:
        """Draw stratified samples for each edit, shuffled independently, so that sums approximate joint effects."""
        edges = np.round(normalised(self._chances[rows].astype(float)).cumsum(axis=1) * SAMPLES).astype(int)
        edges[:, -1] = SAMPLES
        counts = np.diff(edges.clip(0, SAMPLES), prepend=0)
        quantiles = np.repeat(np.tile(EFFECTS, len(rows)), counts.ravel()).reshape(len(rows), SAMPLES)
        return self._rng.permuted(quantiles, axis=1)
