"""Tracks a distribution over each choice's effect on one program. This is the search's one estimator.

It begins as what the policy's score suggests, and is updated after each evaluation. The effects of edits that are made
together are taken to add up. For an edit that has been kept, the belief is about removing it again. A surprise at one
choice is spread to the untried choices that resemble it.
"""

from collections.abc import Sequence

import numpy as np

from supersonic.environment.encoder import ACTION, INPUTS, LISTED
from supersonic.environment.episode import Key, Vector
from supersonic.learning.models.prior import EFFECTS, NONE, SIZES, UPSIDES, Rows, bins_of, normalised, shifted

SAMPLES = 256
MAX_BUNDLE = 8
JOIN_FACTOR = 1.02
"""An edit joins a bundle if that raises the expected gain by this factor."""
INTERACTION = 0.3
"""How far a bundle's effect is expected to be from the sum of its edits' effects, as a share of their size."""
DRIFT = 0.1
"""The share of a belief that is blurred towards the prior each time the candidate changes."""
BY_FEATURES, BY_ACTION, BY_ITSELF = 0.35, 0.1, 0.55
"""The shares of a surprise that belong to similar choices of the same action, to that action, and to it alone."""
REACH = 0.5
"""Choices are similar within this share of the mean squared distance between all that have been met."""
SHIFT_PER_SURPRISE = 6.0
"""A surprise is whether a choice gained, less the chance that it would."""
LEAST_TRUST = 0.3
"""An effect within the noise still counts as this share of a surprise."""
KEPT_SURPRISES = 200
FAILURE_EFFECT = -0.02
"""The effect that a failure counts as in a mean. It is small, because only the evaluation is lost."""
NOISE = 0.01
"""How far a timing is expected to be from the truth."""
SURPRISE = 0.03
"""For a timed plain edit, the chance of a gain of 5% to 30%, whatever training says. Timings are dear, so its survey is
small, and misses the edits that gain much on few programs."""
_LARGE_GAINS = normalised(((EFFECTS > 0.05) & (EFFECTS < 0.3)).astype(np.float32))
_VALUES = np.concatenate([[FAILURE_EFFECT], EFFECTS[1:]]).astype(np.float32)


