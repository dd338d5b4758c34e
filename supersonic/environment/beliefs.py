"""What each edit is thought to do to one program. It begins as what the survey saw, and learns from each evaluation.

An effect is the log of a gain, and the effects of edits that are made together are taken to add up.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from supersonic.environment.episode import Mask, Vector
from supersonic.environment.experience import Experience

_SIZES = np.geomspace(1e-4, 0.2, 14)
EFFECTS = np.concatenate([-_SIZES[::-1], [0], _SIZES]).astype(np.float32)
"""The bins of a belief. A stored client's histograms have these, so they cannot change."""
NONE = len(_SIZES)
WEIGHTS = 0.15, 0.6, 1.0
"""Of the survey's three rounds: the later, the nearer to where a client starts."""
DOUBT = 2.0
"""An edit counts as if it had also been tried this often with the effects of any edit."""
SAMPLES = 256
BUNDLE = 8
WORTH = 1.02
"""An edit joins a bundle if that raises the expected gain by this factor."""
INTERACTION = 0.3
"""How far a bundle is expected to be from the sum of its edits, as a share."""
DRIFT = 0.1
"""How much of a belief is blurred each time that the candidate changes."""


def histograms(experience: Experience, actions: Sequence[str]) -> Vector:
    """For each action, the chance of each effect."""
    counts, rows = np.zeros((len(actions), len(EFFECTS))), {name: row for row, name in enumerate(actions)}
    for weight, sweeps in zip(WEIGHTS, (experience.first, experience.between, experience.second), strict=True):
        for step in (each for sweep in sweeps for each in sweep.recording.transitions):
            counts[rows[step.action], _bin(effect_of(step.ratio))] += weight
    return _normalised(counts + DOUBT * _normalised(counts.sum(axis=0)))


def effect_of(ratio: float | None) -> float:
    """A failure is the worst effect that there is."""
    return math.log(ratio) if ratio else float(EFFECTS[0])


class Beliefs:
    """Of an edit that has been kept, the belief is about taking it out again."""

    def __init__(self, prior: Vector, rng: np.random.Generator) -> None:
        self._prior, self._chances, self._rng = prior.copy(), prior.copy(), rng
        self._draws = np.zeros((len(prior), SAMPLES), np.float32)
        self._draw(np.arange(len(prior)))

    def bundle(self, allowed: Mask, first: Sequence[int] = ()) -> list[int]:
        """Edits that together are expected to gain most, given that a loss is simply not kept."""
        chosen, rows = list(first), np.flatnonzero(allowed)
        draws, total = self._draws[rows], self._draws[chosen].sum(axis=0)
        while len(chosen) < BUNDLE:
            expected = np.where(np.isin(rows, chosen), -1, np.maximum(total + draws, 0).mean(axis=1))
            best = int(expected.argmax())
            if chosen and expected[best] <= WORTH * np.maximum(total, 0).mean():
                break
            chosen.append(int(rows[best]))
            total = total + draws[best]
        return chosen

    def slight(self, allowed: Mask) -> list[int]:
        """A few edits at random, most likely those that do a little. Where none gains alone, some may together."""
        weights = allowed * (self._chances @ np.where(EFFECTS, np.exp(-np.abs(EFFECTS) / 0.002), 0.02) + 1e-9)
        count = min(self._rng.integers(2, BUNDLE), allowed.sum())
        return self._rng.choice(len(weights), count, replace=False, p=weights / weights.sum()).tolist()

    def learn(self, bundle: Sequence[int], effect: float) -> None:
        """A bundle with an effect above zero has been kept."""
        rows = np.array(bundle)
        if effect == 0 or len(rows) == 1:
            self._chances[rows] = np.arange(len(EFFECTS)) == _bin(effect)
        else:
            others = (self._draws[rows].sum(axis=0) - self._draws[rows])[:, None, :]
            spread = INTERACTION * (abs(effect) + np.abs(others)) / 2 + _SIZES[0]
            likelihood = (np.exp(-np.abs(effect - EFFECTS[:, None] - others) / spread) / spread).mean(axis=2)
            self._chances[rows] = _normalised(self._chances[rows] * (likelihood + 1e-3))
        if effect > 0:
            self._chances[rows], self._prior[rows] = self._chances[rows, ::-1], self._prior[rows, ::-1]
            means = (self._chances @ EFFECTS)[:, None]
            nearby = _normalised(self._prior * np.exp(-np.abs(EFFECTS - means) / (0.003 + np.abs(means) / 2)))
            share = DRIFT * (1 - 0.7 * self._chances[:, [NONE]])
            share[rows] = 0
            self._chances += share * (nearby - self._chances)
        self._draw(np.arange(len(self._chances)) if effect > 0 else rows)

    def _draw(self, rows: NDArray[np.intp]) -> None:
        """Even quantiles, in an order of each edit's own."""
        edges = np.round(self._chances[rows].cumsum(axis=1) * SAMPLES).astype(int)
        counts = np.diff(edges, prepend=0)
        quantiles = np.repeat(np.tile(EFFECTS, len(rows)), counts.ravel()).reshape(len(rows), SAMPLES)
        self._draws[rows] = self._rng.permuted(quantiles, axis=1)


def _bin(effect: float) -> int:
    return NONE + int(math.copysign(1 + np.abs(np.log(_SIZES / abs(effect))).argmin(), effect)) if effect else NONE


def _normalised(weights: NDArray[np.floating]) -> Vector:
    return (weights / weights.sum(axis=-1, keepdims=True)).astype(np.float32)