class Beliefs:
    """Holds a distribution over `EFFECTS` for each edit."""

    def __init__(self, rng: np.random.Generator, timed: bool = False) -> None:
        self._rng, self._rows = rng, dict[Key, int]()
        self._noise: float = NOISE if timed else SIZES[0]
        self._surprise = SURPRISE if timed else 0.0
        self._prior = self._chances = np.zeros((0, len(EFFECTS)), np.float32)
        self._slots, self._measured = np.zeros((0, 0), np.float32), np.zeros(0, bool)
        self._surprises: list[tuple[Vector, float]] = []

    def meet(self, keys: Sequence[Key], slots: Vector, chances: Vector, forget: bool = False) -> None:
        """Take `chances` as the belief about each choice that is not yet measured, or with `forget` about all."""
        for key in keys:
            self._rows.setdefault(key, len(self._rows))
        more = (0, len(self._rows) - len(self._measured))
        self._prior, self._chances = (np.pad(each, (more, (0, 0))) for each in (self._prior, self._chances))
        self._slots = np.pad(self._slots, (more, (0, slots.shape[1] - self._slots.shape[1])))
        self._measured, rows = np.pad(self._measured, more) & (not forget), self._rows_of(keys)
        surprise, fresh = self._surprise * (1 - slots[:, [LISTED]]), ~self._measured[rows]
        self._slots[rows], self._prior[rows[fresh]] = slots, ((1 - surprise) * chances + surprise * _LARGE_GAINS)[fresh]
        self._spread_surprises(rows[fresh])

    def means(self, keys: Sequence[Key]) -> Vector:
        """Return each edit's expected effect."""
        return self._chances[self._rows_of(keys)] @ _VALUES

    def upsides(self, keys: Sequence[Key]) -> Vector:
        """Return each edit's expected gain, given that a loss is not kept."""
        return self._chances[self._rows_of(keys)] @ UPSIDES

    def bundle(self, keys: Sequence[Key]) -> tuple[list[Key], float]:
        """Greedily choose the edits that together are expected to gain most. Return that gain too."""
        draws, chosen, total = self._draws(self._rows_of(keys)), list[int](), np.zeros(SAMPLES, np.float32)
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
            self.learn_separately(keys, [effect] * len(keys))
            return
        self._measured[rows] = True
        if effect == -np.inf:  # One of them failed: blame each in proportion to its chance of failing.
            blame = normalised(self._chances[rows, 0] + 1e-6)[:, None]
            self._chances[rows] = (1 - blame) * self._chances[rows] + blame * (np.arange(len(EFFECTS)) == 0)
            return
        draws = self._draws(rows)
        others = (draws.sum(axis=0) - draws)[:, None, :]
        spread = INTERACTION * (abs(effect) + np.abs(others)) / 2 + self._noise
        likelihood = (np.exp(-np.abs(effect - EFFECTS[:, None] - others) / spread) / spread).mean(axis=2)
        self._chances[rows] = normalised(self._chances[rows] * (likelihood + 1e-3))

    def learn_separately(self, keys: Sequence[Key], effects: Sequence[float]) -> None:
        """Make the beliefs about these edits certain, and correct those about the edits that resemble them."""
        rows = self._rows_of(keys)
        surprises = np.greater(effects, 0) - self._prior[rows, NONE + 1 :].sum(axis=1)
        surprises *= np.tanh(np.abs(effects) / self._noise).clip(LEAST_TRUST)
        fresh = ~self._measured[rows]
        self._surprises += zip(self._slots[rows[fresh]], surprises[fresh], strict=True)
        self._chances[rows], self._measured[rows] = np.arange(len(EFFECTS)) == bins_of(effects)[:, None], True
        self._spread_surprises(np.flatnonzero(~self._measured))

    def kept(self, keys: Sequence[Key], drift: bool) -> None:
        """Mirror the beliefs about edits that the candidate now has, so that they describe removing them.

        With `drift`, also blur all the other beliefs, since those edits may now act differently.
        """
        rows = self._rows_of(keys)
        self._measured[rows] = True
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

    def _spread_surprises(self, rows: Rows) -> None:
        """Set beliefs to their priors, shifted by the surprise that Gaussian process regression expects of each."""
        self._chances[rows] = self._prior[rows]
        if not (latest := self._surprises[-KEPT_SURPRISES:]):
            return
        tried, surprises = (np.array(each) for each in zip(*latest, strict=True))
        scale = REACH * 2 * self._slots[:, INPUTS:].var(axis=0).sum() + 1e-6

        def covariance(slots: Vector) -> Vector:
            ours, theirs = slots[:, INPUTS:], tried[:, INPUTS:]
            distances = (ours**2).sum(axis=1)[:, None] - 2 * ours @ theirs.T + (theirs**2).sum(axis=1)
            same = slots[:, [ACTION]] == tried[:, ACTION]
            return same * (BY_ACTION + BY_FEATURES * np.exp(-distances.clip(0) / scale))

        weights = np.linalg.solve(covariance(tried) + BY_ITSELF * np.eye(len(tried)), surprises)
        self._chances[rows] = shifted(self._prior[rows], SHIFT_PER_SURPRISE * covariance(self._slots[rows]) @ weights)

    def _rows_of(self, keys: Sequence[Key]) -> Rows:
        return np.array([self._rows[key] for key in keys], np.intp)

    def _draws(self, rows: Rows) -> Vector:
        """Draw stratified samples for each edit, shuffled independently, so that sums approximate joint effects."""
        edges = np.round(normalised(self._chances[rows].astype(float)).cumsum(axis=1) * SAMPLES).astype(int)
        edges[:, -1] = SAMPLES
        counts = np.diff(edges.clip(0, SAMPLES), prepend=0)
        quantiles = np.repeat(np.tile(EFFECTS, len(rows)), counts.ravel()).reshape(len(rows), SAMPLES)
        return self._rng.permuted(quantiles, axis=1)
